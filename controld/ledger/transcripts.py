"""Finding the transcripts that have changed, and reading what is new in one."""

import contextlib
import os
import zlib
from collections.abc import Iterator
from typing import BinaryIO

import msgspec
from msgspec import Struct

from controld.ledger.records import Series, Sighting, larger
from controld.model import Account
from controld.providers import disk
from controld.providers.counting import Context, Request
from controld.providers.token_sources import TOKEN_SOURCES
from controld.store.copies import REPLACED

BUFFER = 1 << 18
CHECKED = 1024
WRITE_DELAY = 10  # Seconds that a CLI may take to write a line after the time that it gives it.
SET_ASIDE = f".jsonl.{REPLACED}-".encode()  # A diverged copy, whose requests were paid for too.


class Folder(Struct):
    """A folder of transcripts. With shared history, several accounts write to it."""

    provider: str
    path: bytes
    writers: list[tuple[int, float]] = []  # Each account, and since when.
    read_at: float = 0  # When the last complete reading of it began.

    def sighting(self, at: float) -> Sighting:
        holders = tuple(account for account, since in self.writers if since <= at)
        return Sighting(holders, late=at < self.read_at - WRITE_DELAY)


class Bookmark(Struct, array_like=True):
    inode: int
    offset: int
    checksum: int
    reader: msgspec.Raw


class Job(Struct):
    folder: Folder
    path: bytes
    changed: int
    size: int
    unread: int  # Bytes, as far as can be told without opening the file.
    bookmark: bytes | None


class Result(Struct, array_like=True):
    bookmark: bytes | None  # None where the file could not be read.
    series: list[Series] = []


def folders_of(accounts: dict[int, Account]) -> list[Folder]:
    found: dict[str, Folder] = {}
    for number, account in sorted(accounts.items()):
        for name in TOKEN_SOURCES[account.provider].folders:
            path = f"{account.real}/{name}"
            linked = os.path.islink(path)
            real = os.path.realpath(path) if linked else path
            folder = found.setdefault(real, Folder(account.provider, os.fsencode(real)))
            folder.writers.append((number, os.lstat(path).st_mtime if linked else 0))
    for folder in found.values():
        if len(folder.writers) == 1:  # A link to another disk, say, and no sharing.
            folder.writers = [(folder.writers[0][0], 0)]
    return list(found.values())


def listing(folder: Folder, unreadable: list[bytes]) -> Iterator[tuple[bytes, os.stat_result]]:
    """Every transcript below the folder. What cannot be listed is added to `unreadable`."""
    skipped = set(map(os.fsencode, TOKEN_SOURCES[folder.provider].skipped))
    pending = [folder.path]
    while pending:
        directory = pending.pop()
        try:
            entries = list(os.scandir(directory))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            unreadable.append(directory)
            continue
        for entry in entries:
            name = entry.name
            try:
                if name.endswith(b".jsonl") or SET_ASIDE in name:
                    if entry.is_file():
                        yield entry.path, entry.stat()
                # Links are followed only at the top, so that no loop is.
                elif entry.is_dir(follow_symlinks=directory == folder.path) and name not in skipped:
                    pending.append(entry.path)
            except OSError:  # It was deleted meanwhile, or is a broken link.
                continue


def checksum(file: BinaryIO, offset: int) -> int:
    """Of both ends of the part that was read. Reading goes on only if they are unchanged."""
    length = min(offset, CHECKED)
    ends = os.pread(file.fileno(), length, 0) + os.pread(file.fileno(), length, offset - length)
    return zlib.crc32(ends)


class Lines:
    """The whole lines of a file up to `end`. Afterwards, `rest` holds a last, unfinished one."""

    def __init__(self, file: BinaryIO, offset: int, end: int) -> None:
        self.file, self.offset, self.end = file, offset, end
        self.rest = b""

    def __iter__(self) -> Iterator[bytes]:
        offset, end = self.file.seek(self.offset), self.end
        for line in self.file:
            if offset >= end:
                break
            if line[-1] != 10:  # A newline.
                self.rest = line
                break
            offset += len(line)
            yield line
        self.offset = offset


def read(job: Job) -> Result:
    with contextlib.suppress(OSError):
        if not (os.path.islink(job.path) and disk.leads_to_credential(os.fsdecode(job.path))):
            with open(job.path, "rb", BUFFER) as file:
                return read_open(job, file)
    return Result(None)


def read_open(job: Job, file: BinaryIO) -> Result:
    """Goes on at the bookmark, or starts again if the file was cut short or rewritten."""
    kind = TOKEN_SOURCES[job.folder.provider].reader
    inode = os.fstat(file.fileno()).st_ino
    reader, offset = kind(), 0
    if job.bookmark:
        last = msgspec.msgpack.decode(job.bookmark, type=Bookmark)
        if last.inode == inode and last.checksum == checksum(file, last.offset):
            reader, offset = msgspec.msgpack.decode(last.reader, type=kind), last.offset

    lines = Lines(file, offset, job.size)
    found = list(reader.read(lines))
    state = msgspec.Raw(msgspec.msgpack.encode(reader))
    bookmark = Bookmark(inode, lines.offset, checksum(file, lines.offset), state)
    # A last line may be whole but for its newline. It lies after the bookmark, to be read again.
    found += reader.read([lines.rest])
    return Result(msgspec.msgpack.encode(bookmark), in_series(found, job.folder))


def in_series(found: list[tuple[Context, Request]], folder: Folder) -> list[Series]:
    unique: dict[int, tuple[Context, Request]] = {}
    for context, request in found:
        if request.id not in unique:
            unique[request.id] = context, request
        else:
            first_context, first = unique[request.id]
            unique[request.id] = first_context, larger(first, request)
    by_context: dict[Context, list[Request]] = {}
    for context, request in unique.values():
        by_context.setdefault(context, []).append(request)

    series = []
    for context, requests in by_context.items():
        times = [request.at for request in requests]
        sighting = folder.sighting(min(times))
        if sighting == folder.sighting(max(times)):
            series.append(Series(context, sighting, requests))
        else:
            series += [Series(context, folder.sighting(each.at), [each]) for each in requests]
    return series
