"""A throwaway home with the pinned CLIs, the mocks, and an environment built from nothing."""

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from .anthropic import Anthropic
from .cleanup import processes_of, remove_world
from .openai import OpenAI
from .proxy import Proxy
from .terminal import PATIENCE, Terminal, eventually, wait_for_keys

RIG = Path(__file__).parent
REPOSITORY = RIG.parent.parent
CLIS = Path(os.environ.get("TURNOUT_TEST_CLIS", RIG)) / "node_modules/.bin"
PROVIDERS = ("claude", "codex")
VARIABLE = {"claude": "CLAUDE_CONFIG_DIR", "codex": "CODEX_HOME"}
HEADLESS = {"claude": ["claude", "-p"], "codex": ["codex", "exec", "--skip-git-repo-check"]}
READY = {"claude": r"❯", "codex": r"mock-model"}
PROMPT = "shell>"


def new_root():
    """Not in /tmp, where Codex's sandbox makes a `.git` that would put every world in one repo."""
    return tempfile.mkdtemp(prefix="turnout-", dir="/var/tmp")


class World:
    def __init__(self, home="home", root=None):
        missing = [name for name in PROVIDERS if not (CLIS / name).exists()]
        assert not missing, f"{missing} not in {CLIS}. Run bin/setup."
        self.root = Path(root or new_root()).resolve()
        self.home, self.bin = self.root / home, self.root / "bin"
        self.project = self.home / "project"
        for directory in self.project, self.bin, self.root / "tmp":
            directory.mkdir(parents=True)
        for name in PROVIDERS:
            (self.bin / name).symlink_to(CLIS / name)
        for name in "ctl", "turnout", "controld":
            (self.bin / name).symlink_to(Path(sys.executable).parent / name)
        (self.bin / "node").symlink_to(shutil.which("node"))
        self.mock = {"claude": Anthropic(), "codex": OpenAI()}
        self.proxy = Proxy(self.root / "ca.pem", list(self.mock.values()))
        self.terminals = []
        self.opened = None  # The terminal in which a CLI was opened last.
        self.env = self.proxy.env | {
            "HOME": str(self.home),
            "PATH": f"{self.bin}:/usr/bin:/bin",
            "USER": "tester",
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "TMPDIR": str(self.root / "tmp"),
            "TMUX_TMPDIR": str(self.root / "tmp"),
            "XDG_RUNTIME_DIR": str(self.root / "tmp"),
            "BROWSER": "true",
            "DISABLE_AUTOUPDATER": "1",
            "CLAUDE_CODE_MAX_RETRIES": "1",
        }

    def dir(self, provider, name):
        return self.home / (f".{provider}" if name == "main" else f".{provider}-{name}")

    def sign_in(self, provider, name, login=None, **options):
        self.mock[provider].sign_in(
            self.dir(provider, name), login or name, **{"trusted": [self.project]} | options
        )

    def enable(self, *names, providers=PROVIDERS):
        """Installs the shims, with `main` and these accounts signed in and added."""
        for provider in providers:
            for name in "main", *names:
                self.sign_in(provider, name)
        self.ctl("enable", "--no-modify-path")
        status = self.json("daemon", "status")
        self.shims, self.config, self.socket = (
            Path(status[key]) for key in ("shims", "config", "socket")
        )
        self.state = self.socket.parent
        self.env["PATH"] = f"{self.shims}:{self.env['PATH']}"
        # Codex runs commands in a login shell, and Debian's resets PATH.
        (self.home / ".profile").write_text(f"PATH={shlex.quote(self.env['PATH'])}\n")
        with self.config.open("a") as config:
            for provider in providers:
                config.writelines(
                    f'[accounts.{provider}.{name}]\ndir = "{self.dir(provider, name)}"\n'
                    for name in names
                )
        return self

    def set_unswitchable(self):
        """Terminal sessions outside a pool are then executed directly."""
        self.config.write_text(f"switchable = false\n{self.config.read_text()}")

    def stand_in(self, script=None):
        """Replaces both CLIs with this script, or with one that reports how it was started."""
        for name in PROVIDERS:
            (self.bin / name).unlink()
            (self.bin / name).write_text(
                script or f"#!{sys.executable} -IS\n{(RIG / 'stand_in.py').read_text()}"
            )
            (self.bin / name).chmod(0o755)
        return self

    def environment(self, changes=None):
        return {
            key: str(value)
            for key, value in (self.env | (changes or {})).items()
            if value is not None
        }

    def start(self, *argv, env=None, cwd=None, **options):
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        text = {"encoding": "utf-8", "errors": "surrogateescape"}
        return subprocess.Popen(
            argv, env=self.environment(env), cwd=cwd or self.project, **streams | text | options
        )

    def run(self, *argv, input=None, timeout=90, **options):
        process = self.start(
            *argv, **options | ({} if input is None else {"stdin": subprocess.PIPE})
        )
        out, err = process.communicate(input, timeout)
        return subprocess.CompletedProcess(argv, process.returncode, out, err)

    def ctl(self, *argv, status=0, **options):
        done = self.run("ctl", *argv, **options)
        assert done.returncode == status and "Traceback" not in done.stderr, done
        return done.stderr if status else done.stdout

    def json(self, *argv, **options):
        return json.loads(self.ctl(*argv, "--json", **options))

    def launches(self):
        return self.json("ps")["launches"]

    def events(self, *kinds):
        return [
            event for event in self.json("history")["events"] if not kinds or event["kind"] in kinds
        ]

    def ask(self, provider, *argv, **options):
        """One headless turn."""
        return self.run(*HEADLESS[provider], *(argv or ["hello"]), **options)

    def answered_by(self, provider, *argv, **options):
        """The account that the mock saw on a headless turn that succeeded."""
        before = len(self.mock[provider].turns)
        done = self.ask(provider, *argv, **options)
        assert done.returncode == 0, done
        (account,) = {turn.account for turn in self.mock[provider].turns[before:]}
        return account

    def terminal(self, *argv, env=None, cwd=None, **options):
        self.terminals.append(Terminal(argv, self.environment(env), cwd or self.project, **options))
        return self.terminals[-1]

    def shell(self, env=None, **options):
        """An interactive bash, with job control, at its prompt."""
        terminal = self.terminal(
            "bash", "--norc", "--noprofile", env={"PS1": PROMPT + " "} | (env or {}), **options
        )
        terminal.expect(PROMPT)
        return terminal

    def processes(self):
        return processes_of(self.root)

    def daemons(self):
        found = []
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                if "controld.daemon" in process.cmdline() and "--once" not in process.cmdline():
                    found.append(process)
        return found

    def daemon(self):
        """The one daemon that runs, once any that is stepping down has ended."""

        def alone():
            daemons = self.daemons()
            return len(daemons) == 1 and daemons[0]

        return eventually(alone)

    def has_open(self, path):
        """Whether a daemon has this file open, as it does while it waits for a lock on it."""
        for daemon in self.daemons():
            with contextlib.suppress(psutil.Error):
                if str(path) in [file.path for file in daemon.open_files()]:
                    return True
        return False

    def close(self):
        remove_world(self.root)
        for terminal in self.terminals:
            terminal.close()
        self.proxy.close()

    def report(self, *argv, **options):
        """What the stand-in saw."""
        done = self.run(*argv, **options)
        assert done.returncode == 0, done
        return json.loads(done.stdout)

    def given(self, provider, *args, **options):
        """The account whose dir the stand-in was given."""
        value = self.report(provider, *args, **options)["env"].get(VARIABLE[provider])
        return value.rpartition(f"/.{provider}-")[2] if value else "main"

    def refusal(self, *argv, status=78, **options):
        """The one line with which a shim refuses."""
        done = self.run(*argv, **options)
        assert (done.returncode, done.stdout) == (status, ""), done
        assert done.stderr.startswith("turnout: ") and done.stderr.count("\n") == 1, done
        return done.stderr

    def open(self, provider, *args, terminal=None, **options):
        """A terminal UI, ready for its first prompt."""
        if terminal:
            terminal.press(shlex.join([provider, *args]) + "\r")
        else:
            terminal = self.terminal(provider, *args, **options)
        terminal.expect(READY[provider])
        wait_for_keys(terminal)
        self.opened = terminal
        return terminal

    def say(self, terminal, provider, prompt):
        """Types a prompt, and gives the turn that the mock saw."""
        turns = self.mock[provider].turns
        before = len(turns)
        terminal.enter(prompt)
        return terminal.until(
            lambda: next((turn for turn in turns[before:] if prompt in turn.prompt), None)
        )

    @contextlib.contextmanager
    def busy(self, terminal, provider, prompt):
        """Types a prompt whose turn goes on until the block ends."""
        with self.proxy.holding(prompt):
            self.say(terminal, provider, prompt)
            yield self.launch(lambda launch: launch["activity"] == "busy")

    def launch(self, condition=lambda launch: True, timeout=PATIENCE):
        """The one running launch, once it is confirmed and meets the condition."""

        def found():
            launches = self.launches()
            return (
                len(launches) == 1
                and launches[0]["confirmed"]
                and condition(launches[0])
                and launches[0]
            )

        return eventually(found, timeout, self.describe)

    def describe(self):
        return "\n".join(
            [self.ctl("ps"), self.ctl("history"), *(terminal.text for terminal in self.terminals)]
        )

    def read_limits(self):
        """With fresh figures the daemon probes nothing, so the test decides what it learns."""
        self.ctl("usage", "--refresh")
        eventually(lambda: len(self.processes()) == len(self.daemons()))
        for path in *self.home.glob(".claude.json"), *self.home.glob(".claude-*/.claude.json"):
            path.write_text(
                json.dumps(
                    {
                        k: v
                        for k, v in json.loads(path.read_text()).items()
                        if k != "cachedUsageUtilization"
                    }
                )
            )

    def transcripts(self, provider, name):
        pattern = "projects/*/*.jsonl" if provider == "claude" else "sessions/*/*/*/*.jsonl"
        return sorted(self.dir(provider, name).glob(pattern))
