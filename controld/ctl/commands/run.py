"""Run any command with an account, or a pool, named. Every claude and codex that it starts runs there."""

import argparse
import os
import shutil
import sys

from controld.ctl import changes, link, show
from controld.providers import PROVIDERS
from controld.rules.names import DEFAULT
from controld.store import places as store
from controld.words import fold
from shim import NOT_FOUND, launch, say


def configure(parser: argparse.ArgumentParser) -> None:
    show.with_account(parser)
    parser.add_argument("command", metavar="COMMAND", nargs=argparse.REMAINDER, help="with its arguments")


def run(args: argparse.Namespace) -> None:
    command = args.command[args.command[:1] == ["--"] :]
    if not command:
        args.parser.error("COMMAND is missing")
    launch.undo_locale_coercion()
    registry, shims = changes.registry(), store.shims(link.places())
    if pool := registry.config.pools.get(fold(args.name)):
        name, accounts = (
            pool.name,
            [members[0] for provider in PROVIDERS if (members := registry.members(pool, provider))],
        )
    else:
        accounts = registry.resolve(args.name)
        # `default` may be another name for each provider, and stays the word that it is.
        name = DEFAULT if len({fold(account.name) for account in accounts}) > 1 else accounts[0].name
        name = f"{accounts[0].provider}:{name}" if ":" in args.name else name
    os.environ["TURNOUT_ACCOUNT"] = name
    if command[0] in PROVIDERS:
        link.launch(command[0], command[1:])
    # The variables too, for a program that brings its own copy of a CLI and so goes past the shims.
    for account in accounts:
        os.environ.pop(variable := PROVIDERS[account.provider].variable, None)
        os.environ.update({variable: account.value} if account.value else {})
    if (path := os.environ.get("PATH", os.defpath)).split(":")[0] != shims and os.path.isdir(shims):
        os.environ["PATH"] = path = f"{shims}:{path}"
    program = command[0] if "/" in command[0] else shutil.which(command[0], path=path)
    if not program:
        say(f"{command[0]} is not on PATH. Check its spelling.")
        sys.exit(NOT_FOUND)
    launch.execute({"program": program, "argv": command[:1], "env": {}}, [os.fsencode(word) for word in command[1:]])
