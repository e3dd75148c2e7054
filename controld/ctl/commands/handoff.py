"""Start a fresh session that is given an old one's recent text, in a private file.

Use it when a session's context window is full."""

import argparse

from controld.ctl import connection, options


def configure(parser: argparse.ArgumentParser) -> None:
    options.with_session(parser)
    options.with_account(
        parser,
        nargs="?",
        help="the account of the fresh session (default: that of the old one), "
        "or a provider, for its account in that directory",
    )


def run(args: argparse.Namespace) -> None:
    fresh = connection.ask("session", session=args.session, handoff=True, account=args.name)
    connection.launch(fresh["provider"], fresh["args"], fresh["account"], fresh["cwd"])
