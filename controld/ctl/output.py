"""What commands print and ask."""

import os

from controld.views.screen import Screen
from shim import PROTOCOL, client, printable

TYPE_CHECKING = False  # Importing typing would slow every report.
if TYPE_CHECKING:
    from argparse import Namespace

    from shim.client import Message


def columns() -> int:
    try:
        return os.get_terminal_size(1).columns or 80
    except OSError:
        given = os.environ.get("COLUMNS", "")
    plausible = given.isdecimal() and len(given) < 6 and int(given) > 0
    return int(given) if plausible else 80


def wants_colour() -> bool:
    return os.isatty(1) and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


screen = Screen(columns(), wants_colour())


def line(text: str) -> None:
    print(printable(text))


def data(reply: "Message") -> None:
    print(client.encode({"version": PROTOCOL} | reply, spaced=True).decode(), end="")


def report(args: "Namespace", reply: "Message", text: str) -> None:
    if args.json:
        data(reply)
    elif text:
        print(text)


def interactive() -> bool:
    return os.isatty(0) and os.isatty(1)


def confirm(question: str, default: bool) -> bool:
    """With no terminal nothing is asked, and the answer is no."""
    choices = "Y/n" if default else "y/N"
    while interactive():
        try:
            answer = input(f"{printable(question)} [{choices}] ").strip().lower()
        except EOFError:
            print()
            break
        if not answer:
            return default
        if answer in ("y", "yes", "n", "no"):
            return answer.startswith("y")
    return False
