"""List this directory's sessions, or all, across accounts and providers.

The newest comes first. A session that was copied between accounts is listed once."""

from controld.ctl import connection, options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace

DEFAULT_LIMIT = 50


def positive_number(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        from argparse import ArgumentTypeError

        raise ArgumentTypeError("must be a whole number from 1 up")
    return int(text)


def configure(parser: "ArgumentParser") -> None:
    parser.add_argument(
        "text", metavar="TEXT", nargs="?", help="words of the title, or a beginning of the id"
    )
    parser.add_argument("--all", action="store_true", help="list the sessions of every directory")
    options.with_account(parser, "--account", help="list only this account's sessions")
    about = f"the newest N (default: {DEFAULT_LIMIT}, and all with --json)"
    parser.add_argument("--limit", type=positive_number, metavar="N", help=about)
    options.with_json(parser)


def run(args: "Namespace") -> None:
    limit = args.limit or (None if args.json else DEFAULT_LIMIT)
    connection.report(
        args, "sessions", text=args.text, all=bool(args.all), account=args.account, limit=limit
    )
