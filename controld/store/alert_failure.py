"""The alert command's latest failure. It is kept in a file, to outlast the daemon."""

import contextlib

from msgspec import Struct

from controld import protocol
from controld.store import files


class AlertFailure(Struct, frozen=True):
    at: float
    command: tuple[str, ...]
    cause: str


def path(state: str) -> str:
    return f"{state}/alert-failure.json"


def keep(state: str, failure: AlertFailure | None) -> None:
    """None, for an alert that went out, clears the record."""
    if failure:
        files.write(path(state), protocol.dumps(failure).encode(), durable=False)
    else:
        files.remove(path(state))


def latest(state: str, command: tuple[str, ...]) -> AlertFailure | None:
    """The failure of a command that has since been replaced does not count."""
    with contextlib.suppress(ValueError):
        failure = protocol.loads(files.read(path(state)) or b"", AlertFailure)
        return failure if failure.command == command else None
    return None
