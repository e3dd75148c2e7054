"""Full disks, deleted and damaged state, clock jumps, and a failure at each step of a switch."""

import contextlib
import fcntl
import itertools
import os
import shutil
import signal
import sqlite3
import subprocess
import sys

import psutil
import pytest

from tests.e2e.test_switching import idle_on, pool, talk
from tests.rig.signals import has_ended, kill, suspend
from tests.rig.terminal import eventually, wait_for_keys

as_root = pytest.mark.skipif(
    os.getuid() != 0 or not shutil.which("unshare"), reason="mounts a file system"
)


@contextlib.contextmanager
def mounted(folder, *how):
    if subprocess.run(["mount", *how, folder], capture_output=True).returncode:
        pytest.skip("mounting is not allowed here")
    try:
        yield
    finally:
        subprocess.run(["umount", "-l", folder], check=True)


@contextlib.contextmanager
def small_disk(folder):
    """The folder's files on a disk of their own. Gives the function that fills it."""
    folder.mkdir(exist_ok=True)
    shutil.copytree(folder, saved := folder.with_name("saved"))
    with mounted(folder, "-t", "tmpfs", "-o", "size=2m,mode=700", "tmpfs"):
        shutil.copytree(saved, folder, dirs_exist_ok=True)
        yield lambda: subprocess.run(
            ["sh", "-c", "cat /dev/zero > filler"], cwd=folder, capture_output=True
        )


@as_root
@pytest.mark.parametrize("daemon", ["start", "stop"])
def test_a_full_disk_costs_no_launch(fake, daemon):
    fake.ctl("bind", "work")
    fake.ctl("daemon", "stop")
    with small_disk(fake.state) as fill:
        fake.ctl("daemon", daemon)
        fill()
        assert (
            fake.given("claude") == fake.given("claude", "-p", env={"TURNOUT_WAIT": "1s"}) == "work"
        )
        fake.start("claude", env={"DO": "sleep"})
        assert fake.launch()["account"] == "work"


@as_root
def test_a_full_disk_leaves_the_config_as_it_was(fake):
    with small_disk(fake.config.parent) as fill:
        before = fake.config.read_bytes()
        fill()
        assert "No space left" in fake.ctl("bind", "work", status=1)
        assert fake.config.read_bytes() == before and sorted(os.listdir(fake.config.parent)) == [
            "config.toml",
            "filler",
        ]


@pytest.mark.needs("strace")
@pytest.mark.parametrize("call", ["write", "fsync", "/^rename"])
def test_a_kill_during_a_write_leaves_the_old_state_or_the_new(fake, call):
    fake.ctl("bind", "work")
    # It is killed at its first such call, then at its second, and so on until it gets through.
    for count in itertools.count(1):
        old, new = fake.json("which", "claude")["account"], f"name{count}"
        injection = f"inject={call}:signal=KILL:when={count}"
        done = fake.run("strace", "-o", os.devnull, "-e", injection, "ctl", "rename", old, new)
        assert fake.given("claude") == fake.given("codex") == "work"
        assert fake.json("which", "claude")["account"] in (old, new)
        if done.returncode != -signal.SIGKILL:
            break
    assert done.returncode == 0, done
    assert count > 1, "it was never killed"


@as_root
def test_a_read_only_home(fake):
    fake.ctl("bind", "work")
    fake.ctl("daemon", "stop")
    with mounted(fake.home, "--bind", "-o", "ro", fake.home):
        assert fake.given("claude") == "work" and not fake.daemons()
        assert fake.json("which", "codex")["account"] == "work"
        assert "Read-only" in fake.ctl("unbind", status=1)


@pytest.mark.parametrize("what", ["socket", "state"])
def test_a_deleted_socket_or_state_dir(fake, what):
    fake.ctl("bind", "work")
    old = fake.json("daemon", "start")["pid"]
    fake.socket.unlink() if what == "socket" else shutil.rmtree(fake.state)
    assert fake.given("claude") == "work"
    eventually(lambda: old not in [daemon.pid for daemon in fake.daemons()])
    assert (
        fake.given("claude") == "work"
        and fake.json("daemon", "status")["running"]
        and len(fake.events("launch")) == 2
    )


@pytest.mark.parametrize("offset", [0, 4096])
def test_a_damaged_history_is_set_aside(fake, offset):
    fake.given("claude")
    fake.events()
    fake.ctl("daemon", "stop")
    eventually(lambda: not fake.daemons())
    with contextlib.closing(sqlite3.connect(fake.state / "history.sqlite")) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with (fake.state / "history.sqlite").open("r+b") as history:
        history.seek(offset)
        history.write(b"\xff" * 20_000)
    assert fake.given("claude", env={"TURNOUT_ACCOUNT": "work"}) == "work"
    assert "set aside" in eventually(lambda: fake.events("fault"))[0]["reason"] and list(
        fake.state.glob("history.sqlite.damaged-*")
    )
    assert "set aside" in fake.run("ctl", "doctor").stdout


@pytest.mark.parametrize("store", ["config", "history", "accounts"])
def test_a_store_from_a_newer_version_is_refused_and_left_untouched(fake, store):
    fake.ctl("daemon", "stop")
    path = {
        "config": fake.config,
        "history": fake.state / "history.sqlite",
        "accounts": fake.state / "accounts.json",
    }[store]
    if store == "history":
        with contextlib.closing(sqlite3.connect(path)) as db:
            db.execute("PRAGMA user_version = 2")
    else:
        path.write_text("version = 2\nnew = 1\n" if store == "config" else '{"version": 2}')
    before = path.read_bytes()
    assert "Upgrade" in fake.refusal("claude") and "Upgrade" in fake.ctl(
        "which", "claude", status=1
    )
    assert (
        fake.run("claude", env={"TURNOUT_OFF": "1"}).returncode == 0 and path.read_bytes() == before
    )


SHIFTED_DAEMON = """
import pathlib, sys, time
clock, real = pathlib.Path(sys.argv.pop()), time.time
jumped_at = None

def shifted():
    global jumped_at
    days = int(clock.read_text() or 0)
    if days:
        jumped_at = jumped_at or real()
        if real() > jumped_at + 6:
            clock.with_name("lived").touch()
    return real() + 86400 * days

time.time = shifted
from controld.daemon.main import main
main()
"""


@pytest.mark.parametrize("jump", ["400", "-400"])
def test_a_clock_jump_loses_no_launch_and_no_history(fake, jump):
    (clock := fake.root / "clock").write_text("0")
    daemon = fake.start(sys.executable, "-c", SHIFTED_DAEMON, "--replace", clock)
    eventually(lambda: fake.json("daemon", "status")["pid"] == daemon.pid)
    fake.start("claude", env={"DO": "sleep"})
    before = fake.launch()
    clock.write_text(jump)
    # Its slowest duty comes every 5 s, and has to meet the new time.
    eventually(lambda: fake.launches() and clock.with_name("lived").exists())
    assert (
        fake.launch()["id"] == before["id"]
        and fake.given("claude", env={"TURNOUT_ACCOUNT": "work"}) == "work"
    )
    events = fake.events("launch")
    assert daemon.poll() is None and len(events) == 2 and events[0]["at"][:4] != events[1]["at"][:4]


def whole_and_running_on(world, terminal, provider, account):
    idle_on(world, account)
    wait_for_keys(terminal)
    turn = talk(world, terminal, provider, "second words")
    assert turn.account == account and "first words" in str(turn.body)
    assert [row["account"] for row in world.json("sessions")["sessions"]] == [account]


def before_the_cli(world, provider, line):
    """Runs this line of shell before each later start of the real CLI."""
    real = (world.bin / provider).resolve()
    (world.bin / provider).unlink()
    (world.bin / provider).write_text(f'#!/bin/sh\n{line}\nexec {real} "$@"\n')
    (world.bin / provider).chmod(0o755)


@pytest.fixture
def session(world, provider):
    pool(world, "manual")
    terminal = world.open(provider)
    talk(world, terminal, provider, "first words")
    return terminal


@contextlib.contextmanager
def asking_for_a_switch(world):
    """The block runs once the CLI has ended. Then `ctl` is killed, lest it start a daemon."""
    cli = psutil.Process(world.launch()["pid"])
    asking = world.start("ctl", "switch", "work")
    eventually(lambda: has_ended(cli), explain=world.describe)
    yield
    kill(psutil.Process(asking.pid))


@contextlib.contextmanager
def held_when_checked(world, provider, terminal):
    with world.busy(terminal, provider, "long words"):
        assert "when this session is idle" in world.ctl("switch", "work", "--when-idle")
        yield


@contextlib.contextmanager
def held_while_stopping(world, provider, terminal):
    parent = psutil.Process(terminal.child.pid)
    suspend(parent)
    with asking_for_a_switch(world):
        assert not world.transcripts(provider, "work")
    yield
    parent.resume()


@contextlib.contextmanager
def held_while_copying(world, provider, terminal):
    path = world.state / f"locks/move-{world.launch()['session'][-1]}"
    path.parent.mkdir(exist_ok=True)
    with path.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with asking_for_a_switch(world):
            eventually(lambda: world.has_open(path))
            assert not world.transcripts(provider, "work")
        yield


@contextlib.contextmanager
def held_while_starting(world, provider, terminal):
    gate = world.root / "gate"
    wait = f"touch {gate}; while [ -e {gate} ]; do sleep 0.05; done"
    # Only the first successor waits: no probe does, and no CLI that is started again.
    first = f'[ "$TURNOUT_LAUNCH" ] && mkdir {gate}.once 2>/dev/null'
    before_the_cli(world, provider, f"if {first}; then {wait}; fi")
    with asking_for_a_switch(world):
        eventually(gate.exists)
        assert world.transcripts(provider, "work")
    yield
    gate.unlink()


HELD_AT = {
    "checked": held_when_checked,
    "stopping": held_while_stopping,
    "copying": held_while_copying,
    "starting": held_while_starting,
}


@pytest.mark.parametrize("step", HELD_AT)
def test_a_daemon_that_is_killed_during_a_switch(world, provider, session, step):
    daemon = world.daemon()
    with HELD_AT[step](world, provider, session):
        kill(daemon)
    whole_and_running_on(world, session, provider, "work")


@as_root
@pytest.mark.parametrize("disk", ["state", "target"])
def test_a_full_disk_during_a_switch(world, provider, session, disk):
    folder = (
        world.state / "receipts"
        if disk == "state"
        else world.dir(provider, "work") / {"claude": "projects", "codex": "sessions"}[provider]
    )
    with small_disk(folder) as fill:
        fill()
        assert "No space left" in world.ctl("switch", "work", status=1)
        assert disk == "state" or os.listdir(folder) == ["filler"]
        whole_and_running_on(world, session, provider, "main")


def test_a_successor_that_does_not_start(world, provider, session):
    before_the_cli(world, provider, 'case "$CLAUDE_CONFIG_DIR$CODEX_HOME" in *-work) exit 3;; esac')
    assert (
        "back on main" in (refusal := world.ctl("switch", "work", status=1))
        and "status 3" in refusal
    )
    whole_and_running_on(world, session, provider, "main")


def test_a_launch_that_is_suspended_between_its_two_clis_stays_listed(world):
    pool(world, "manual")
    terminal = world.open("claude")
    talk(world, terminal, "claude", "first words")
    idle_on(world, "main")
    parent = psutil.Process(terminal.child.pid)
    with held_while_copying(world, "claude", terminal):
        suspend(parent)
    eventually(lambda: [row["account"] for row in world.launches()] == ["work"])
    (row,) = world.launches()
    assert (row["confirmed"], row["switching_to"]) == (False, "work")
    parent.resume()
    whole_and_running_on(world, terminal, "claude", "work")


def test_a_first_turn_that_reaches_the_disk_only_as_the_cli_stops_comes_along(world):
    pool(world, "manual")
    terminal = world.open("claude")
    talk(world, terminal, "claude", "first words")
    (transcript,) = eventually(lambda: world.transcripts("claude", "main"))
    eventually(lambda: b"answered by main" in transcript.read_bytes())
    cli, parent = psutil.Process(world.launch()["pid"]), psutil.Process(terminal.child.pid)
    unflushed = transcript.rename(world.root / "unflushed")
    suspend(parent)
    asking = world.start("ctl", "switch", "work")
    eventually(lambda: cli.status() == psutil.STATUS_ZOMBIE)
    unflushed.replace(transcript)
    parent.resume()
    assert asking.wait() == 0
    whole_and_running_on(world, terminal, "claude", "work")
