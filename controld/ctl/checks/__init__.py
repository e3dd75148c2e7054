"""What `ctl doctor` looks at."""

from typing import Literal

from msgspec import Struct

Status = Literal["ok", "warning", "fault"]


class Check(Struct, frozen=True):
    status: Status
    name: str
    detail: str
    remedy: str | None = None


def from_message(status: Status, name: str, message: object) -> Check:
    """Of a message whose first sentence is the cause, and the rest its remedy."""
    return Check(status, name, *str(message).split(". ", 1))
