"""Show what happened and why: launches, fallbacks, limits, offers, switches, waits and outcomes, oldest first."""

from controld.ctl import connection, options
from controld.text import duration
from shim import Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace

SHOWN = 100


def age(text: str) -> float:
    try:
        return duration(text, "AGE")
    except Refusal as refusal:
        from argparse import ArgumentTypeError

        raise ArgumentTypeError(str(refusal).rstrip(".")) from None


def configure(parser: "ArgumentParser") -> None:
    about = f"such as 90m, 12h or 7d (default: the last {SHOWN}, and all with --json)"
    parser.add_argument("--since", type=age, metavar="AGE", help=about)
    options.with_json(parser)


def run(args: "Namespace") -> None:
    connection.report(
        args,
        "history",
        since=args.since,
        limit=SHOWN if args.since is None and not args.json else None,
    )
