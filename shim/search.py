"""Finding the real CLI among everything on PATH that has its name."""

import os
import stat

from shim import NOT_EXECUTABLE, NOT_FOUND, Refusal

DEFAULT_PATH = "/usr/bin:/bin"  # What cron gives.
MARK = b"# A turnout shim."
ROUNDS = 6  # How often one launch may come back from a program before that counts as a loop.


def head(path: str) -> bytes:
    """The start of a file, or nothing if it cannot be read."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        return os.read(descriptor, 512)
    finally:
        os.close(descriptor)


def is_file(path: str) -> bool:
    try:
        return stat.S_ISREG(os.stat(path).st_mode)
    except (OSError, ValueError):
        return False


def find(
    name: str, paths: list[str], cwd: str | None = None, tried: list[str] | None = None
) -> str:
    """The first program of this name that is no turnout shim.

    `tried` are the programs that handed this launch back to us, as another tool's shim does. They
    are considered last.
    """
    tried, unusable, returned = tried or [], None, []
    for directory in dict.fromkeys(entry for path in paths for entry in path.split(":")):
        if not directory.startswith("/"):
            if cwd is None:
                continue
            directory = os.path.join(cwd, directory)
        candidate = f"{directory.rstrip('/')}/{name}"
        if not is_file(candidate) or MARK in head(candidate):
            continue
        if not os.access(candidate, os.X_OK):
            unusable = unusable or candidate
        elif candidate in tried:
            returned.append(candidate)
        else:
            return candidate
    if returned:
        # The last one tried may be the real CLI, starting itself from a hook or a tool.
        if tried.count(returned[-1]) < ROUNDS:
            return returned[-1]
        raise Refusal(
            f"{returned[-1]} only starts turnout's {name} again. Put the real {name} on PATH.",
            NOT_FOUND,
        )
    if unusable:
        raise Refusal(
            f"{unusable} is not executable. Run chmod +x on it, or reinstall {name}.",
            NOT_EXECUTABLE,
        )
    raise Refusal(
        f"{name} is not on PATH. Install it, or run `ctl enable` in a shell that finds it.",
        NOT_FOUND,
    )


def command(name: str, binary: str, own_path: str, recorded_path: str) -> tuple[str, list[str]]:
    """The program to execute, and its first arguments.

    Under cron, `#!/usr/bin/env node` finds no node, so that is looked up on the recorded PATH.
    """
    match os.fsdecode(head(binary).partition(b"\n")[0]).split():
        case ["#!/usr/bin/env", interpreter] if not any(
            is_file(f"{d}/{interpreter}") for d in own_path.split(":")
        ):
            return find(interpreter, [recorded_path]), [interpreter, binary]
    return binary, [name]
