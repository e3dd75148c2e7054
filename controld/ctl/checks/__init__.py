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
    """Splits a message into its first sentence, the cause, and the rest, the remedy."""
    return Check(status, name, *str(message).split(". ", 1))
