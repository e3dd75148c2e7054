"""Show the tokens that each account was used for, and what the API would have charged for them.

Each request counts once, for the account that paid. Days are those of your time zone."""

import contextlib
import os
import sys
import time

import shim.ask
from controld import colours
from controld.ctl import connection, options, output
from controld.ledger import FIELDS, progress
from controld.text import duration
from shim import VERSION, Refusal, client, printable, say

TYPE_CHECKING = False  # Importing typing would slow every report.
if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace
    from collections.abc import Iterator

    from shim.client import Message

DEFAULT_FIELDS = ["account", "project"]
DEFAULT_DAYS = 30
FIGURES = (
    "requests",
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "active_minutes",
    "cost_usd",
)
FORMULA_STARTS = ("=", "+", "-", "@")


def wrong(message: str) -> Exception:
    from argparse import ArgumentTypeError

    return ArgumentTypeError(message)


def fields(text: str) -> list[str]:
    named = text.lower().replace(",", " ").split()
    if not named or not set(named) <= set(FIELDS):
        raise wrong(f'"{text}" is not a list of these fields: {", ".join(FIELDS)}')
    return list(dict.fromkeys(named))


def calendar_span(text: str) -> tuple[float, float]:
    """The start and the end of a day, or of a month such as 2026-12. Raises ValueError."""
    from datetime import datetime, timedelta

    text = text.strip()
    whole_month = len(text) == len("2026-12") and text[4] == "-"
    day = datetime.fromisoformat(f"{text}-01" if whole_month else text)
    if len(text) > len("2026-12-31") or not 1970 <= day.year < 3000:
        raise ValueError(text)
    end = (day + timedelta(31)).replace(day=1) if whole_month else day + timedelta(1)
    return day.timestamp(), end.timestamp()


def start(text: str) -> float:
    with contextlib.suppress(ValueError):
        return calendar_span(text)[0]
    with contextlib.suppress(Refusal):
        return time.time() - duration(text, "AGE")
    raise wrong(f'"{text}" is neither an age like 7d nor a date like 2026-12-31 or 2026-12')


def end(text: str) -> float:
    try:
        return calendar_span(text)[1]
    except ValueError:
        raise wrong(f'"{text}" is not a date like 2026-12-31 or 2026-12') from None


def configure(parser: "ArgumentParser") -> None:
    about = f"any of {', '.join(FIELDS)} (default: {','.join(DEFAULT_FIELDS)})"
    parser.add_argument("--by", type=fields, metavar="FIELD,...", help=about)
    about = f"such as 7d, 2026-12-01 or 2026-12 (default: {DEFAULT_DAYS} days before the end)"
    parser.add_argument("--since", type=start, metavar="AGE|DATE", help=about)
    parser.add_argument("--until", type=end, metavar="DATE", help="the last day or month to count")
    options.with_account(parser, "--account", help="count only what this account paid for")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print one JSON object")
    form.add_argument("--csv", action="store_true", help="print the rows for a spreadsheet")


def progress_line(fraction: float) -> str:
    width = max(min(output.screen.columns - 30, 40), 1)
    done = round(fraction * width)
    bar = "█" * done + "░" * (width - done)
    return f"Reading transcripts {output.screen.paint(bar, colours.ACCOUNTS[0])} {fraction:4.0%}"


@contextlib.contextmanager
def progress_bar() -> "Iterator[None]":
    """Driven by a timer, because this process may be reading, or waiting for one that is."""
    if not os.isatty(2) or os.environ.get("TERM") == "dumb":
        yield
        return
    import signal

    shown = False

    def show(*_: object) -> None:
        nonlocal shown
        fraction = progress.current(connection.places()["state"])
        if fraction is not None:
            shown = True
            os.write(2, f"\r{progress_line(fraction)}".encode())

    signal.signal(signal.SIGALRM, show)
    signal.setitimer(signal.ITIMER_REAL, 0.3, 0.1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        if shown:
            os.write(2, b"\r\x1b[K")


def from_daemon(question: "Message") -> "Message | None":
    """None where no daemon of this release is running."""
    request = client.request("tokens", client.caller() | question)
    try:
        reply = next(shim.ask.replies(connection.places(), request, start=False))
    except (OSError, ValueError):
        return None
    if reply.pop("release", None) != VERSION or reply.get("retired"):
        return None
    return client.checked(reply)


def worked_out_here(question: "Message") -> "Message":
    """Starting the daemon and its worker first would take half as long again."""
    from controld.accounts.registry import Registry
    from controld.ledger import worker

    reply = worker.answer(Registry(connection.places()), worker.Question(**question))
    start_daemon(question)
    return reply


def start_daemon(question: "Message") -> None:
    """It keeps the ledger current. The question, which nobody waits for, starts its worker."""
    from shim import spawn

    with contextlib.suppress(OSError):
        socket = spawn.start_and_connect(connection.places())
        socket.sendall(client.request("tokens", question | {"pulse": False}))
        socket.close()


def csv_cell(value: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text


def print_csv(reply: "Message") -> None:
    import csv

    from controld.views.tokens import NO_ACCOUNT

    columns = ["provider", *reply["by"], *FIGURES]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)
    for row in reply["rows"]:
        row["account"] = row.get("account") or NO_ACCOUNT.get(row.get("payer"))
        if row["cost_usd"] is not None:
            row["cost_usd"] = f"{row['cost_usd']:.6f}"
        writer.writerow([csv_cell(row[column]) for column in columns])
    for path in reply["unreadable"]:
        say(f"not counted: {path} could not be read.")


def run(args: "Namespace") -> None:
    since = args.since
    if since is None:
        since = min(args.until or time.time(), time.time()) - DEFAULT_DAYS * 86400
    if args.until is not None and args.until <= since:
        args.parser.error("--until is before --since")
    question = {
        "by": args.by or DEFAULT_FIELDS,
        "since": since,
        "until": args.until,
        "account": args.account,
    }
    if not args.json and not args.csv:
        question |= {"columns": output.screen.columns, "colour": output.screen.coloured}
    with progress_bar():
        reply = from_daemon(question) or worked_out_here(question)
    if args.csv:
        print_csv(reply)
    else:
        output.report(args, reply, reply.get("text", ""))
