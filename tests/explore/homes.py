"""The two homes of a walk: one with turnout and limits, and a reference with neither."""

import dataclasses
import json
import os
import socket
import time
from pathlib import Path

from tests.rig.world import CLIS, World

from .mocks import ScriptedAnthropic, ScriptedOpenAI

ACCOUNTS = ("main", "work", "spare", "extra")
OUTSIDER = "client"  # This account is signed in, but no rule and no step ever leads to it.
PATIENCE = 20
CLAUDE_SETTINGS = {
    "prefersReducedMotion": True,
    "spinnerTipsEnabled": False,
}


class Violation(Exception):
    """The home with turnout broke a promise."""

    def __init__(self, check, detail):
        super().__init__(f"{check}: {detail}")
        self.check = check


class Inconclusive(Exception):
    """The CLI did not do what the walk expects even without turnout, so the walk is at fault."""


@dataclasses.dataclass(frozen=True)
class Setup:
    provider: str
    home: str  # It is auto, offer or unpooled.
    headless: bool = False
    hooks: bool = True
    checkout: Path | None = None
    cache: Path | None = None  # Codex's shared server is copied here once, not once for each home.

    @property
    def pooled(self):
        return self.home != "unpooled"

    @property
    def mods(self):
        """Only a mod can tell turnout of a draft or a rewind."""
        return self.provider == "claude" and self.hooks and claude_has_mods()


def claude_has_mods():
    package = json.loads((CLIS.parent / "@anthropic-ai/claude-code/package.json").read_text())
    return [int(part) for part in package["version"].split(".")] >= [2, 1, 287]


def within(condition, seconds=PATIENCE):
    """The first true value of `condition()`, or None. Its clock slows as the load grows."""
    last = time.monotonic()
    while not (value := condition()):
        if seconds < 0:
            return None
        time.sleep(0.02)
        now = time.monotonic()
        seconds -= min(now - last, 0.1) / max(1, os.getloadavg()[0] / os.cpu_count()) ** 0.5
        last = now
    return value


class Home(World):
    def __init__(self, setup, names):
        super().__init__()
        self.setup, self.provider = setup, setup.provider
        self.mock = {"claude": ScriptedAnthropic(), "codex": ScriptedOpenAI()}
        self.proxy.backends = list(self.mock.values())
        self.service = self.mock[self.provider]
        self.names = names
        self.env["CLAUDE_CODE_ENABLE_TODO_TOOLS"] = "1"

    def configure(self):
        for name in self.names:
            directory = self.dir(self.provider, name)
            if self.provider == "claude":
                settings = CLAUDE_SETTINGS | {"disableAllHooks": not self.setup.hooks}
                (directory / "settings.json").write_text(json.dumps(settings))
                continue
            config = directory / "config.toml"
            config.write_text("tui.animations = false\n" + config.read_text())
            if self.setup.cache:
                (directory / "packages").symlink_to(self.setup.cache)

    def wait(self, what, condition):
        value = within(condition)
        if not value:
            raise self.stuck(f"waited in vain for {what}")
        return value

    def requests(self, number):
        """The requests in which this prompt waits for its answer."""
        return [
            seen
            for seen in self.service.log
            if seen.purpose not in ("other", "compaction") and number in seen.waiting
        ]

    def answer(self, number):
        return next((seen for seen in self.service.log if number in seen.answers), None)

    def effects(self):
        path = self.project / "effects"
        return path.read_text().split() if path.exists() else []

    def close(self):
        super().close()
        self.service.open_gates()


class Reference(Home):
    def __init__(self, setup):
        super().__init__(setup, ["main"])

    def prepare(self):
        self.sign_in(self.provider, "main")
        self.configure()

    def stuck(self, detail):
        return Inconclusive(f"without turnout, the walk {detail}")


class Subject(Home):
    def __init__(self, setup):
        super().__init__(setup, [*ACCOUNTS, OUTSIDER])

    def prepare(self):
        if self.setup.checkout:
            for name in "ctl", "controld":
                (self.bin / name).unlink()
                (self.bin / name).symlink_to(self.setup.checkout / ".venv/bin" / name)
        self.enable(*self.names[1:], providers=[self.provider])
        self.configure()
        if self.setup.pooled:
            members = [f"{self.provider}:{name}" for name in ACCOUNTS]
            self.ctl("pool", "team", *members, "--mode", self.setup.home)

    def stuck(self, detail):
        return Violation("stuck", f"the walk {detail}")

    def ps(self):
        """The rows of `ctl ps`, or None with no daemon. Unlike `ctl`, this does not start one."""
        with socket.socket(socket.AF_UNIX) as connection:
            try:
                connection.connect(str(self.socket))
                connection.sendall(b'{"op": "ps"}\n')
                line = connection.makefile().readline()
            except OSError:
                return None
        return json.loads(line).get("launches") if line.strip() else None

    def kill_daemon(self):
        for daemon in self.daemons():
            daemon.kill()
            self.wait("the daemon to end", lambda gone=daemon: gone not in self.daemons())
