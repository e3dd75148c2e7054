"""What runs in front of the real CLI.

It uses the standard library alone, and only built-in modules on the way to exec.
"""

import posix

VERSION = "0.3.0"
PROTOCOL = 1

FAILED, NO_ROOM, REFUSED, NOT_EXECUTABLE, NOT_FOUND = 1, 75, 78, 126, 127


class Refusal(Exception):
    """Something that turnout will not or cannot do. The message names the cause and the remedy."""

    def __init__(self, message: str, status: int = REFUSED) -> None:
        super().__init__(message)
        self.status = status


def printable(text: str) -> str:
    """One line that a terminal shows and does not obey."""
    if text.isprintable():
        return text
    return "".join(map(_printable_character, text))


def _printable_character(character: str) -> str:
    is_joiner = character in "\u200c\u200d"  # Some scripts and emoji need these.
    if character.isprintable() or is_joiner:
        return character
    return " " if character.isspace() else "\ufffd"


def say(message: str) -> None:
    try:
        posix.write(2, f"turnout: {printable(message)}\n".encode())
    except OSError:
        pass
