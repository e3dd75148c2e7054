"""Reading the CLIs' files and folders, without ever opening a credential."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

import msgspec

from controld.system import Stamp, stamp
from controld.text import tilde
from shim import Refusal

T = TypeVar("T")
MOST_CACHED = 4096
UNREADABLE = (OSError, ValueError, RecursionError, msgspec.DecodeError, Refusal)
CREDENTIALS: set[str] = set()  # File names. Each provider adds its own.


def names_in(directory: str) -> list[str]:
    try:
        return os.listdir(directory)
    except OSError:
        return []


def opening(path: str, most_lines: int = 500) -> Iterator[bytes]:
    """The first lines of a file, each of them whole: one with pasted images has many megabytes."""
    with open(path, "rb", 4096) as file:
        yield from itertools.islice(file, most_lines)


def leads_to_credential(path: str) -> bool:
    return not CREDENTIALS.isdisjoint(map(os.path.basename, (path, os.path.realpath(path))))


def content(path: str) -> bytes:
    """Reads a settings file. A link or an argument can make any path lead to a credential."""
    if leads_to_credential(path):
        raise Refusal(
            f"{tilde(path)} leads to a credential, so it is not read. "
            "Put the settings themselves there."
        )
    with open(path, "rb", 0) as file:
        return file.read()


def parse_strictly(path: str, parse: Callable[[bytes], T]) -> T | None:
    """None where there is no such file. One that does not parse is never taken for an empty one."""
    try:
        return parse(content(path))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        form = "TOML" if path.endswith(".toml") else "JSON"
        raise Refusal(
            f"{tilde(path)} is not valid {form} ({error}), so it is left as it is. Fix it first."
        ) from None


class Cached(Generic[T]):
    """Parses a file again only when it has changed.

    A file that is caught half-written keeps the value that it last had.
    """

    def __init__(self, parse: Callable[[bytes], T]) -> None:
        self.parse = parse
        self.known: dict[str, tuple[Stamp, T | None]] = {}

    def __call__(self, path: str) -> T | None:
        current = stamp(path)
        if current is None:
            return None
        previous, value = self.known.get(path, (None, None))
        # Opening a pipe would hang, or take what is meant for the CLI.
        if current != previous and os.path.isfile(path):
            if len(self.known) > MOST_CACHED:
                self.known.clear()
            with contextlib.suppress(*UNREADABLE):
                value = self.parse(content(path))
            self.known[path] = current, value
        return value
