"""Where text is going, and how it is painted there. Users' text is shown, never obeyed."""

from controld import colours
from controld.text import tilde
from shim import printable


class Screen:
    def __init__(self, columns: int, coloured: bool) -> None:
        self.columns, self.coloured = columns, coloured

    def paint(self, text: str, colour: int | None = None, bold: bool = False) -> str:
        return colours.ansi(printable(text), colour, bold) if self.coloured else printable(text)

    def dim(self, text: str) -> str:
        return self.paint(text, colours.GREY)

    def account(self, name: str | None, colour: int | None) -> str:
        return self.paint(name, colours.of_account(colour), True) if name else "-"


def place(path: str | None) -> str:
    return printable(tilde(path)) if path else "-"
