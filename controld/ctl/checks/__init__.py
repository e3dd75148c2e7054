"""What `ctl doctor` looks at."""

from typing import Literal

from msgspec import Struct

from controld import colours
from controld.ctl.output import screen

Status = Literal["ok", "warning", "fault"]
MARKS = {
    "ok": ("ok", colours.GREEN),
    "warning": ("warning", colours.YELLOW),
    "fault": ("FAULT", colours.RED),
}


class Check(Struct, frozen=True):
    status: Status
    name: str
    detail: str
    remedy: str | None = None


def from_message(status: Status, name: str, message: object) -> Check:
    """Splits a message into its first sentence, the cause, and the rest, the remedy."""
    return Check(status, name, *str(message).split(". ", 1))


def render(check: Check) -> str:
    mark, colour = MARKS[check.status]
    text = screen.paint(f"{mark:8}", colour, True) + screen.paint(f"{check.name}: {check.detail}")
    return f"{text}\n{'':8}{screen.dim(check.remedy)}" if check.remedy else text
