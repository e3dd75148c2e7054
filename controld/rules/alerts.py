"""Which events reach the user's alert command, and how it is called."""

import itertools
import re
from collections.abc import Sequence
from typing import get_args

from controld.model import Alerts, Event, EventKind
from shim import NO_ROOM, printable

KINDS: tuple[str, ...] = get_args(EventKind)
DEFAULT_KINDS = (
    "threshold",
    "limit",
    "model_limit",
    "reset",
    "switch",
    "rollback",
    "wait",
    "no_room",
    "signed_out",
    "mismatch",
)
PLACEHOLDER = "{message}"
# Programs that run one of their arguments as code, and the flag that comes before that argument.
INTERPRETERS = re.compile(r"(ba|da|z|k|fi)?sh|python[0-9.]*|osascript|node|perl|ruby")
SCRIPT_FLAG = re.compile(r"-[a-z]*[ce]")
PASS_ALL_TO_A_SHELL = ("ssh", "run-shell")


def chosen_kinds(alerts: Alerts) -> tuple[str, ...]:
    return DEFAULT_KINDS if alerts.on is None else alerts.on


def kinds_of(event: Event) -> set[str]:
    """A job that turnout skips or ends for want of room is a case of "no_room" too."""
    gave_up = event.kind == "skip" or (event.kind == "end" and event.status == NO_ROOM)
    return {event.kind, "no_room"} if gave_up else {event.kind}


def is_wanted(alerts: Alerts, event: Event) -> bool:
    if event.repeat or event.subcommand:
        return False
    return not kinds_of(event).isdisjoint(chosen_kinds(alerts))


def message(event: Event) -> str:
    """One line for a person, such as "claude work: spent until 18:00"."""
    subject = " ".join(filter(None, [event.provider, event.account])) or "turnout"
    text = event.reason or event.kind
    match event.kind:
        case "switch" | "move" | "fallback":
            text = f"switched to {event.to} ({text})"
        case "rollback":
            text = f"a switch was rolled back ({text})"
        case "wait":
            text = f"a job is waiting ({text})"
        case "skip":
            text = f"a job did not start ({text})"
        case "end":
            text = f"a run ended ({text})"
    label = f" [{event.label}]" if event.label else ""
    return printable(f"{subject}: {text}{label}")


def code_in(program: str, arguments: Sequence[str]) -> list[str]:
    """Those of its arguments that a program may run as code."""
    name = program.rpartition("/")[2]
    if name in PASS_ALL_TO_A_SHELL:
        return list(arguments)
    if not INTERPRETERS.fullmatch(name):
        return []
    options = itertools.takewhile(lambda word: word.startswith("-"), arguments)
    up_to_the_script = arguments[: len(list(options)) + 1]
    flagged = [word for flag, word in itertools.pairwise(arguments) if SCRIPT_FLAG.fullmatch(flag)]
    return [*up_to_the_script, *flagged]


def objection(command: Sequence[str]) -> str | None:
    """A message can hold any text, so it must never become part of a script."""
    for position, program in enumerate(command):
        code = code_in(program, command[position + 1 :])
        if any(PLACEHOLDER in word for word in code):
            return (
                f"{program} would run {PLACEHOLDER} as code. Give it as an argument after the "
                f"""script, as in: sh -c 'echo "$1"' sh {PLACEHOLDER}"""
            )
        if code:  # The words that follow are this program's own.
            break
    return None


def command_line(command: Sequence[str], text: str) -> list[str]:
    program, *arguments = command
    return [program, *(word.replace(PLACEHOLDER, text) for word in arguments)]
