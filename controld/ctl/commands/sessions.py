"""List this directory's sessions, or all, across accounts and providers. Each stands once, newest first."""

from controld.ctl import connection, options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace

SHOWN = 50


def count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        from argparse import ArgumentTypeError

        raise ArgumentTypeError("must be a whole number from 1 up")
    return int(text)


def configure(parser: "ArgumentParser") -> None:
    parser.add_argument(
        "text", metavar="TEXT", nargs="?", help="words of the title, or a beginning of the id"
    )
    parser.add_argument("--all", action="store_true", help="of every directory")
    options.with_account(parser, "--account", help="only this account's")
    about = f"the newest N (default: {SHOWN}, and all with --json)"
    parser.add_argument("--limit", type=count, metavar="N", help=about)
    options.with_json(parser)


def run(args: "Namespace") -> None:
    limit = args.limit or (None if args.json else SHOWN)
    connection.report(
        args, "sessions", text=args.text, all=bool(args.all), account=args.account, limit=limit
    )
