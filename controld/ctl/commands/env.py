"""Print the lines that put the shims first on PATH.

bash, zsh  eval "$(ctl env)"
fish       ctl env | source"""

import argparse
import os
import sys

import psutil

from controld.ctl import connection, shells
from controld.store import places as store


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--shell",
        type=str.lower,
        choices=["sh", *shells.SHELLS],
        help="the default is the shell that calls",
    )


def calling_shell() -> str:
    try:
        name = psutil.Process(os.getppid()).name().lstrip("-")
    except psutil.Error:
        name = ""
    return name if name in ("sh", "dash", *shells.SHELLS) else shells.own_shell()


def run(args: argparse.Namespace) -> None:
    lines = shells.path_lines(args.shell or calling_shell(), store.shims(connection.places()))
    sys.stdout.buffer.write(os.fsencode(lines))
