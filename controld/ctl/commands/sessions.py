"""List this directory's sessions, or all, across accounts and providers. Each stands once, newest first."""

import argparse

from controld.ctl import link, show
from controld.words import span

TYPE_CHECKING = False
if TYPE_CHECKING:
    from shim.client import Message

SHOWN = 50


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT", nargs="?", help="words of the title, or a beginning of the id")
    parser.add_argument("--all", action="store_true", help="of every directory")
    show.with_account(parser, "--account", help="only this account's")
    parser.add_argument(
        "--limit", type=show.count, metavar="N", help=f"the newest N (default: {SHOWN}, and all with --json)"
    )
    show.with_json(parser)


def render(reply: "Message", everywhere: bool) -> str:
    rows = [
        [
            show.paint(row["short"]),
            row["provider"],
            show.account(row["account"], row["colour"]),
            span(row["age"]),
            show.place(row["cwd"]) * everywhere,
            show.paint((row["title"] or "")[:70]),
        ]
        for row in reply["sessions"]
    ]
    if not rows:
        return "No session." if everywhere else "No session in this directory. For the others, add --all."
    more = reply["total"] - len(rows)
    table = show.table(["ID", "CLI", "ACCOUNT", "AGE", "DIRECTORY", "TITLE"], rows)
    return table + (f"\n{more} older: search by TEXT, or raise --limit." if more else "")


def run(args: argparse.Namespace) -> None:
    limit = args.limit or (None if args.json else SHOWN)
    reply = link.ask("sessions", text=args.text, all=args.all, account=args.account, limit=limit)
    show.report(args, reply, lambda _: render(reply, args.all))
