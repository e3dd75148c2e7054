"""Small questions to the operating system that more than one layer asks.

psutil is loaded where it is used, since most `ctl` commands never get there.
"""

import contextlib
import os
import sys
import time
from collections.abc import Iterator

Stamp = tuple[int, int, int]  # Modification time in nanoseconds, size and inode.
TICK = 0.02  # Seconds by which a file's time may lag the clock.


def stamp(path: str) -> Stamp | None:
    """Something that changes when the file does. It does not open the file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


def settled(recent: Stamp | None) -> Stamp | None:
    """The stamp, unless it is so new that a second change could leave it as it is."""
    return recent if recent and time.time_ns() - recent[0] > TICK * 1e9 else None


def modified(path: str) -> float:
    """0 where there is no such file."""
    found = stamp(path)
    return found[0] / 1e9 if found else 0


def inode(path: str) -> int | None:
    found = stamp(path)
    return found[2] if found else None


def within(path: str, folder: str) -> bool:
    """The folder itself counts."""
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def nested(one: str, other: str) -> bool:
    return within(one, other) or within(other, one)


def ancestors(path: str) -> Iterator[str]:
    yield path
    while path not in ("/", ""):
        yield (path := path.rpartition("/")[0] or "/")


def birth(pid: int) -> float | None:
    """What tells a process from a later one with its pid. None for no process, or a zombie."""
    if sys.platform == "linux":
        try:  # Ticks since boot. psutil adds the boot time, which moves when the clock is set.
            with open(f"/proc/{pid}/stat", "rb", 0) as status:
                fields = status.read().rpartition(b") ")[2].split(None, 20)
            return None if fields[0] in b"ZX" else float(fields[19])
        except (OSError, IndexError, ValueError):
            return None
    import psutil

    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        # The public create_time() shifts whenever the clock is set. This is the kernel's own value.
        return float(process._proc.create_time(monotonic=True))
    except (OSError, psutil.Error, ValueError, OverflowError):
        return None


def exists(pid: int) -> bool:
    """Cheap, and true of a zombie or a reused pid too."""
    try:
        os.kill(pid, 0)
    except (OSError, OverflowError):
        return False
    return pid > 0


def open_files(pid: int) -> list[str]:
    import psutil

    with contextlib.suppress(psutil.Error, ValueError, OverflowError):
        return [file.path for file in psutil.Process(pid).open_files()]
    return []


def clients_of(pid: int) -> int | None:
    """How many connections a server has on its one unix socket. None is unknown."""
    import psutil

    with contextlib.suppress(psutil.Error, OSError, ValueError, OverflowError):
        named = [each for each in psutil.Process(pid).net_connections("unix") if each.laddr]
        return len(named) - 1 if named else None  # One of them is the listener.
    return None


def command_line(pid: int) -> list[str]:
    import psutil

    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).cmdline()
    return []
