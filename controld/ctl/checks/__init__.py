"""What `ctl doctor` looks at."""

from typing import Literal

from msgspec import Struct


class Check(Struct, frozen=True):
    status: Literal["ok", "warning", "fault"]
    name: str
    detail: str
    remedy: str | None = None
