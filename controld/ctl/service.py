"""controld as a systemd user unit or a launchd agent."""

import os
import plistlib
import subprocess
import sys
from typing import NamedTuple

from controld.ctl import connection, output
from controld.spelling import quote
from controld.store import files
from controld.store.places import Places
from controld.text import tilde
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


class Service(NamedTuple):
    path: str
    content: bytes
    start: list[list[str]]
    stop: list[str]


def unit_word(word: str) -> str:
    """One argument of a systemd command line, quoted so that nothing in it is expanded."""
    for special, escaped in ("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("%", "%%"), ("$", "$$"):
        word = word.replace(special, escaped)
    return f'"{word}"'


def systemd_unit(command: list[str], home: str) -> Service:
    folder = os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    # Through env, since systemd refuses some characters in the path of the program itself.
    text = UNIT_TEXT.format(command=" ".join(["/usr/bin/env", *map(unit_word, command)]))
    systemctl = ["systemctl", "--user"]
    start = [
        [*systemctl, "daemon-reload"],
        [*systemctl, "enable", UNIT],
        [*systemctl, "restart", UNIT],
    ]
    return Service(
        f"{folder}/systemd/user/{UNIT}",
        os.fsencode(text),
        start,
        [*systemctl, "disable", "--now", UNIT],
    )


def launchd_agent(command: list[str], home: str) -> Service:
    path, domain = f"{home}/Library/LaunchAgents/{AGENT}.plist", f"gui/{os.getuid()}"
    agent = {
        "Label": AGENT,
        "ProgramArguments": command,
        "RunAtLoad": True,
        "AbandonProcessGroup": True,
        "KeepAlive": {"SuccessfulExit": False},
    }
    start = [["launchctl", "bootstrap", domain, path]]
    stop = ["launchctl", "bootout", f"{domain}/{AGENT}"]
    return Service(path, plistlib.dumps(agent), start, stop)


def definition(places: Places, platform: str) -> Service:
    describe = launchd_agent if platform == "darwin" else systemd_unit
    return describe([*spawn.command(places), "--replace"], places["home"])


def succeeds(command: list[str]) -> bool:
    try:
        return subprocess.run(command, capture_output=True, timeout=30, check=False).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False


def install() -> None:
    service = definition(connection.places(), sys.platform)
    if os.path.exists(service.path):
        succeeds(service.stop)
    files.write(service.path, service.content, 0o644)
    output.line(f"Wrote {tilde(service.path)}")
    if all(map(succeeds, service.start)):
        output.line("The service is running.")
    else:
        by_hand = " && ".join(" ".join(map(quote, command)) for command in service.start)
        output.line(f"It could not be started from here. In a login session, run: {by_hand}")


def uninstall() -> None:
    service = definition(connection.places(), sys.platform)
    if not os.path.exists(service.path):
        output.line("No service is installed.")
        return
    succeeds(service.stop)
    os.unlink(service.path)
    output.line(f"Removed {tilde(service.path)}")
