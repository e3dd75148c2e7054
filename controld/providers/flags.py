"""Reading a CLI's command line by a table of its flags."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Literal

from msgspec import Struct

# For a successor: give it again, leave it out, leave it to the session, or never start one.
Carry = Literal["repeat", "drop", "session", "final"]
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


class Flag(Struct, frozen=True):
    name: str
    takes: str  # "", "=" for one value, "?" for one at most, "+" for one or more.
    carry: Carry


class Token(Struct, frozen=True):
    # A flag's long name. It is "" for a positional word, "?" for an unknown flag, and "--" for
    # that separator and each word after it.
    name: str
    values: tuple[str, ...]
    start: int
    end: int
    carry: Carry = "drop"

    @property
    def words(self) -> list[str]:
        if len(self.values) == 1 and self.values[0].startswith("-"):
            return [f"{self.name}={self.values[0]}"]
        return [self.name, *self.values]


def table(**groups: str) -> dict[str, Flag]:
    """From words such as `-m|--model=`, grouped by how they carry over."""
    flags: dict[str, Flag] = {}
    for carry, text in groups.items():
        for word in text.split():
            spellings = word.rstrip("=?+").split("|")
            flag = Flag(spellings[-1], word[len("|".join(spellings)) :], carry)  # type: ignore[arg-type]
            flags |= dict.fromkeys(spellings, flag)
    return flags


def is_flag(word: str) -> bool:
    return word.startswith("-") and word != "-"


def unbundle(word: str, flags: dict[str, Flag]) -> list[tuple[Flag | None, str | None]]:
    """The flags in one word, each with any attached value: `--model=x`, `-pc`, `-mx`."""
    if word.startswith("--"):
        name, equals, value = word.partition("=")
        return [(flags.get(name), value if equals else None)]
    found: list[tuple[Flag | None, str | None]] = []
    for position, letter in enumerate(word[1:64], 2):
        flag = flags.get(f"-{letter}")
        if not flag or flag.takes:
            return [*found, (flag, word[position:].removeprefix("=") or None)]
        found.append((flag, None))
    return found


def scan(args: Sequence[str], flags: dict[str, Flag], stop: Collection[str] = ()) -> list[Token]:
    """`stop`: subcommands whose own arguments are none of our business."""
    tokens: list[Token] = []
    index, first = 0, True
    while index < len(args):
        start, word = index, args[index]
        index += 1
        if word == "--":
            operands = [Token("--", (args[at],), at, at + 1) for at in range(index, len(args))]
            return [*tokens, Token("--", (), start, index), *operands]
        if not is_flag(word):
            tokens.append(Token("", (word,), start, index))
            if first and word in stop:
                break
            first = False
            continue
        for flag, attached in unbundle(word, flags):
            values = [] if attached is None else [attached]
            if flag and flag.takes and attached is None:
                while index < len(args) and (not values or flag.takes == "+"):
                    if is_flag(args[index]) and (values or flag.takes == "?"):
                        break
                    values.append(args[index])
                    index += 1
            if flag and (bool(values) == bool(flag.takes) or flag.takes == "?"):
                tokens.append(Token(flag.name, tuple(values), start, index, flag.carry))
            else:
                tokens.append(Token("?", (), start, index, "final"))
    return tokens


def options(tokens: Sequence[Token]) -> dict[str, str]:
    """The last value of each flag, or "" for one that has none."""
    return {token.name: token.values[-1] if token.values else "" for token in tokens}


def words(tokens: Iterable[Token]) -> list[str]:
    return [word for token in tokens for word in token.words]


def session_id(word: str | None) -> str | None:
    return word.lower() if word and UUID.fullmatch(word) else None
