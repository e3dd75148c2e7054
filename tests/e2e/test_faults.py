"""Full disks, deleted and damaged state, clock jumps, and a failure at each step of a switch."""

import contextlib
import fcntl
import os
import shutil
import sqlite3
import subprocess
import sys
import time

import psutil
import pytest

from tests.e2e.test_switching import idle_on, pool, talk
from tests.rig.terminal import eventually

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
    for count in 1, 2, 3:
        fake.run(
            "strace",
            "-o",
            os.devnull,
            "-e",
            f"inject={call}:signal=KILL:when={count}",
            "ctl",
            "rename",
            fake.json("which", "claude")["account"],
            f"name{count}",
        )
        assert fake.given("claude") == fake.given("codex") == "work"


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
time.time = lambda: real() + 86400 * int(clock.read_text() or 0)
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
    time.sleep(6)
    assert (
        fake.launch()["id"] == before["id"]
        and fake.given("claude", env={"TURNOUT_ACCOUNT": "work"}) == "work"
    )
    events = fake.events("launch")
    assert daemon.poll() is None and len(events) == 2 and events[0]["at"][:4] != events[1]["at"][:4]


def whole_and_running_on(world, terminal, provider, account):
    idle_on(world, account)
    time.sleep(1)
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


@pytest.mark.parametrize("step", ["checked", "stopping", "copying", "starting"])
def test_a_daemon_that_is_killed_during_a_switch(world, provider, session, step):
    launch, (daemon,), parent = world.launch(), world.daemons(), psutil.Process(session.child.pid)
    (world.state / "locks").mkdir(exist_ok=True)
    with (world.state / f"locks/move-{launch['session'][-1]}").open("w") as lock:
        if step == "checked":
            world.say(session, provider, "SLOW:3")
            world.launch(lambda launch: launch["activity"] == "busy")
            world.ctl("switch", "work", "--when-idle")
        else:
            {
                "stopping": parent.suspend,
                "copying": lambda: fcntl.flock(lock, fcntl.LOCK_EX),
                "starting": lambda: before_the_cli(world, provider, "sleep 2"),
            }[step]()
            asking = world.start("ctl", "switch", "work")
            eventually(
                lambda: (
                    not psutil.pid_exists(launch["pid"])
                    or psutil.Process(launch["pid"]).status() == "zombie"
                )
            )
            time.sleep(0.5)
            asking.kill()
        daemon.kill()
        parent.resume()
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


def test_a_first_turn_that_reaches_the_disk_only_as_the_cli_stops_comes_along(world):
    pool(world, "manual")
    terminal = world.open("claude")
    talk(world, terminal, "claude", "first words")
    (transcript,) = eventually(lambda: world.transcripts("claude", "main"))
    time.sleep(1)
    cli, parent = psutil.Process(world.launch()["pid"]), psutil.Process(terminal.child.pid)
    unflushed = transcript.rename(world.root / "unflushed")
    parent.suspend()
    asking = world.start("ctl", "switch", "work")
    eventually(lambda: cli.status() == psutil.STATUS_ZOMBIE)
    unflushed.replace(transcript)
    parent.resume()
    assert asking.wait() == 0
    whole_and_running_on(world, terminal, "claude", "work")
