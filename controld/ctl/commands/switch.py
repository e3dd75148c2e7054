"""Continue a running terminal session on another account, in the same terminal.

It acts on the launch that it is run from, or else on the only one that is running.
Without NAME it accepts the launch's offer, or lists the accounts to choose from."""

import argparse

from controld.ctl import connection, options, output
from controld.ctl.output import screen
from shim import FAILED, say


def configure(parser: argparse.ArgumentParser) -> None:
    options.with_account(parser, nargs="?")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--launch", metavar="ID", help="this launch, as ctl ps names it")
    which.add_argument("--all", action="store_true", help="every terminal session")
    parser.add_argument(
        "--when-idle", action="store_true", help="if it is busy, switch when its turn is over"
    )
    parser.add_argument(
        "--cancel", action="store_true", help="cancel a switch that waits for the turn to end"
    )
    parser.add_argument(
        "--force",
        action="store_true",
        help="even if that kills a background shell, keeps the login or loses the model",
    )
    options.with_json(parser)


def run(args: argparse.Namespace) -> int:
    reply = connection.ask(
        "switch",
        account=args.name,
        launch=args.launch,
        all=args.all,
        when_idle=args.when_idle,
        cancel=args.cancel,
        force=args.force,
    )
    done: list[str] = []
    refused: list[str] = []
    for row in reply["switches"]:
        message = f"{row['launch']}: {row['message']}" if args.all else row["message"]
        if row["state"] == "refused":
            refused.append(message)
        else:
            done.append(message)
    output.report(args, reply, "\n".join(map(screen.paint, done)))
    for message in refused:
        say(message)
    return FAILED if refused else 0
