"""Run any command with an account, or a pool, named.

Every claude and codex that it starts runs there."""

import argparse
import os
import shutil
import sys

from controld.ctl import connection, options
from controld.store import places as store
from shim import NOT_FOUND, launch, plan, say


def configure(parser: argparse.ArgumentParser) -> None:
    options.with_account(parser)
    parser.add_argument(
        "command", metavar="COMMAND", nargs=argparse.REMAINDER, help="with its arguments"
    )


def execute(command: list[str], variables: dict[str, str | None]) -> None:
    """Sets the CLIs' variables too, for a program that bundles a CLI and so skips the shims."""
    shims, path = store.shims(connection.places()), os.environ.get("PATH", os.defpath)
    if path.split(":")[0] != shims and os.path.isdir(shims):
        os.environ["PATH"] = path = f"{shims}:{path}"
    program = command[0] if "/" in command[0] else shutil.which(command[0], path=path)
    if not program:
        say(f"{command[0]} is not on PATH. Check its spelling.")
        sys.exit(NOT_FOUND)
    plan.execute(
        {"program": program, "argv": command[:1], "env": variables},
        list(map(os.fsencode, command[1:])),
    )


def run(args: argparse.Namespace) -> None:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        args.parser.error("COMMAND is missing")
    launch.undo_locale_coercion()
    named = connection.ask("resolve", account=args.name)
    os.environ["TURNOUT_ACCOUNT"] = named["account"]
    if command[0] in named["providers"]:
        connection.launch(command[0], command[1:])
    execute(command, named["env"])
