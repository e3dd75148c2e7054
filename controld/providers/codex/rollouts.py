"""Finding and opening Codex's rollout files. Codex may compress one that has been idle for days."""

import contextlib
import io
import os
import re
import time
from collections.abc import Iterator
from typing import IO

from msgspec import Struct

from controld.providers import disk
from controld.text import tilde
from shim import Refusal

NAME = re.compile(r"rollout-[0-9T-]{19}-([0-9a-f-]{36})(?:_([0-9a-f-]{36}))?\.jsonl(?:\.zst)?")
COMPRESSED = ".zst"


class Rollout(Struct, gc=False):
    session: str
    # The first segment's id is the session's. Ids begin with the time, in any time zone.
    segment: str
    path: str


def at(path: str) -> Rollout | None:
    match = NAME.fullmatch(os.path.basename(path))
    return Rollout(match[1], match[2] or match[1], path) if match else None


def day(moment: float) -> str:
    return time.strftime("%Y/%m/%d", time.gmtime(moment))


def under(root: str, since: float = 0, session: str = "") -> list[Rollout]:
    """All, or those of one session. The folders are named by local date, in any time zone."""
    first, found = day(since - 86400) if since else "", []
    for folder in (queue := [""]):
        names = set(disk.names_in(f"{root}/{folder}"))
        for name in names:
            if session in name and (match := NAME.fullmatch(name)):
                # Where a rollout is there in both forms, Codex goes by the plain one.
                if not name.endswith(COMPRESSED) or name.removesuffix(COMPRESSED) not in names:
                    found.append(Rollout(match[1], match[2] or match[1], f"{root}/{folder}{name}"))
            elif name.isdecimal() and folder.count("/") < 3 and f"{folder}{name}/~" >= first:
                queue.append(f"{folder}{name}/")
    return found


def age(rollout: Rollout) -> tuple[bool, str, str]:
    """Sorts each session's rollouts oldest first."""
    return rollout.segment != rollout.session, rollout.segment, rollout.path


@contextlib.contextmanager
def opened(path: str) -> Iterator[IO[bytes]]:
    """A rollout's lines, whichever form it has. A damaged one raises OSError."""
    with open(path, "rb", 4096) as file:
        if not path.endswith(COMPRESSED):
            yield file
            return
        import zstandard

        reader = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
        try:
            yield io.BufferedReader(reader)
        except zstandard.ZstdError as error:
            raise OSError(0, f"it cannot be decompressed ({error})", path) from None


def expand(path: str) -> None:
    """Puts the plain form of a compressed rollout in its place, as Codex does to resume it."""
    import zstandard

    plain, decompressor = (
        path.removesuffix(COMPRESSED),
        zstandard.ZstdDecompressor().decompressobj(),
    )
    staged, status = f"{plain}.turnout-new", os.stat(path)
    try:
        with open(path, "rb") as source, open(staged, "wb") as target:
            while block := source.read(4096):
                target.write(decompressor.decompress(block))
            if not decompressor.eof or decompressor.unused_data:
                raise zstandard.ZstdError("it is not one whole frame")
            target.flush()
            os.fsync(target.fileno())
        os.utime(staged, ns=(status.st_atime_ns, status.st_mtime_ns))
        with contextlib.suppress(FileExistsError):  # Codex has just done the same.
            os.link(staged, plain)
            os.unlink(path)
    except zstandard.ZstdError:
        raise Refusal(f"{tilde(path)} is damaged. Restore it from a backup.") from None
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(staged)
