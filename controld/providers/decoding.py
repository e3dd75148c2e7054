"""Reading what the CLIs write, whose shape may change with any release: what is not as expected is None."""

import json
from typing import Any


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
    if isinstance(found, bool) or not isinstance(found, int | float) or not 0 <= found < 1e14:
        return None
    return found


def moment(value: object, *keys: str) -> float | None:
    found = number(value, *keys)
    return found if found and found < 1e11 else None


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
    return " ".join(words[:400].split())[:120]


def window_name(minutes: float, scope: str | None) -> str:
    """Windows are named by their length, since a provider's own names mean different lengths on different plans."""
    whole = int(minutes)
    size, unit = next(unit for unit in ((1440, "d"), (60, "h"), (1, "m")) if whole % unit[0] == 0)
    return scoped(f"{whole // size}{unit}" if whole else "limit", scope)


def scoped(name: str, scope: str | None) -> str:
    return f"{name} {scope}" if scope else name
