"""What the shell hook runs at a `cd`: it asks the daemon, and prints the code for the shell to run.

The hook itself is in controld/ctl/shell_hook/.
"""

import _signal
import posix
import sys
import time

from shim import Refusal, client, marks, say
from shim.ask import ask
from shim.client import raw

TYPE_CHECKING = False  # Importing typing would slow every `cd`.
if TYPE_CHECKING:
    from shim.client import Message, Places

SECOND = 10**9
CLOCK_LAG = SECOND // 50  # How far a file's time may be behind the clock.


def quoted(shell: str, word: str) -> str:
    if shell == "fish":
        return "'" + word.replace("\\", "\\\\").replace("'", "\\'") + "'"
    return "'" + word.replace("'", "'\\''") + "'"


def export(shell: str, name: str, value: str | None) -> str:
    if value is None:
        return f"set -eg {name}" if shell == "fish" else f"unset {name}"
    word = quoted(shell, value)
    return f"set -gx {name} {word}" if shell == "fish" else f"export {name}={word}"


def assign(shell: str, name: str, value: str) -> str:
    word = quoted(shell, value)
    return f"set -g {name} {word}" if shell == "fish" else f"{name}={word}"


def watched(places: "Places") -> list[str]:
    """The paths whose change can change the answer. The config's folder shows a rename."""
    return [
        places["config"],
        places["config"].rpartition("/")[0],
        f"{places['state']}/accounts.json",
        f"{places['data']}/install.json",
    ]


def modified(path: str) -> int:
    try:
        return posix.stat(raw(path)).st_mtime_ns
    except OSError:
        return 0


def stamp(places: "Places") -> str:
    """A file as old as the newest watched path, or "" where the shell must ask again next time.

    A shell can compare two files' times without starting a process, but cannot read a time.
    """
    newest = max(map(modified, watched(places)))
    # Some shells compare whole seconds, and would miss another change within this one.
    if newest // SECOND >= (time.time_ns() - CLOCK_LAG) // SECOND:
        return ""
    folder = f"{places['state']}/stamps"
    path = f"{folder}/{newest}"
    if modified(path) == newest:
        return path
    import os

    try:
        os.makedirs(raw(places["state"]), 0o700, exist_ok=True)
        os.makedirs(raw(folder), 0o700, exist_ok=True)
        for old in os.listdir(raw(folder)):
            os.unlink(raw(f"{folder}/") + old)
        os.close(os.open(raw(path), os.O_WRONLY | os.O_CREAT, 0o600))
        os.utime(raw(path), ns=(newest, newest))
    except OSError:
        return ""
    return path


def without_an_answer(env: dict[str, str], keys: dict[str, list[str]], reason: str) -> "Message":
    """Every launch is refused now, so no bundled CLI may run on the last directory's account."""
    changes: dict[str, str | None] = {}
    for name in keys:
        if not env.get(name) or marks.set_by_hook(env, name):
            has_key = any(env.get(key) for key in keys[name])
            changes |= marks.marked(name, None if has_key else marks.BLOCKED)
    return {"env": changes, "say": [reason], "by_directory": True, "lasting": False}


def main(places: "Places", keys: dict[str, list[str]]) -> None:
    """The command line has the shell's name, what it was told last time, and "cd" at a `cd`.

    `keys` has each provider's variable for its config dir, with those that outrank its login.
    """
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    shell, said_before = sys.argv[1], client.text(client.native(sys.argv[2]))
    # Taken first, so that a change made while the daemon answers is newer than the stamp.
    as_of = stamp(places)
    caller = client.caller()
    try:
        reply = ask(places, "shell", caller | {"at_cd": sys.argv[3:] == ["cd"]})
    except Refusal as refusal:
        reply = without_an_answer(caller["env"], keys, str(refusal))
    said = "\n".join(reply["say"])
    if said != said_before:
        for line in reply["say"]:
            say(line)
    lines = [export(shell, name, value) for name, value in reply["env"].items()]
    lines += [
        assign(shell, "__turnout_said", said),
        assign(shell, "__turnout_stamp", as_of if reply["lasting"] else ""),
        assign(shell, "__turnout_by_directory", "yes" if reply["by_directory"] else ""),
    ]
    posix.write(1, raw("\n".join(lines) + "\n"))
    posix._exit(0)  # An orderly exit would add a fifth to a `cd`.
