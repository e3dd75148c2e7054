"""`ctl report` after real runs, against what the mocks billed."""

import collections
import contextlib
import csv
import io
import shutil
import sqlite3
import time

import psutil

from controld.ledger import progress, update
from tests.rig.terminal import eventually
from tests.rig.transcripts import claude_answer, claude_path

BILLED = {
    "claude": (1000, 500),
    "codex": (10, 5),
}  # Input and output of each of the mock's replies.


def billed(world, provider):
    turns = [turn for turn in world.mock[provider].turns if turn.status == 200]
    counts = collections.Counter(
        None if turn.account.startswith("key:") else turn.account for turn in turns
    )
    return {name: [n, *(n * each for each in BILLED[provider])] for name, n in counts.items()}


def reported(world, provider):
    rows = world.json("report", "--by", "account")["rows"]
    assert "unknown" not in [row["payer"] for row in rows], world.ctl(
        "report", "--by", "session,account"
    )
    return {
        row["account"]: [row["requests"], row["input_tokens"], row["output_tokens"]]
        for row in rows
        if row["provider"] == provider
    }


def go_on(world, provider, session, fork=False, **options):
    if provider == "claude":
        words = ["again", "--resume", session, *(["--fork-session"] if fork else [])]
    else:
        words = ["fork" if fork else "resume", session, "again"]
    return world.answered_by(provider, *words, **options)


def newest(world):
    return world.json("sessions")["sessions"][0]["id"]


def test_moves_forks_fallbacks_and_keys_are_billed_to_whoever_paid(world, provider):
    outside = {"TURNOUT_OFF": "1"}
    assert world.answered_by(provider, env=outside) == "main"
    session = newest(world)
    assert go_on(world, provider, session, env=outside) == "main"
    for target in "work", "main", "spare":
        world.ctl("move", session, target)
        assert go_on(world, provider, session) == target
    assert go_on(world, provider, session, fork=True) == "spare"
    fork = newest(world)
    world.ctl("move", fork, "work")
    assert fork != session and go_on(world, provider, fork) == "work"
    assert go_on(world, provider, session, env=outside) == "main"  # In the stale original.

    world.ctl("pool", "team", "main", "work", "--mode", "auto")
    world.mock[provider].accounts["main"].after_tool = "limit"
    allow = ["--allowedTools", "Bash"] if provider == "claude" else []
    assert "answered by work" in world.ask(provider, "RUN:true", *allow).stdout
    key = "ANTHROPIC_API_KEY" if provider == "claude" else "CODEX_API_KEY"
    assert world.answered_by(provider, env=outside | {key: "made-up"}) == "key:made-up"

    assert reported(world, provider) == billed(world, provider)
    assert f"{provider} main met a limit once" in world.ctl("report")
    for name in "main", "work", "spare":
        for path in world.transcripts(provider, name):
            path.unlink()
    world.ctl("rename", f"{provider}:spare", "extra")
    assert reported(world, provider)["extra"] == billed(world, provider)["spare"]


def test_a_session_that_a_login_and_a_key_pay_for_in_turn(world, provider):
    key = {"ANTHROPIC_API_KEY" if provider == "claude" else "CODEX_API_KEY": "made-up"}
    world.answered_by(provider)
    session = newest(world)
    payers = [go_on(world, provider, session, env=env) for env in (key, {}, key, {})]
    assert payers == ["key:made-up", "main", "key:made-up", "main"]
    assert reported(world, provider) == billed(world, provider)


def test_a_terminal_session_that_is_switched_under_shared_history(world, provider):
    world.ctl("sync", f"{provider}:work", "--share", "history")
    folder = "projects" if provider == "claude" else "sessions"
    assert (world.dir(provider, "work") / folder).is_symlink()
    world.ctl("pool", "team", "main", "work", "--mode", "manual")
    terminal = world.open(provider)
    for number, name in enumerate(["main", "work", "main"]):
        if number:
            world.launch(lambda launch: launch["activity"] == "idle")
            world.ctl("switch", name)
            world.launch(lambda launch: launch["activity"] == "idle")
        assert world.say(terminal, provider, f"SAY:reply {number}").account == name
        terminal.until(lambda: reported(world, provider) == billed(world, provider))
    assert world.answered_by(provider, env={"TURNOUT_ACCOUNT": "work"}) == "work"
    assert reported(world, provider) == billed(world, provider)


def write(world, cwd, at, output, model="claude-opus-4-6"):
    path = claude_path(world.dir("claude", "main"), "/src", f"s{output}")
    path.write_text(claude_answer(path.stem, cwd, at, f"m{output}", [0, output, 0, 0], model))


def test_periods_zones_and_bad_input(fake):
    write(fake, "/src", 1767223800, 1)  # 2025-12-31 23:30 UTC.
    write(fake, "/src", time.time() - 29.9 * 86400, 2)
    write(fake, "/src", time.time() - 600, 4)

    def output(*words, zone="UTC"):
        return fake.json("report", *words, env={"TZ": zone})["total"]["output_tokens"]

    assert [output(), output("--since", "1h"), output("--account", "work")] == [6, 4, 0]
    december = "--since", "2025-12", "--until", "2025-12"
    assert [output(*december), output(*december, zone="EAST-1")] == [1, 0]
    assert output("--until", "2025-12-31") == 1
    assert "No requests from" in fake.ctl("report", "--account", "work")
    assert "account, project, day" in fake.ctl("report", "--by", "colour", status=2)
    assert "neither an age" in fake.ctl("report", "--since", "2026-02-30", status=2)
    assert "before" in fake.ctl("report", "--since", "1d", "--until", "2020-01-01", status=2)
    assert "nobody" in fake.ctl("report", "--account", "nobody", status=1)
    assert "is empty" in fake.ctl("report", "--account", "", status=1)
    fake.ctl("daemon", "stop")
    assert output() == 6


def test_users_text_stays_text(fake):
    write(fake, '=1+1,"\x1b[2J', time.time(), 1, model="@model")
    text = fake.ctl("report", "--by", "Project, model", "--csv")
    (row,) = csv.DictReader(io.StringIO(text))
    assert row["project"].startswith("'=1+1,\"") and row["model"] == "'@model"
    assert (row["output_tokens"], row["cost_usd"]) == ("1", "")
    assert "\x1b" not in text + fake.ctl("report", "--by", "project,model")


def test_a_long_update_shows_its_progress_on_a_terminal_and_then_clears_it(fake):
    write(fake, "/src", time.time(), 1)
    with update.only_writer(str(fake.state)):
        progress.publish(str(fake.state), 0.4)
        terminal = fake.terminal("ctl", "report")
        terminal.expect("Reading transcripts █+░+ +40%")
    assert terminal.wait() == 0 and terminal.text.startswith("Tokens from")


def test_the_ledger_is_kept_unasked_and_a_killed_worker_is_replaced(world):
    world.answered_by("claude")

    def is_read():
        with contextlib.suppress(sqlite3.OperationalError):
            address = f"file:{world.state}/ledger.sqlite?mode=ro"
            with contextlib.closing(sqlite3.connect(address, uri=True)) as db:
                return db.execute("SELECT 1 FROM requests").fetchone()

    eventually(is_read, 100)
    shutil.rmtree(world.dir("claude", "main") / "projects")
    assert world.json("report")["total"]["output_tokens"] == 500

    def workers():
        found = []
        for process in world.processes():
            with contextlib.suppress(psutil.Error):
                words = process.cmdline()
                if "controld.ledger.worker" in words and "--update" not in words:
                    found.append(process)
        return found

    (worker,) = eventually(workers)
    worker.kill()
    eventually(lambda: worker.status() == psutil.STATUS_ZOMBIE)
    assert world.json("report")["total"]["output_tokens"] == 500
    world.ctl("daemon", "stop")
    eventually(lambda: not workers())
