"""Show each account's limits, as the official CLIs report them."""

from controld.ctl import connection, options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace


def configure(parser: "ArgumentParser") -> None:
    options.with_account(parser, nargs="?")
    parser.add_argument(
        "--refresh", action="store_true", help="ask the CLIs now, and wait for their answers"
    )
    options.with_json(parser)


def run(args: "Namespace") -> None:
    connection.report(args, "usage", account=args.name, refresh=bool(args.refresh))
