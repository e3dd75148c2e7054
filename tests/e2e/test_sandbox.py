"""`bin/sandbox`, as a newcomer and a script use it."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.rig.anthropic import Anthropic
from tests.rig.backend import Subscription
from tests.rig.cleanup import processes_of
from tests.rig.openai import OpenAI
from tests.rig.sandbox.steering import steer
from tests.rig.terminal import Terminal, eventually
from tests.rig.world import REPOSITORY

# What bin/sandbox runs after bin/setup, which must not replace the packages under a running test.
SANDBOX = [sys.executable, "-E", "-m", "tests.rig.sandbox"]


class Sandboxes:
    def __init__(self, folder):
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "TURNOUT_SANDBOXES": str(folder / "names"),
            "ANTHROPIC_API_KEY": "the-callers-key",
        }

    def __call__(self, *argv, status=0, input=""):
        done = subprocess.run(
            [*SANDBOX, *argv],
            env=self.env,
            cwd=REPOSITORY,
            input=input,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status and "Traceback" not in done.stderr, done
        return done.stderr if status else done.stdout

    def listed(self):
        rows = [line.split("\t") for line in self("list").splitlines()]
        return {name: (psutil.Process(int(pid)), Path(root)) for name, pid, root in rows}


@pytest.fixture
def sandbox(tmp_path):
    sandboxes = Sandboxes(tmp_path)
    yield sandboxes
    for name in sandboxes.listed():
        sandboxes("stop", name)


def is_gone(root):
    return not root.exists() and not processes_of(root)


def test_a_newcomer_follows_the_welcome_and_leaves_nothing_behind(sandbox):
    terminal = Terminal(SANDBOX, sandbox.env, REPOSITORY)
    try:
        terminal.expect(r"(?s)ctl bind work; claude -p hello.*sandbox ~/project>", 60)
        ((_, root),) = sandbox.listed().values()
        terminal.press("ctl bind work; claude -p hello; mock requests\r")
        terminal.expect(r"(?s)answered by work.*claude:work +200 +hello", 60)
        terminal.press("sh -c 'echo asleep $((1 + 1)); exec sleep 600'\r")
        terminal.expect("asleep 2")
        terminal.press("\x1a")
        terminal.expect("Stopped")
        terminal.child.setwinsize(30, 90)
        terminal.press("until stty size | grep '30 90'; do sleep 0.1; done; exec sh -c 'exit 3'\r")
        assert terminal.wait() == 3
        assert is_gone(root) and not sandbox.listed()
    finally:
        terminal.close()


def test_two_stay_up_apart_and_take_commands(sandbox):
    sandbox("start", "one")
    sandbox("start", "two", "--bare", "--accounts", "client")
    assert "up already" in sandbox("start", "one", status=1)
    assert sandbox("run", "one", "cat; echo $ANTHROPIC_API_KEY", input="in") == "in\n"
    assert sandbox("run", "one", "sh", "-c", "echo bad >&2; exit 7", status=7) == "bad\n"
    assert "No such file" in sandbox("run", "one", "absent", "x", status=127)
    assert sandbox("run", "two", "ls -d ~/.claude-* ~/.local/share/turnout | wc -l").strip() == "1"

    sandbox("run", "one", "ctl pool own work spare --mode auto && ctl bind work")
    sandbox("mock", "one", "limit", "codex:work", "--after-tool")
    job = "codex exec -s danger-full-access 'RUN:echo once >> log' && cat log"
    assert sandbox("run", "one", job) == "answered by spare\nonce\n"
    paid = json.loads(sandbox("mock", "one", "requests", "--json"))
    assert [(each["account"], each["status"]) for each in paid] == [
        ("work", 200),
        ("work", 429),
        ("spare", 200),
    ]
    assert sandbox("mock", "two", "requests") == "None yet.\n"

    _, root = sandbox.listed()["one"]
    sandbox("stop", "one")
    assert is_gone(root) and list(sandbox.listed()) == ["two"]
    assert "bin/sandbox start one" in sandbox("run", "one", "true", status=1)
    assert "is no name" in sandbox("start", "../one", status=2)


@pytest.mark.needs("tmux")
def test_a_terminal_is_driven_from_outside(sandbox):
    sandbox("start", "one")
    sandbox("type", "one", "TURNOUT_ACCOUNT=spare claude")
    sandbox("screen", "one", "--until", "❯")
    sandbox("type", "one", "hello")
    assert "answered by spare" in sandbox("screen", "one", "--until", "answered by")
    sandbox("keys", "one", "-t", "other", "ctl ps", "Enter")
    assert "answered" not in sandbox("screen", "one", "-t", "other", "--until", "spare")
    assert "answered by spare" in sandbox(
        "screen", "one", "--until", "absent", "--timeout", "0", status=1
    )


@pytest.mark.parametrize("victims", ["keeper", "server", "both"])
def test_a_killed_sandbox_is_cleaned_up(sandbox, victims):
    sandbox("start", "one", "--bare")
    sandbox("run", "one", "nohup sleep 600 >/dev/null 2>&1 &")
    keeper, root = sandbox.listed()["one"]
    (server,) = keeper.children()
    assert processes_of(root)
    doomed = {"keeper": [keeper], "server": [server], "both": [keeper, server]}[victims]
    for number in signal.SIGSTOP, signal.SIGKILL:
        for process in doomed:
            process.send_signal(number)
    if victims == "both":  # Then the next call of bin/sandbox has to do it.
        eventually(lambda: not sandbox.listed())
    eventually(lambda: is_gone(root))
    eventually(lambda: not sandbox.listed())


def test_it_has_a_network_of_its_own_where_the_system_allows(sandbox):
    isolated = [sys.executable, "-I", REPOSITORY / "tests/rig/isolate.py", shutil.which("true")]
    if subprocess.run(isolated, capture_output=True).stderr:
        pytest.skip("there are no namespaces here")
    sandbox("start", "one", "--bare")
    inside = sandbox("run", "one", "readlink", "/proc/self/ns/net").strip()
    assert inside.startswith("net:") and inside != os.readlink("/proc/self/ns/net")


@pytest.fixture
def mocks():
    made = {"claude": Anthropic(), "codex": OpenAI()}
    for mock in made.values():
        mock.accounts.update(main=Subscription(), work=Subscription(refreshes=2))
    return made


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("limit codex:work --reset-in 30", {"mode": "limit", "reset_in": 30}),
        ("limit work --weekly --after-tool", {"mode": "ok", "after_tool": "weekly"}),
        ("used work 95%", {"used": (95, 41)}),
        ("used work 5 99", {"used": (5, 99)}),
        ("set work mode=revoked extra=true", {"mode": "revoked", "extra": True}),
        ("set work models=a,b used=1,2", {"models": ("a", "b"), "used": (1, 2)}),
    ],
)
def test_steering_changes_one_account_until_a_reset(mocks, line, expected):
    work, main = mocks["codex"].accounts["work"], mocks["codex"].accounts["main"]
    assert steer(mocks, line.split())[0] == 0
    assert {field: getattr(work, field) for field in expected} == expected
    assert main == Subscription(since=main.since)
    steer(mocks, ["reset"])
    assert work == Subscription(since=work.since, refreshes=2)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("limit wrok", "Accounts: main, work"),
        ("used work 101", "0 to 100"),
        ("set work extra=true colour=red", "Fields: mode"),
        ("set work reset_in=soon", "Expected `int`"),
        ("set work used=5", "used"),
        ("set work mode=limt", "limt"),
        ("explode", "mock --help"),
    ],
)
def test_bad_steering_says_why_and_changes_nothing(mocks, line, reason):
    before = steer(mocks, [])
    status, text = steer(mocks, line.split())
    assert status == 2 and reason in text
    assert steer(mocks, []) == before


def test_turnout_is_the_same_command_as_ctl(fake):
    assert fake.run("turnout", "bind", "work").returncode == 0
    assert fake.given("claude") == "work"
    for argv in ["which"], ["which", "--json"], ["--version"], ["bind", "wrok"]:
        ours, usual = fake.run("turnout", *argv), fake.run("ctl", *argv)
        assert ours.stdout or ours.stderr
        assert (ours.returncode, ours.stdout) == (usual.returncode, usual.stdout)
        assert ours.stderr == usual.stderr
