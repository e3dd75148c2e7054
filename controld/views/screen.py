"""What is known of the terminal that text is drawn for."""

from controld import colours
from controld.text import tilde
from shim import printable

TYPE_CHECKING = False  # Importing typing would slow every report.
if TYPE_CHECKING:
    from datetime import tzinfo


class Screen:
    """Paints text. Control characters are replaced, so users' text cannot steer the terminal."""

    def __init__(self, columns: int, coloured: bool, zone: "tzinfo | None" = None) -> None:
        self.columns = columns
        self.coloured = coloured
        self.zone = zone  # The reader's time zone. None is that of this process.

    def paint(self, text: str, colour: int | None = None, bold: bool = False) -> str:
        return colours.ansi(printable(text), colour, bold) if self.coloured else printable(text)

    def dim(self, text: str) -> str:
        return self.paint(text, colours.GREY)

    def account(self, name: str | None, colour: int | None) -> str:
        return self.paint(name, colours.of_account(colour), bold=True) if name else "-"


def place(path: str | None) -> str:
    """A directory as people write it."""
    return printable(tilde(path)) if path else "-"
