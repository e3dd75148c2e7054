"""Copy a session to another account, which owns it from then on.

The original is left as it is."""

import argparse

from controld.ctl import connection, options, output
from controld.ctl.output import screen


def configure(parser: argparse.ArgumentParser) -> None:
    options.with_session(parser)
    options.with_account(parser)
    diverged = parser.add_mutually_exclusive_group()
    diverged.add_argument(
        "--replace",
        action="store_true",
        help="if the two copies have diverged, set aside the one on NAME",
    )
    diverged.add_argument(
        "--keep",
        action="store_true",
        help="if the two copies have diverged, continue with the one on NAME",
    )
    parser.add_argument(
        "--while-running", action="store_true", help="copy a running session as it is now"
    )
    parser.add_argument("--resume", action="store_true", help="then open it there")
    options.with_json(parser)


def run(args: argparse.Namespace) -> None:
    moved = connection.ask(
        "move",
        session=args.session,
        account=args.name,
        replace=args.replace,
        keep=args.keep,
        while_running=args.while_running,
    )
    lines = [
        f"Session {moved['id']} is now on {moved['account']}.",
        *(f"Note: {note}" for note in moved["notes"]),
    ]
    output.report(args, moved, "\n".join(map(screen.paint, lines)))
    if args.resume:
        connection.launch(moved["provider"], moved["args"], cwd=moved["cwd"])
