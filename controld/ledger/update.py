"""Bringing the ledger up to date.

A transcript's requests and its bookmark are stored in one transaction, and storing a request
again changes nothing. So an update can be killed at any point, and the next one finishes it.
"""

import contextlib
import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator

from controld.accounts.registry import Registry
from controld.ledger import evidence, prices, progress, readers, records, transcripts
from controld.ledger.totals import Adder
from controld.ledger.transcripts import Folder, Job

READING_SHARE = 0.8  # Of a long update's time. The rest goes to the totals.
SESSIONS_AT_ONCE = 500


@contextlib.contextmanager
def only_writer(state: str) -> Iterator[None]:
    """Unlike flock, this kind of lock does not pass to the forked readers."""
    lock = os.open(f"{state}/ledger.lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        yield
    finally:
        os.close(lock)


def find_jobs(db: sqlite3.Connection, folders: list[Folder], unreadable: list[bytes]) -> list[Job]:
    """Also drops the bookmarks of transcripts that are gone. Their requests stay."""
    rows = db.execute("SELECT path, changed, size FROM transcripts")
    known = {path: (changed, size) for path, changed, size in rows}
    jobs = []
    for folder in folders:
        for path, status in transcripts.listing(folder, unreadable):
            # Unlike the modification time, this one cannot be set back.
            changed, size = status.st_ctime_ns, status.st_size
            before = known.pop(path, None)
            if before == (changed, size):
                continue
            bookmark, unread = None, size
            if before and size > before[1]:
                sql = "SELECT bookmark FROM transcripts WHERE path = ?"
                (bookmark,) = db.execute(sql, [path]).fetchone()
                unread -= before[1]
            jobs.append(Job(folder, path, changed, size, unread, bookmark))
    db.executemany("DELETE FROM transcripts WHERE path = ?", [(path,) for path in known])
    # The oldest first, so that a request which a fork repeats is usually its parent's by then.
    return sorted(jobs, key=lambda job: job.changed)


def store(db: sqlite3.Connection, batch: readers.Batch, unreadable: list[bytes]) -> None:
    for job, result in batch:
        if result.bookmark:
            records.add(db, job.folder.provider, result.series)
            row = job.path, job.changed, job.size, result.bookmark
            db.execute("REPLACE INTO transcripts VALUES (?, ?, ?, ?)", row)
        elif os.path.exists(job.path):
            unreadable.append(job.path)


def read_transcripts(db: sqlite3.Connection, folders: list[Folder], state: str) -> list[bytes]:
    began = time.time()
    read_at = dict(db.execute("SELECT path, read_at FROM folders"))
    for folder in folders:
        folder.read_at = read_at.get(folder.path, 0)
    unreadable: list[bytes] = []
    with db:
        jobs = find_jobs(db, folders, unreadable)
    done, total = 0, readers.weight(jobs)
    with readers.reading(jobs) as batches:
        if total >= readers.WORTH_FORKING:
            progress.publish(state, 0)
            prices.load_early(db)
        for batch in batches:
            with db:
                store(db, batch, unreadable)
            done += readers.weight([job for job, _ in batch])
            if total >= readers.WORTH_FORKING:
                progress.publish(state, READING_SHARE * done / total)
    if not unreadable:
        with db:
            rows = [(folder.path, began) for folder in folders]
            db.executemany("REPLACE INTO folders VALUES (?, ?)", rows)
    return unreadable


def add_up(db: sqlite3.Connection, home: str, state: str) -> None:
    sessions = [row[0] for row in db.execute("SELECT session FROM outdated")]
    adder = Adder(db, home)
    for start in range(0, len(sessions), SESSIONS_AT_ONCE):
        if start:
            progress.publish(state, READING_SHARE + (1 - READING_SHARE) * start / len(sessions))
        with db:
            for session in sessions[start : start + SESSIONS_AT_ONCE]:
                adder.store(session)


def update(db: sqlite3.Connection, registry: Registry) -> list[str]:
    """Gives the paths that could not be read."""
    state = registry.places["state"]
    with only_writer(state):
        try:
            with db:
                accounts = evidence.note_accounts(db, registry)
                prices.forget_outdated(db)
            unreadable = read_transcripts(db, transcripts.folders_of(accounts), state)
            evidence.note_history(db, state, accounts)
            add_up(db, registry.home, state)
        finally:
            progress.clear(state)
    return list(map(os.fsdecode, unreadable))
