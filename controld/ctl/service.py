"""controld as a systemd user unit or a launchd agent."""

import os
import plistlib
import subprocess
import sys

from controld.ctl import link, show
from controld.store import files
from controld.store.places import Places
from controld.words import quote, tilde
from shim import spawn

UNIT, AGENT = "turnout.service", "turnout.controld"
# KillMode=process: a probe that is refreshing a login must be left to finish.
UNIT_TEXT = """\
[Unit]
Description=turnout's daemon

[Service]
ExecStart={command}
Restart=on-failure
KillMode=process

[Install]
WantedBy=default.target
"""


def unit_word(word: str) -> str:
    for special, escaped in ("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("%", "%%"), ("$", "$$"):
        word = word.replace(special, escaped)
    return f'"{word}"'


def definition(places: Places, platform: str) -> tuple[str, bytes, list[list[str]], list[list[str]]]:
    """The file, its content, and the commands that start and stop the service."""
    command = [*spawn.command(places), "--replace"]
    if platform == "darwin":
        path, domain = f"{places['home']}/Library/LaunchAgents/{AGENT}.plist", f"gui/{os.getuid()}"
        agent = {"Label": AGENT, "ProgramArguments": command, "RunAtLoad": True, "AbandonProcessGroup": True}
        content = plistlib.dumps(agent | {"KeepAlive": {"SuccessfulExit": False}})
        return (
            path,
            content,
            [["launchctl", "bootstrap", domain, path]],
            [["launchctl", "bootout", f"{domain}/{AGENT}"]],
        )
    folder = os.environ.get("XDG_CONFIG_HOME") or f"{places['home']}/.config"
    # Through env, since systemd refuses some characters in the path of the program itself.
    content = os.fsencode(UNIT_TEXT.format(command=" ".join(["/usr/bin/env", *map(unit_word, command)])))
    systemctl = ["systemctl", "--user"]
    starting = [[*systemctl, "daemon-reload"], [*systemctl, "enable", UNIT], [*systemctl, "restart", UNIT]]
    return f"{folder}/systemd/user/{UNIT}", content, starting, [[*systemctl, "disable", "--now", UNIT]]


def succeed(commands: list[list[str]]) -> bool:
    try:
        return all(
            subprocess.run(command, capture_output=True, timeout=30, check=False).returncode == 0
            for command in commands
        )
    except (OSError, subprocess.TimeoutExpired):
        return False


def install() -> None:
    path, content, starting, stopping = definition(link.places(), sys.platform)
    if os.path.exists(path):
        succeed(stopping)
    files.write(path, content, 0o644)
    show.line(f"Wrote {tilde(path)}")
    by_hand = " && ".join(" ".join(map(quote, command)) for command in starting)
    show.line(
        "The service is running."
        if succeed(starting)
        else f"It could not be started from here. In a login session, run: {by_hand}"
    )


def uninstall() -> None:
    path, _, _, stopping = definition(link.places(), sys.platform)
    if not os.path.exists(path):
        show.line("No service is installed.")
        return
    succeed(stopping)
    os.unlink(path)
    show.line(f"Removed {tilde(path)}")
