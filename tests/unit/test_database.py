"""The SQLite file that the loop and its threads share."""

import os

from controld.store.history import History


def test_the_loop_leaves_checkpoints_to_a_thread_and_the_log_stays_bounded(tmp_path):
    database = History(str(tmp_path)).database
    sizes = []
    for _ in range(3):
        database.write([])
        before = os.path.getsize(database.path)
        for _ in range(600):
            database.write_soon(("INSERT INTO events VALUES (0, NULL, ?)", ["x" * 200]))
        assert os.path.getsize(database.path) == before and database.needs_checkpoint
        database.checkpoint()
        assert os.path.getsize(database.path) > before and not database.needs_checkpoint
        sizes.append(os.path.getsize(f"{database.path}-wal"))
    assert sizes[-1] < 1.5 * sizes[0]
    assert database.read("SELECT count(*) FROM events") == [(1800,)]
