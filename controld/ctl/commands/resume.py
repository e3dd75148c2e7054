"""Open a session in its directory, on the account that has it.

The default is this directory's newest session."""

import argparse

from controld.ctl import connection, options


def configure(parser: argparse.ArgumentParser) -> None:
    options.with_session(parser, nargs="?", default="last")


def run(args: argparse.Namespace) -> None:
    session = connection.ask("session", session=args.session)
    connection.launch(session["provider"], session["args"], cwd=session["cwd"])
