"""Run any command with an account, or a pool, named.

Every claude and codex that it starts runs there, also one that an SDK bundles."""

import argparse
import os

from controld.ctl import connection, options, programs


def configure(parser: argparse.ArgumentParser) -> None:
    options.with_account(parser, help=options.ACCOUNT_OR_POOL)
    programs.with_command(parser)


def run(args: argparse.Namespace) -> None:
    command = programs.command_of(args)
    os.environ["TURNOUT_ACCOUNT"] = connection.ask("resolve", account=args.name)["account"]
    programs.execute(command)
