"""A launch through the shim against a direct run of a stand-in."""

import json
import os
import pwd
import shutil
import signal
import sys

import pytest

from controld.ctl.main import PLAIN_CALLS
from tests.rig.terminal import eventually
from tests.rig.world import PROMPT

DOCUMENTED = ("TURNOUT_LAUNCH", "TURNOUT_PARENT")
WRAPPED = {"TURNOUT_WAIT": "1h"}


def unusual_state():
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
    os.umask(0o027)


@pytest.mark.parametrize("daemon", ["cold", "warm", "wrapped"])
def test_the_cli_sees_what_a_direct_run_sees(fake, daemon):
    fake.ctl("daemon", "stop" if daemon == "cold" else "start")
    args = ["-p", "", "caf\udce9", "a b\n", *["\udcff" * 100_000] * 10]
    with open(os.devnull) as extra:
        options = {"input": "in\udcfe", "pass_fds": [extra.fileno()], "preexec_fn": unusual_state}
        env = {"DO": "read", "ODD": "\udcfe", "a.b": "1"}
        direct = fake.report(fake.bin / "claude", *args, env=env, **options)
        through = fake.report(
            "claude", *args, env=env | (WRAPPED if daemon == "wrapped" else {}), **options
        )
    for name in DOCUMENTED:
        del through["env"][name]
    if daemon == "wrapped":
        assert through["args"][0] == "--session-id"
        del through["args"][:2]
    assert through | {"pid": 0} == direct | {"pid": 0}
    assert direct["args"] == args and signal.SIGUSR2 in direct["mask"] and direct["umask"] == 0o027


def test_the_cli_has_the_pid_that_was_started_and_no_stray_child(fake):
    fake.ctl("daemon", "stop")
    process = fake.start("claude", env={"DO": "sleep"})
    assert json.loads(process.stdout.readline())["pid"] == process.pid
    assert not next(each for each in fake.processes() if each.pid == process.pid).children()


@pytest.mark.parametrize(
    "locale",
    [{}, {"LC_CTYPE": "C"}, {"LC_CTYPE": "C.UTF-8"}, {"LC_ALL": "C"}, {"LC_CTYPE": "none"}],
)
def test_python_leaves_no_trace_in_the_locale(fake, locale):
    (fake.bin / "claude").unlink()
    (fake.bin / "claude").symlink_to(shutil.which("env"))
    seen = dict(
        line.split("=", 1)
        for line in fake.run("claude", env={"LANG": None} | locale).stdout.splitlines()
    )
    assert {key: value for key, value in seen.items() if key.startswith("LC_")} == locale


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("env", [{}, WRAPPED])
def test_the_two_signals_that_python_ignores_are_back_to_default(fake, env):
    fake.stand_in("#!/bin/sh\nexec grep SigIgn /proc/self/status\n")
    ignored = int(fake.run("claude", "-p", env=env).stdout.split()[1], 16)
    assert not ignored & (1 << signal.SIGPIPE - 1 | 1 << signal.SIGXFSZ - 1)


@pytest.mark.parametrize("env", [{}, WRAPPED])
@pytest.mark.parametrize(
    ("do", "status"), [("exit 1", 1), ("exit 143", 143), ("die 15", -15), ("die 13", -13)]
)
def test_the_shim_ends_as_the_cli_did(fake, env, do, status):
    assert fake.run("claude", "-p", env=env | {"DO": do}).returncode == status


@pytest.mark.parametrize("env", [{}, WRAPPED])
def test_a_signal_reaches_the_cli_once_and_the_shim_ends_after_it(fake, env):
    process = fake.start(
        "claude", "-p", "--output-format", "stream-json", env=env | {"DO": "count"}
    )
    process.stdout.readline()
    process.terminate()
    assert (process.communicate()[1], process.returncode) == ("received [15]\n", 7)


@pytest.mark.parametrize("kind", ["exec", "terminal", "headless"])
def test_ctrl_c_reaches_the_cli_once(fake, kind):
    if kind == "exec":
        fake.set_unswitchable()
    shell = fake.shell({"DO": "count"} | (WRAPPED if kind == "headless" else {}))
    command = "claude -p" if kind == "headless" else "claude"
    shell.press(f"{command}; echo status $?\r")
    assert fake.launch()["wrapped"] == (kind != "exec")
    eventually(lambda: kind == "headless" or "umask" in shell.text.replace("\n", ""))
    shell.until((fake.home / "counting").exists)
    shell.press("\x03")
    shell.expect(rf"(?s)received \[2\].*status 7\n{PROMPT}")


@pytest.mark.parametrize("env", [{}, WRAPPED])
def test_closed_streams_stay_closed(fake, env):
    fake.ctl("daemon", "stop")
    fake.stand_in("#!/bin/sh\n[ -e /dev/fd/0 ] || [ -e /dev/fd/1 ] || exit 9\n")
    assert fake.run("sh", "-c", "claude -p <&- >&-", env=env).returncode == 9


def test_user_is_filled_in_where_a_scheduler_left_it_out(fake):
    assert (
        fake.report("claude", env={"USER": None})["env"]["USER"]
        == pwd.getpwuid(os.getuid()).pw_name
    )


def test_off_needs_no_daemon_and_no_config(fake):
    fake.config.write_text("broken [")
    seen = fake.report("claude", "x", env={"TURNOUT_OFF": "1", "TURNOUT_ACCOUNT": "work"})
    assert seen["args"] == ["x"] and "CLAUDE_CONFIG_DIR" not in seen["env"] and not fake.daemons()


def test_the_hot_path_imports_nothing_heavy(fake):
    fake.ctl("daemon", "start")
    traced = [sys.executable, "-IS", "-X", "importtime"]

    def imported(*argv):
        lines = fake.run(*traced, *argv).stderr.splitlines()
        return {line.split("|")[-1].strip() for line in lines}

    added = imported(fake.shims / "claude") - imported("-c", "pass")
    ours = {"shim", "shim.launch", "shim.ask", "shim.plan", "shim.client"}
    assert added == ours | {"_json", "_socket"}


def test_reports_import_nothing_heavy(fake):
    fake.ctl("daemon", "start")
    for call in [*PLAIN_CALLS, ("usage", "work"), ("run", "work", "claude")]:
        done = fake.run("ctl", *call, env={"PYTHONPROFILEIMPORTTIME": "1"})
        imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
        assert done.returncode == 0 and ("argparse" in imported) == (call not in PLAIN_CALLS), call
        assert not imported & {
            "msgspec",
            "trio",
            "psutil",
            "tomlkit",
            "platformdirs",
            "wcwidth",
            "json",
        }, call
