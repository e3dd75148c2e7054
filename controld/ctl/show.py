"""What commands print and ask. Users' text is shown, never obeyed."""

import argparse
import functools
import os

from controld import paint as paints
from controld.words import tilde
from shim import PROTOCOL, printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from shim.client import Message


@functools.cache
def coloured() -> bool:
    return not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb" and os.isatty(1)


def paint(text: str, colour: int | None = None, bold: bool = False) -> str:
    return paints.ansi(printable(text), colour, bold) if coloured() else printable(text)


def dim(text: str) -> str:
    return paint(text, paints.GREY)


def account(name: str | None, colour: int | None) -> str:
    return paint(name, paints.of_account(colour), True) if name else "-"


def place(path: str | None) -> str:
    return printable(tilde(path)) if path else "-"


def line(text: str) -> None:
    print(printable(text))


def columns() -> int:
    try:
        return os.get_terminal_size(1).columns or 80
    except OSError:
        given = os.environ.get("COLUMNS", "")
        return int(given) if given.isdecimal() else 80


def table(heading: "Sequence[str]", rows: "Sequence[Sequence[str]]") -> str:
    """Cells are painted or printable already. A column that is empty throughout is left out."""
    from terminaltables3 import AsciiTable

    used = [index for index in range(len(heading)) if any(row[index] for row in rows)]
    grid = AsciiTable([[row[index] for index in used] for row in [[dim(word) for word in heading], *rows]])
    grid.outer_border = grid.inner_heading_row_border = grid.inner_column_border = False
    grid.padding_left, grid.padding_right = 0, 2
    return "\n".join(text.rstrip() for text in grid.table.split("\n"))


def with_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def with_account(parser: argparse.ArgumentParser, name: str = "name", **options: object) -> None:
    about = {
        "metavar": "NAME",
        "help": "an account: its name or a beginning of it, PROVIDER:NAME, or default",
    } | options
    parser.add_argument(name, **about)  # type: ignore[arg-type]


def with_session(parser: argparse.ArgumentParser, **options: object) -> None:
    parser.add_argument("session", metavar="SESSION", help="an id, a beginning of one, or last", **options)  # type: ignore[arg-type]


def count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("must be a whole number from 1 up")
    return int(text)


def report(args: argparse.Namespace, reply: "Message", render: "Callable[[Message], str]") -> None:
    if args.json:
        import json

        print(json.dumps({"version": PROTOCOL} | reply))
    elif text := render(reply):
        print(text)


def interactive() -> bool:
    return os.isatty(0) and os.isatty(1)


def confirm(question: str, default: bool) -> bool:
    """With no terminal nothing is asked, and the answer is no."""
    while interactive():
        try:
            answer = input(f"{printable(question)} [{'Y/n' if default else 'y/N'}] ").strip().lower()
        except EOFError:
            print()
            break
        if answer in ("", "y", "yes", "n", "no"):
            return answer[0] == "y" if answer else default
    return False
