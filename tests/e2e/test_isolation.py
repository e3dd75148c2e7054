"""What one client, launch or starter does to the daemon stays its own trouble."""

import contextlib
import fcntl
import functools
import json
import os
import re
import resource
import sqlite3
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import psutil
import pytest

from tests.e2e.test_headless import accounts, limit
from tests.e2e.test_sessions import RESUME, begin
from tests.e2e.test_switching import idle_on, pool, talk
from tests.rig.signals import has_ended, kill, suspend
from tests.rig.terminal import eventually, wait_for_keys, within
from tests.rig.world import HEADLESS, PROVIDERS

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads another process's limits")
NAMES = ("work", "spare")
MEMORY_LIMIT = 1_000_000  # In KiB. Enough for the daemon, and too little for Claude.
# Root could otherwise lift a hard limit, and read any file.
DROPPED = "--bounding-set=-sys_resource,-dac_override,-dac_read_search"
UNPRIVILEGED = [] if os.getuid() else ["setpriv", DROPPED]


def stop_daemon(world):
    world.ctl("daemon", "stop")
    eventually(lambda: not world.daemons())


@contextlib.contextmanager
def history_locked(world):
    """As a backup tool or a database browser may lock it."""
    with contextlib.closing(sqlite3.connect(world.state / "history.sqlite", timeout=60)) as db:
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
        db.execute("BEGIN EXCLUSIVE")
        yield


def test_a_history_that_is_locked_as_the_daemon_starts_loses_no_move(world, provider):
    session = begin(world, provider, "main", "first words")
    world.ctl("move", session, "work")
    stop_daemon(world)
    world.transcripts(provider, "main")[0].touch()  # Now only the history knows of the move.
    with history_locked(world):
        resuming = world.start(*HEADLESS[provider], *RESUME[provider], session, "second words")
        eventually(lambda: world.has_open(world.state / "history.sqlite") or resuming.poll() == 0)
        # The lock outlasts any short wait for it.
        assert not within(1.5, lambda: "main" in accounts(world, provider)[1:])
    assert resuming.communicate()[0] == "answered by work\n"
    assert world.answered_by(provider, *RESUME[provider], session, "third words") == "work"
    assert len(world.events("move")) == 1


def test_a_move_that_cannot_be_recorded_is_not_called_done(world):
    session = begin(world, "claude", "main", "first words")
    with contextlib.closing(sqlite3.connect(world.state / "history.sqlite", timeout=60)) as db:
        db.execute("BEGIN IMMEDIATE")
        moving = world.run("ctl", "move", session, "work")
    assert moving.returncode == 1 and "history" in moving.stderr, moving
    assert world.answered_by("claude", "--resume", session, "second words") == "main"
    world.ctl("move", session, "work")
    assert world.answered_by("claude", "--resume", session, "third words") == "work"


def test_of_two_switches_at_once_one_wins_and_the_other_says_so(world, provider):
    pool(world, "manual", "main", "work", "spare")
    terminal = world.open(provider)
    talk(world, terminal, provider, "first words")
    # The winner is held before its copy, so that the two cannot run one after the other.
    (world.state / "locks").mkdir(exist_ok=True)
    with (world.state / f"locks/move-{world.launch()['session'][-1]}").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        calls = dict(zip(NAMES, at_once(world, NAMES), strict=True))
        eventually(lambda: any(call.poll() is not None for call in calls.values()), 20)
    said = {name: "".join(call.communicate()) for name, call in calls.items()}
    (winner,) = [name for name in NAMES if calls[name].returncode == 0]
    (loser,) = set(NAMES) - {winner}
    assert f"now on {winner}" in said[winner]
    assert "now on" not in said[loser] and "switch" in said[loser]
    idle_on(world, winner)
    wait_for_keys(terminal)
    turn = talk(world, terminal, provider, "second words")
    assert turn.account == winner and "first words" in str(turn.body)
    assert [event["to"] for event in world.events("switch")] == [winner]


def at_once(world, names):
    """`ctl switch` calls that the daemon finds waiting together."""
    daemon = world.daemon()
    suspend(daemon)
    calls = [world.start("ctl", "switch", name) for name in names]
    for call in calls:
        process = psutil.Process(call.pid)
        eventually(functools.partial(process.net_connections, "unix"))
    daemon.resume()
    return calls


def test_probes_use_the_installed_cli_whatever_a_launch_has_first_on_its_path(world, provider):
    local, calls = world.project / "node_modules/.bin" / provider, world.root / "calls"
    local.parent.mkdir(parents=True)
    local.write_text(f'#!/bin/sh\necho "$*" >> {calls}\n')
    local.chmod(0o755)
    stop_daemon(world)
    env = {"PATH": f"{world.shims}:{local.parent}:{world.env['PATH']}"}
    assert world.ask(provider, "own words", env=env).returncode == 0
    rows = world.json("usage", "--refresh", env=env)["accounts"]
    assert [row["error"] for row in rows] == [None] * 6 and all(row["windows"] for row in rows)
    (call,) = calls.read_text().splitlines()
    assert "own words" in call


@pytest.mark.needs(*UNPRIVILEGED[:1])
def test_an_error_in_checking_a_switch_is_told_for_that_launch_alone(world):
    stop_daemon(world)
    assert world.run(*UNPRIVILEGED, "ctl", "daemon", "start").returncode == 0
    pool(world, "manual")
    terminals = {provider: world.open(provider) for provider in PROVIDERS}
    for provider, terminal in terminals.items():
        world.say(terminal, provider, "first words")
    eventually(lambda: [row["activity"] for row in world.launches()] == ["idle", "idle"])
    daemon, before = world.daemon(), world.launches()[0]
    (transcript,) = eventually(lambda: world.transcripts("claude", "main"))
    copy = world.dir("claude", "work") / transcript.relative_to(world.dir("claude", "main"))
    copy.parent.mkdir(parents=True)
    copy.write_text("{}\n")
    copy.chmod(0)  # As `sudo claude` may leave it.
    done = world.run("ctl", "switch", "work", "--all", "--json")
    results = {row["provider"]: row for row in json.loads(done.stdout)["switches"]}
    assert results["codex"]["state"] == "switched" and results["claude"]["state"] == "refused"
    assert "Permission denied" in results["claude"]["message"]
    assert world.daemon() == daemon and not has_ended(psutil.Process(before["pid"]))
    assert world.say(terminals["claude"], "claude", "second words").account == "main"


@on_linux
def test_the_daemon_sheds_its_starters_soft_limits_and_priority(world):
    stop_daemon(world)
    limits = f"ulimit -S -v {MEMORY_LIMIT} -n 40 -t 600 -f 4000"
    assert world.run("bash", "-c", f"{limits}; nice -n 7 ctl daemon start").returncode == 0
    rows = world.json("usage", "--refresh")["accounts"]
    assert [row["error"] for row in rows] == [None] * 6 and all(row["windows"] for row in rows)
    daemon = world.daemon()
    for kind in resource.RLIMIT_AS, resource.RLIMIT_CPU, resource.RLIMIT_FSIZE:
        assert daemon.rlimit(kind)[0] == resource.getrlimit(kind)[1]
    assert daemon.rlimit(resource.RLIMIT_NOFILE)[0] >= 1024
    # Only a privileged process may raise its own priority.
    assert daemon.nice() <= os.nice(0) or re.search("(?i)nice|priority", daemon_report(world))


def daemon_report(world):
    return world.run("ctl", "doctor").stdout + world.ctl("daemon", "status")


@on_linux
@pytest.mark.needs(*UNPRIVILEGED[:1])
def test_a_hard_limit_that_the_daemon_cannot_shed_is_reported(fake):
    memory = r"(?i)ulimit -v|address space|memory"
    assert not re.search(memory, daemon_report(fake))
    stop_daemon(fake)
    line = f"ulimit -v {MEMORY_LIMIT}; ctl daemon start"
    assert fake.run(*UNPRIVILEGED, "bash", "-c", line).returncode == 0
    assert fake.daemon().rlimit(resource.RLIMIT_AS)[1] == MEMORY_LIMIT * 1024
    assert re.search(memory, daemon_report(fake))


def test_the_waiting_parent_brings_a_killed_daemon_back_in_time_for_a_limit(world, provider):
    pool(world, "auto")
    terminal = world.open(provider)
    talk(world, terminal, provider, "first words")
    kill(world.daemon())
    # No `ctl` runs from here on: it would start a daemon itself.
    world.mock[provider].accounts["main"].mode = "limit"
    terminal.enter("second words")
    terminal.expect("answered by work")
    body = str(world.mock[provider].turns[-1].body)
    assert "first words" in body and body.count("Continue.") == 1


def test_a_launch_whose_files_cannot_be_read_holds_up_no_later_one(world):
    pool(world, "auto")
    broken = world.open("claude")
    talk(world, broken, "claude", "first words")
    cli = psutil.Process(world.launch()["pid"])
    (transcript,) = eventually(lambda: world.transcripts("claude", "main"))
    suspend(cli)
    for path in transcript, world.dir("claude", "main") / f"sessions/{cli.pid}.json":
        path.unlink()
        path.mkdir()
    later = world.open("codex")
    world.mock["codex"].accounts["main"].mode = "limit"
    later.enter("second words")
    later.expect("answered by work")
    assert [row["account"] for row in world.launches()] == ["main", "work"]


def test_a_request_from_another_time_zone_changes_no_terminals_times(world):
    pool(world, "auto")
    world.read_limits()
    terminal = world.open("codex", env={"TZ": "AAA-9"})
    limit(world, "codex", "main")
    with world.proxy.holding("first words"):
        world.say(terminal, "codex", "first words")
        world.ctl("history", env={"TZ": "BBB5"})
    terminal.until(lambda: b"turnout: switching" in terminal.raw and "by work" in terminal.text)
    account = world.mock["codex"].accounts["main"]
    reset = datetime.fromtimestamp(account.since + account.reset_in, timezone(timedelta(hours=9)))
    told = re.search(rb"turnout: switching[^\n]*?(\d\d:\d\d)", terminal.raw)
    assert told[1].decode() == f"{reset:%H:%M}"


def test_callers_in_different_zones_at_once_each_get_their_own(fake):
    fake.run("claude")
    at = datetime.fromisoformat(fake.events("launch")[0]["at"])

    def is_right(hours):
        shown = fake.ctl("history", env={"TZ": f"AAA{-hours:+}"})
        return f"{at + timedelta(hours=hours):%H:%M} " in shown

    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(is_right, [*range(-10, 11)] * 2))


def test_the_session_list_is_whole_while_sessions_arrive(world):
    first = begin(world, "claude", "main", "first words")
    (original,) = world.transcripts("claude", "main")
    lines = [line for line in original.open() if json.loads(line)["type"] in ("user", "assistant")]

    def add_and_list(_):
        session = str(uuid.uuid4())
        (staged := world.root / session).write_text("".join(lines).replace(first, session))
        staged.rename(original.with_stem(session))
        listed = [row["id"] for row in world.json("sessions", "--all")["sessions"]]
        return listed.count(first) == listed.count(session) == 1

    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(add_and_list, range(16)))
    assert len(world.json("sessions", "--all")["sessions"]) == 17


@pytest.mark.parametrize("order", [("work", "spare"), ("spare", "work")], ids="-".join)
def test_a_tie_is_broken_by_the_pools_order_and_not_by_that_of_the_probes(world, order):
    first, second = order
    world.ctl("pool", "team", "main", *order, "--mode", "auto")
    subscriptions = world.mock["codex"].accounts
    subscriptions[first].since = subscriptions[second].since
    limit(world, "codex", "main")
    for probed in order, reversed(order):
        for name in "main", *probed:
            world.ctl("usage", f"codex:{name}", "--refresh")
        assert world.json("which", "codex")["account"] == first
