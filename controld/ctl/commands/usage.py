"""Show each account's limits, as the official CLIs report them."""

import argparse

from controld.ctl import gauges, link, show


def configure(parser: argparse.ArgumentParser) -> None:
    show.with_account(parser, nargs="?")
    parser.add_argument("--refresh", action="store_true", help="ask the CLIs now, and wait for their answers")
    show.with_json(parser)


def run(args: argparse.Namespace) -> None:
    reply = link.ask("usage", account=args.name, refresh=args.refresh)
    rows = reply["accounts"] if args.name else gauges.in_use(reply["accounts"])
    show.report(args, reply, lambda _: "\n".join(gauges.cards(rows, show.columns())))
