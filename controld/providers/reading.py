"""Reading what the CLIs write, whose shape may change with any release: what is not as expected is None."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import msgspec

from controld.system import Stamp, stamp
from controld.words import tilde
from shim import Refusal

T = TypeVar("T")
MOST_CACHED = 4096
CREDENTIALS: set[str] = set()  # File names. Each provider adds its own.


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


def names_in(directory: str) -> list[str]:
    try:
        return os.listdir(directory)
    except OSError:
        return []


def opening(path: str, most: int = 1 << 20) -> Iterator[bytes]:
    """The lines at the start of a file."""
    with open(path, "rb", 4096) as file:
        while most > 0 and (line := file.readline(most)):
            most -= len(line)
            yield line


def leads_to_credential(path: str) -> bool:
    return not CREDENTIALS.isdisjoint(map(os.path.basename, (path, os.path.realpath(path))))


def content(path: str) -> bytes:
    """A link or an argument can make any path lead to a credential, so settings are read only through this."""
    if leads_to_credential(path):
        raise Refusal(f"{tilde(path)} leads to a credential, so it is not read. Put the settings themselves there.")
    with open(path, "rb", 0) as file:
        return file.read()


class Cached(Generic[T]):
    """Reads a file again only when it has changed. One caught half-written keeps what it last said."""

    def __init__(self, parse: Callable[[bytes], T]) -> None:
        self.parse = parse
        self.known: dict[str, tuple[Stamp, T | None]] = {}

    def __call__(self, path: str) -> T | None:
        if (now := stamp(path)) is None:
            return None
        then, value = self.known.get(path, (None, None))
        if now != then and os.path.isfile(path):  # Opening a pipe would hang, or take what is meant for the CLI.
            if len(self.known) > MOST_CACHED:
                self.known.clear()
            with contextlib.suppress(OSError, ValueError, RecursionError, msgspec.DecodeError, Refusal):
                value = self.parse(content(path))
            self.known[path] = now, value
        return value
