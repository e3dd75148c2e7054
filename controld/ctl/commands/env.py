"""Print the lines that put the shims first on PATH, and load the shell hook.

bash, zsh  eval "$(ctl env)"
fish       ctl env | source"""

import argparse
import os
import sys

import psutil

from controld.ctl import connection, scripts, shell_hook, shells
from controld.providers import PROVIDERS
from controld.store import places as store


def configure(parser: argparse.ArgumentParser) -> None:
    target = parser.add_mutually_exclusive_group()
    target.add_argument(
        "--shell",
        type=str.lower,
        choices=["sh", *shells.SHELLS],
        help="the default is the shell that calls",
    )
    target.add_argument("--cron", action="store_true", help="the line for the top of a crontab")
    target.add_argument("--editor", action="store_true", help="the line for VS Code's settings")


def calling_shell() -> str:
    try:
        name = psutil.Process(os.getppid()).name().lstrip("-")
    except psutil.Error:
        name = ""
    return name if name in ("sh", "dash", *shells.SHELLS) else shells.own_shell()


def run(args: argparse.Namespace) -> None:
    places = connection.places()
    if args.cron:
        lines = shells.crontab_line(store.shims(places)) + "\n"
    elif args.editor:
        providers = [provider for provider in PROVIDERS.values() if provider.editor_setting]
        lines = "".join(scripts.editor_line(places, provider) + "\n" for provider in providers)
    else:
        lines = shell_hook.startup_lines(places, args.shell or calling_shell())
    sys.stdout.buffer.write(os.fsencode(lines))
