"""Reading what is new in a transcript. A line may have any length, and none is skipped."""

import os

from msgspec import Struct
from msgspec.structs import replace

from controld import system
from controld.model import Progress
from controld.providers.interface import Transcript

SMALL = 1 << 16  # Up to this many bytes may be read on the event loop.


class Cursor(Struct, frozen=True):
    """How far a transcript has been read, and what it has told."""

    progress: Progress
    path: str | None = None
    inode: int = 0
    offset: int = 0
    size: int = 0  # It is past `offset` while the last line is half written.


def start_of_news(cursor: Cursor, path: str, stamp: system.Stamp) -> int | None:
    """Where to go on reading. None if this is another file than before."""
    _, size, inode = stamp
    same_file = (cursor.path, cursor.inode) == (path, inode) and cursor.size <= size
    return cursor.offset if same_file else None


def unread_bytes(cursor: Cursor, path: str) -> int:
    stamp = system.stamp(path)
    if not stamp:
        return 0
    start = start_of_news(cursor, path, stamp)
    if start is None:
        return stamp[1]
    return 0 if stamp[1] == cursor.size else stamp[1] - start


def read_from(transcript: Transcript, path: str, start: int, before: Progress) -> Cursor:
    progress = replace(before, readings=[])
    with open(path, "rb") as file:
        offset = size = file.seek(start)
        for line in file:
            size += len(line)
            if line.endswith(b"\n"):
                transcript.read_line(line, progress)
                offset = size
        return Cursor(progress, path, os.fstat(file.fileno()).st_ino, offset, size)


def read_news(transcript: Transcript, cursor: Cursor, path: str) -> Cursor:
    """The result's `progress.readings` are only those of the new lines. Raises OSError."""
    status = os.stat(path)
    start = start_of_news(cursor, path, (0, status.st_size, status.st_ino))
    if start is not None:
        return read_from(transcript, path, start, cursor.progress)
    # A resumed transcript may be huge. Go back only as far as a turn from before this attempt.
    length, before = SMALL, replace(cursor.progress, saw_earlier_turn=False)
    while True:
        start = max(0, status.st_size - length)
        attempt = read_from(transcript, path, start, before)
        if not start or attempt.progress.saw_earlier_turn:
            return attempt
        length *= 8
