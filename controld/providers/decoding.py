"""Reading the JSON that the CLIs write.

Its shape may change with any release, so a value that is not of the expected type reads as absent.
"""

import json
from typing import Any

LARGEST_NUMBER = 1e14  # Leaves room for a time in milliseconds.
LATEST_MOMENT = 1e11  # A larger number is not a time in seconds.
TITLE_LENGTH = 120


def parsed(line: bytes | str) -> dict[str, Any]:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def dig(value: object, *keys: str) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text(value: object, *keys: str) -> str | None:
    found = dig(value, *keys)
    return found if isinstance(found, str) and found else None


def number(value: object, *keys: str) -> float | None:
    found = dig(value, *keys)
    if isinstance(found, bool) or not isinstance(found, int | float):
        return None
    return found if 0 <= found < LARGEST_NUMBER else None


def moment(value: object, *keys: str) -> float | None:
    """A time in seconds since the epoch."""
    found = number(value, *keys)
    return found if found and found < LATEST_MOMENT else None


def flag(value: object, *keys: str) -> bool | None:
    found = dig(value, *keys)
    return found if isinstance(found, bool) else None


def mapping(value: object, *keys: str) -> dict[str, Any]:
    found = dig(value, *keys)
    return found if isinstance(found, dict) else {}


def sequence(value: object, *keys: str) -> list[Any]:
    found = dig(value, *keys)
    return found if isinstance(found, list) else []


def prose(message: object) -> str:
    """The text of a message, whether it is a string or a list of blocks."""
    if isinstance(message, str):
        return message
    return "\n".join(filter(None, (text(block, "text") for block in sequence(message))))


def title(words: str) -> str:
    """The start of a text, on one line."""
    start = words[:400]  # A pasted prompt can be megabytes long.
    return " ".join(start.split())[:TITLE_LENGTH]


def window_name(minutes: float, scope: str | None) -> str:
    """Names a window by its length, such as "5h".

    The providers' own names, such as "primary", mean different lengths on different plans.
    """
    whole = int(minutes)
    if not whole:
        length = "limit"
    elif whole % 1440 == 0:
        length = f"{whole // 1440}d"
    elif whole % 60 == 0:
        length = f"{whole // 60}h"
    else:
        length = f"{whole}m"
    return scoped(length, scope)


def scoped(name: str, scope: str | None) -> str:
    return f"{name} {scope}" if scope else name
