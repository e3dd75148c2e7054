"""Show what happened and why: launches, fallbacks, limits, offers, switches, waits and outcomes, oldest first."""

import argparse
import time

from controld import paint
from controld.ctl import link, show
from controld.words import clock, duration, epoch
from shim import Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from shim.client import Message

SHOWN = 100
COLOURS = dict.fromkeys(["limit", "skip", "rollback", "refusal", "no_room", "fault", "mismatch"], paint.RED)
COLOURS |= dict.fromkeys(["fallback", "offer", "wait"], paint.YELLOW) | dict.fromkeys(
    ["switch", "move", "resume"], paint.GREEN
)


def age(text: str) -> float:
    try:
        return duration(text, "AGE")
    except Refusal as refusal:
        raise argparse.ArgumentTypeError(str(refusal).rstrip(".")) from None


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--since",
        type=age,
        metavar="AGE",
        help=f"such as 90m, 12h or 7d (default: the last {SHOWN}, and all with --json)",
    )
    show.with_json(parser)


def render(reply: "Message") -> str:
    now = time.time()
    rows = [
        [
            show.dim(clock(epoch(event["at"]) or now, now)),
            show.paint(event["launch"] or "-"),
            show.paint(event["kind"], COLOURS.get(event["kind"])),
            event["provider"] or "-",
            show.paint(" → ".join(filter(None, [event["account"], event["to"]])) or "-"),
            show.paint(event["reason"] or "")
            + (show.dim(f"  ({show.place(event['cwd'])})") if event["kind"] in ("launch", "skip") else ""),
        ]
        for event in reply["events"]
    ]
    return show.table(["WHEN", "LAUNCH", "EVENT", "CLI", "ACCOUNT", "WHY"], rows) if rows else "Nothing has happened."


def run(args: argparse.Namespace) -> None:
    show.report(
        args,
        link.ask("history", since=args.since, limit=SHOWN if args.since is None and not args.json else None),
        render,
    )
