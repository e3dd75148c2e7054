"""Small questions to the operating system that more than one layer asks."""

import os
import sys
from collections.abc import Iterator

import psutil

Stamp = tuple[int, int, int]


def stamp(path: str) -> Stamp | None:
    """Something that changes when the file does. It does not open the file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


def ancestors(path: str) -> Iterator[str]:
    yield path
    while path not in ("/", ""):
        yield (path := path.rpartition("/")[0] or "/")


def birth(pid: int) -> float | None:
    """What tells a process from a later one with its pid. None where there is none, or only a zombie."""
    try:
        if sys.platform == "linux":
            # Ticks since boot. psutil adds the boot time, which moves when the clock is set.
            with open(f"/proc/{pid}/stat", "rb", 0) as status:
                fields = status.read().rpartition(b") ")[2].split()
            return None if fields[0] in b"ZX" else float(fields[19])
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else process.create_time()
    except (OSError, psutil.Error, IndexError, ValueError, OverflowError):
        return None


def exists(pid: int) -> bool:
    """Cheap, and true of a zombie or a reused pid too."""
    try:
        os.kill(pid, 0)
    except (OSError, OverflowError):
        return False
    return pid > 0
