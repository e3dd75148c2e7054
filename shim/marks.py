"""Telling a variable that the shell hook exported from one that the user did.

Beside each variable that it exports, the hook exports a mark that holds the same value. The pair
is inherited together. Once the user sets the variable to anything else, the two no longer agree.
"""

TYPE_CHECKING = False  # Importing typing would slow every `cd`.
if TYPE_CHECKING:
    from collections.abc import Mapping

# The config dir where a launch would be refused. A CLI that a program bundles never asks turnout,
# but it finds no login here. It is never used beside a key, since Claude would then run on that
# key without the user's settings, permission rules included.
BLOCKED = "/dev/null/refused by turnout, see ctl which"


def mark_of(name: str) -> str:
    return f"TURNOUT_SET_{name}"


def set_by_hook(env: "Mapping[str, str]", name: str) -> bool:
    return name in env and env[name] == env.get(mark_of(name))


def marked(name: str, value: str | None) -> dict[str, str | None]:
    """The changes that set a variable as turnout's, or with None unset it."""
    return {name: value, mark_of(name): value}
