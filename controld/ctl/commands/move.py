"""Copy a session to another account, whose session it is from then on. The original stays as it is."""

import argparse

from controld.ctl import link, show


def configure(parser: argparse.ArgumentParser) -> None:
    show.with_session(parser)
    show.with_account(parser)
    diverged = parser.add_mutually_exclusive_group()
    diverged.add_argument("--replace", action="store_true", help="if the copy there went its own way, set it aside")
    diverged.add_argument("--keep", action="store_true", help="if the copy there went its own way, go on with that")
    parser.add_argument("--while-running", action="store_true", help="copy a running session as it is now")
    parser.add_argument("--resume", action="store_true", help="then open it there")
    show.with_json(parser)


def run(args: argparse.Namespace) -> None:
    moved = link.ask(
        "move",
        session=args.session,
        account=args.name,
        replace=args.replace,
        keep=args.keep,
        while_running=args.while_running,
    )
    lines = [f"Session {moved['id']} is now on {moved['account']}.", *(f"Note: {note}" for note in moved["notes"])]
    show.report(args, moved, lambda _: "\n".join(map(show.paint, lines)))
    if args.resume:
        link.launch(moved["provider"], moved["args"], cwd=moved["cwd"])
