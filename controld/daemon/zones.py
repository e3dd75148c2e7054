"""Callers' time zones. The daemon serves many at once, so it never changes its own."""

import functools
import io
import os
import struct
import time
from datetime import UTC, tzinfo

from controld import text
from controld.rules.wording import TimeFormat


def zone_file(rule: str) -> io.BytesIO:
    """A zone file with no transitions, so that its closing POSIX rule holds at all times."""
    block = b"TZif2" + bytes(15) + struct.pack(">6l", 0, 0, 0, 0, 1, 1) + bytes(7)
    return io.BytesIO(block * 2 + f"\n{rule}\n".encode())


@functools.lru_cache(64)
def zone_named(setting: str | None) -> tzinfo | None:
    """The zone for a value of TZ: a name, a file or a POSIX rule. None is the system's zone."""
    if setting is None:
        return None
    import zoneinfo  # Most users never set TZ, and loading this would slow every start.

    name = setting.removeprefix(":")
    try:
        if name.startswith("/"):
            name = os.path.realpath(name).rpartition("/zoneinfo/")[2]
        return zoneinfo.ZoneInfo(name)
    except (KeyError, OSError, ValueError):
        pass
    try:
        return zoneinfo.ZoneInfo.from_file(zone_file(name))
    except ValueError:
        return None if setting.startswith((":", "/")) else UTC  # As the C library does.


def time_format(setting: str | None) -> TimeFormat:
    """Writes times as a caller with this TZ reads them."""
    return lambda moment: text.clock(moment, time.time(), zone_named(setting))
