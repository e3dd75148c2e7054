"""Reading what the CLIs write, whose shape may change with any release: what is not as expected is None."""

import json
import os
import re
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import msgspec

from controld.system import Stamp, stamp

T = TypeVar("T")
GLANCE = 1 << 14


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


def prose(content: object) -> str:
    """The text of a message, whether it is a string or a list of blocks."""
    return (
        content if isinstance(content, str) else "\n".join(filter(None, (text(b, "text") for b in sequence(content))))
    )


def title(words: str) -> str:
    return " ".join(words[:400].split())[:120]


def window_name(minutes: float | None) -> str:
    """Windows are named by their length, since a provider's own names mean different lengths on different plans."""
    whole = int(minutes or 0)
    if not whole:
        return "limit"
    return f"{whole // 1440}d" if whole % 1440 == 0 else f"{whole // 60}h" if whole % 60 == 0 else f"{whole}m"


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


class Cached(Generic[T]):
    """Reads a file again only when it has changed. One caught half-written keeps what it last said."""

    def __init__(self, parse: Callable[[bytes], T]) -> None:
        self.parse = parse
        self.known: dict[str, tuple[Stamp, T | None]] = {}

    def __call__(self, path: str) -> T | None:
        if (now := stamp(path)) is None:
            return None
        then, value = self.known.get(path, (None, None))
        if now != then:
            try:
                with open(path, "rb", 0) as file:
                    value = self.parse(file.read())
            except (OSError, ValueError, RecursionError, msgspec.DecodeError):
                pass
            self.known[path] = now, value
        return value


def server_words(server: object, env_flag: str) -> list[str]:
    """The end of an `mcp add` command for a local server. What may be a secret is left for the user to fill in."""
    words = [word for name in mapping(server, "env") for word in (env_flag, f"{name}=...")]
    words += ["--", text(server, "command") or "..."]
    secret = re.compile(r"key|token|secret|password|auth|://[^/]*@", re.IGNORECASE)
    previous = ""
    for word in map(str, sequence(server, "args")):
        if word.startswith("-") and secret.search(word):
            words.append(word.partition("=")[0] + "=..." * ("=" in word))
        else:
            words.append(
                "..."
                if secret.search(word) or (previous.startswith("-") and "=" not in previous and secret.search(previous))
                else word
            )
        previous = word
    return words
