"""Starting another program on turnout's accounts, for `ctl run` and `ctl exec`."""

import argparse
import os
import shutil
import sys
from typing import NoReturn

import shim.plan
from controld.ctl import connection
from controld.store import places as store
from shim import NOT_FOUND, Refusal, launch, say


def with_command(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "command", metavar="COMMAND", nargs=argparse.REMAINDER, help="with its arguments"
    )


def command_of(args: argparse.Namespace) -> list[str]:
    command: list[str] = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        args.parser.error("COMMAND is missing")
    return command


def put_shims_first() -> None:
    shims, path = store.shims(connection.places()), os.environ.get("PATH", os.defpath)
    if path.split(":")[0] != shims and os.path.isdir(shims):
        os.environ["PATH"] = f"{shims}:{path}"


def execute(command: list[str]) -> NoReturn:
    """A refusal has a shim's status, so that a scheduler can tell it from the program's own."""
    name, *arguments = command
    launch.undo_locale_coercion()
    put_shims_first()
    program = name if "/" in name else shutil.which(name)
    try:
        plan = connection.ask("exec", program=name, found=bool(program))
    except Refusal as refusal:
        say(str(refusal))
        sys.exit(refusal.status)
    if plan["provider"]:
        connection.launch(plan["provider"], arguments)
    if not program:
        say(f"{name} is not on PATH. Check its spelling.")
        sys.exit(NOT_FOUND)
    for line in plan["say"]:
        say(line)
    shim.plan.execute(
        {"program": program, "argv": [name], "env": plan["env"]}, list(map(os.fsencode, arguments))
    )
