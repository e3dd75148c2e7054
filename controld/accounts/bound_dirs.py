"""Recognising a bound directory after it has been renamed."""

import contextlib
import fcntl
import os
import struct
import sys

from controld.store import records
from controld.store.places import Places
from controld.store.records import DirectoryId

FS_IOC_GETVERSION = 0x80087601


def generation(path: str, status: os.stat_result) -> int:
    """What tells a directory from a later one with its inode, or 0 if nothing does."""
    if sys.platform == "darwin":
        return int(status.st_birthtime * 1000)
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            answer = fcntl.ioctl(descriptor, FS_IOC_GETVERSION, bytes(8))
        finally:
            os.close(descriptor)
        return int(struct.unpack_from("I", answer)[0])
    return 0


def identify(path: str) -> DirectoryId | None:
    """The device is no part of it, since that number can change at a reboot."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ino, generation(path, status)


def remember(places: Places, bound: list[str]) -> dict[int, tuple[str, DirectoryId]]:
    """Records which directory each bound path is. Returns the paths and their ids by inode."""
    record = records.bound_dirs(places)
    record.refresh()
    before = record.value.ids
    # A path that is missing keeps the id that it had, since that is how it is found again.
    found = {path: identify(path) or before.get(path) for path in bound}
    ids = {path: identity for path, identity in found.items() if identity}
    if ids != before:
        with record.change(needed=False) as memory:
            memory.ids = ids
    return {identity[0]: (path, identity) for path, identity in ids.items()}
