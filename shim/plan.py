"""Carrying out the daemon's plan: writing the receipt, and becoming the CLI."""

import _signal
import posix

from shim import NOT_EXECUTABLE, NOT_FOUND, client, say
from shim.client import raw

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from shim.client import Message


def write_receipt(plan: "Message") -> None:
    """A full disk or a read-only home costs the receipt, never the launch."""
    path = raw(plan["receipt_path"])
    try:
        descriptor = posix.open(
            path + b".new", posix.O_WRONLY | posix.O_CREAT | posix.O_TRUNC, 0o600
        )
        try:
            posix.write(descriptor, client.encode(plan["receipt"]))
        finally:
            posix.close(descriptor)
        posix.rename(path + b".new", path)
    except OSError:
        pass


def execute(plan: "Message", args: list[bytes]) -> "NoReturn":
    for key, value in plan["env"].items():
        if value is None:
            posix.unsetenv(raw(key))
        else:
            posix.putenv(raw(key), raw(value))
    _signal.signal(_signal.SIGPIPE, _signal.SIG_DFL)
    _signal.signal(_signal.SIGXFSZ, _signal.SIG_DFL)
    program = raw(plan["program"])
    if plan.get("args") is not None:
        args = [raw(word) for word in plan["args"]]
    try:
        if plan.get("cwd"):
            posix.chdir(raw(plan["cwd"]))
        try:
            posix.execv(program, [*map(raw, plan["argv"]), *args])
        except OSError as error:
            from errno import ENOEXEC

            if error.errno != ENOEXEC:
                raise
            # A shell does the same with a script that has no #! line.
            posix.execv(b"/bin/sh", [b"sh", program, *args])
    except OSError as error:
        remedy = "Check it and its interpreter, or reinstall it."
        say(f"cannot run {plan['program']}: {error.strerror}. {remedy}")
        posix._exit(NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_EXECUTABLE)
