"""The options with which `ctl history`, `ctl events` and `ctl alerts` choose events."""

import argparse
import os
from typing import get_args

from controld.ctl import options
from controld.model import EventKind
from controld.text import duration
from shim import Refusal


def age(text: str) -> float:
    try:
        return duration(text, "AGE")
    except Refusal as refusal:
        raise argparse.ArgumentTypeError(str(refusal).rstrip(".")) from None


def kinds(text: str) -> list[str]:
    """From a list with commas, such as "limit,reset"."""
    known = get_args(EventKind)
    listed = [word.strip().lower() for word in text.split(",")]
    for word in listed:
        if word not in known:
            raise argparse.ArgumentTypeError(f'no kind "{word}". Use: {", ".join(known)}')
    return listed


def directory(text: str) -> str:
    return os.path.realpath(os.path.expanduser(text))


def configure(parser: argparse.ArgumentParser, since_help: str) -> None:
    parser.add_argument("--since", type=age, metavar="AGE", help=since_help)
    options.with_account(parser, "--account", help="only events from or to this account")
    parser.add_argument(
        "--dir", type=directory, metavar="DIR", help="only launches in this directory or below it"
    )
    parser.add_argument(
        "--kind",
        type=kinds,
        action="extend",
        metavar="KINDS",
        help="only these kinds, such as limit,reset",
    )
    parser.add_argument("--label", help="only launches with this TURNOUT_LABEL")
    parser.add_argument("--all", action="store_true", help="also subcommands, such as mcp list")
