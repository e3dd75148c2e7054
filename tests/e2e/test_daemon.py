"""The daemon: absent, killed, stopped, outdated, crowded and abused."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading

import psutil
import pytest

from tests.rig.signals import kill, suspend
from tests.rig.terminal import eventually
from tests.rig.world import HEADLESS, VARIABLE, World


def connect(world):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(60)
    connection.connect(str(world.socket))
    return connection


def exchange(world, data):
    with connect(world) as connection:
        connection.sendall(data)
        return json.loads(connection.makefile().readline())


def daemon(world):
    return psutil.Process(world.json("daemon", "start")["pid"])


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM])
def test_the_account_is_right_whatever_befell_the_daemon(fake, number):
    if number == signal.SIGSTOP:
        suspend(daemon(fake))
    else:
        kill(daemon(fake), number)
    fake.ctl("bind", "work")
    assert fake.given("claude") == fake.given("codex") == "work"
    assert fake.json("which", "claude")["account"] == "work"
    fake.ctl("daemon", "stop")
    assert [event["account"] for event in fake.events("launch")] == ["work", "work"]


def test_a_daemon_of_another_release_is_not_believed(fake):
    fake.ctl("bind", "work")
    fake.ctl("daemon", "stop")
    with socket.socket(socket.AF_UNIX) as older:
        older.bind(str(fake.socket))
        older.listen()

        def answer():
            with older.accept()[0] as connection:
                connection.recv(1 << 20)
                connection.sendall(b'{"version":1,"release":"0.0.1","program":"/bin/false"}\n')

        threading.Thread(target=answer, daemon=True).start()
        assert fake.given("claude") == "work"


def test_a_daemon_steps_down_for_a_newer_client(fake):
    old = daemon(fake)
    assert exchange(fake, b'{"op":"status","release":"99.0.0"}\n')["retired"]
    eventually(lambda: old not in fake.daemons())
    assert daemon(fake) != old


def test_a_hundred_launches_from_cold_leave_one_daemon(fake):
    fake.stand_in('#!/bin/sh\necho "$CLAUDE_CONFIG_DIR"\n').ctl("bind", "work")
    fake.ctl("daemon", "stop")
    launches = [fake.start("claude") for _ in range(100)]
    assert [launch.communicate() for launch in launches] == [
        (f"{fake.dir('claude', 'work')}\n", "")
    ] * 100
    eventually(lambda: len(fake.daemons()) == 1)
    assert len(fake.events("launch")) == 100


def test_the_daemon_keeps_nothing_of_its_starter(fake):
    fake.ctl("daemon", "stop")
    env = {
        VARIABLE["claude"]: fake.dir("claude", "work"),
        "ANTHROPIC_API_KEY": "x",
        "TURNOUT_ACCOUNT": "work",
    }
    terminal = fake.terminal("sh", "-c", "exec claude 7>held", env=env)
    assert terminal.wait() == 0
    started = fake.daemon()
    assert (started.terminal(), started.cwd()) == (None, "/")
    assert started.environ().keys() <= {"HOME", "PATH", "LC_CTYPE"}
    assert not [file for file in started.open_files() if not file.path.startswith(str(fake.state))]


def test_ps_confirms_the_real_process(world, provider):
    with world.proxy.holding("long words"):
        process = world.start(*HEADLESS[provider], "long words")
        launch = world.launch(lambda launch: launch["activity"] == "busy")
        cli = psutil.Process(launch["pid"])
        assert os.path.basename(cli.exe()).startswith(provider)
        assert process.pid in (cli.pid, cli.ppid())
    assert launch["cwd"] == str(world.project) and launch["session"]


def test_a_new_daemon_adopts_running_launches(fake):
    process = fake.start("claude", env={"DO": "sleep"})
    before = fake.launch()
    kill(daemon(fake))
    assert fake.launch()["id"] == before["id"] and before["pid"] == process.pid
    kill(psutil.Process(process.pid))
    eventually(lambda: not fake.launches() and not list((fake.state / "receipts").iterdir()))
    assert len(fake.events("launch")) == 1


def test_a_receipt_holds_no_arguments_and_one_whose_pid_was_reused_is_dropped(fake):
    fake.start("claude", "private words", env={"DO": "sleep", "PRIVATE": "private value"})
    fake.launch()
    fake.ctl("daemon", "stop")
    (path,) = (fake.state / "receipts").iterdir()
    assert "private" not in path.read_text() and path.stat().st_mode & 0o077 == 0
    receipt = json.loads(path.read_text())
    path.write_text(json.dumps(receipt | {"birth": receipt["birth"] - 1}))
    assert fake.launches() == []


def test_a_cli_with_another_dir_is_never_confirmed(fake):
    (fake.bin / "claude").rename(fake.root / "claude")
    fake.root.joinpath("bin/claude").write_text(
        '#!/bin/sh\n[ "$AGAIN" ] || AGAIN=1 CLAUDE_CONFIG_DIR=/other exec "$0"\n'
        f"{fake.root}/claude\n"
    )
    (fake.bin / "claude").chmod(0o755)
    fake.start("claude", env={"DO": "sleep"}).stdout.readline()
    eventually(lambda: fake.events("mismatch"))
    assert [launch["confirmed"] for launch in fake.launches()] == [False]


def test_a_bad_client_costs_only_its_connection(fake):
    pid = daemon(fake).pid
    with connect(fake) as stalled:
        stalled.sendall(b'{"op":')
        for garbage in (
            b"\xff\x00\n",
            b"[]\n",
            b'{"op":"launch"}\n',
            b'{"op":"ps","version":2}\n',
            b"[" * 100_000 + b"\n",
        ):
            assert "bad request" in exchange(fake, garbage)["error"]
        assert "8 MiB" in exchange(fake, b"x" * ((8 << 20) + 1))["error"]
        assert exchange(fake, b'{"op":"status"}\n')["pid"] == pid


@pytest.mark.skipif(os.getuid() != 0, reason="only root can be another user")
def test_another_uid_is_refused(fake):
    daemon(fake)
    assert fake.state.stat().st_mode & 0o077 == 0
    fake.state.chmod(0o711)
    fake.socket.chmod(0o666)
    code = (
        "import os, socket; os.setuid(65534); "
        "s = socket.socket(1); s.connect('controld.sock'); print(s.recv(999))"
    )
    assert "another user" in subprocess.check_output(
        [sys.executable, "-c", code], cwd=fake.state, text=True
    )


def test_events_stream_across_a_restart(fake):
    stream = fake.start("ctl", "events")
    for _ in range(2):
        current = daemon(fake)
        eventually(lambda: len(current.net_connections("unix")) > 3)  # noqa: B023
        fake.given("claude", env={"TURNOUT_ACCOUNT": "work"})
        event = json.loads(stream.stdout.readline())
        assert (event["version"], event["kind"], event["account"]) == (1, "launch", "work")
        kill(current)
        eventually(lambda: [each for each in fake.daemons() if each != current])  # noqa: B023


def test_the_socket_works_under_a_long_home():
    world = World(home="h" * 150)
    try:
        world.enable("work").stand_in().ctl("bind", "work")
        assert world.given("claude") == "work" and world.json("daemon", "status")["running"]
        assert world.report("claude")["descriptors"] == [0, 1, 2]
    finally:
        world.close()


def test_controld_runs_in_the_foreground_once(fake):
    on_demand = daemon(fake)
    assert "running already" in fake.refusal("controld", status=1)
    foreground = fake.start("controld", "--replace")
    eventually(lambda: fake.json("daemon", "status")["pid"] == foreground.pid != on_demand.pid)
    foreground.terminate()
    assert foreground.wait() == 0 and not fake.socket.exists()
