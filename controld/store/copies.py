"""Copying a session's files from one account's dir to another's. The source is never changed."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from controld import system
from controld.store import files
from controld.text import tilde
from shim import Refusal

BLOCK = 1 << 20
STAGED, SPARE, REPLACED = ".turnout-new", ".turnout-spare", "replaced"
State = Literal["absent", "level", "behind", "ahead", "diverged"]


class Part(Struct, frozen=True):
    source: str
    target: str
    state: State  # Of the target's copy.
    transcript: bool

    @property
    def conflicts(self) -> bool:
        """Whether the target's copy holds something that ours does not."""
        return self.state in ("ahead", "diverged")


def is_transcript(path: str) -> bool:
    """Whether it only ever grows, by whole lines."""
    return path.endswith(".jsonl")


def is_ours(path: str) -> bool:
    """Whether turnout left it beside a session's files."""
    name = os.path.basename(path)
    return name.endswith((STAGED, SPARE)) or f".{REPLACED}-" in name


def inside(root: str, relative: str) -> str:
    """The real path. Only its top folder may be a link, which is how history is shared."""
    top, _, rest = relative.partition("/")
    path = f"{os.path.realpath(f'{root}/{top}')}/{rest}"
    if os.path.realpath(path) != path or (os.path.exists(path) and not os.path.isfile(path)):
        raise Refusal(
            f"{tilde(root)}/{relative} is behind a link, or is no plain file. Put the file itself there."
        )
    return path


def whole_lines(path: str) -> int:
    """The length of a transcript without a half-written last line."""
    with open(path, "rb") as file:
        end = file.seek(0, os.SEEK_END)
        while end:
            start = file.seek(max(0, end - (1 << 16)))
            if (newline := file.read(end - start).rfind(b"\n")) >= 0:
                return start + newline + 1
            end = start
    return 0


def compare(source: str, target: str, transcript: bool) -> State:
    if not os.path.exists(target):
        return "absent"
    if os.path.samefile(source, target):
        return "level"
    ours, theirs = map(whole_lines if transcript else os.path.getsize, (source, target))
    with open(source, "rb") as one, open(target, "rb") as other:
        for offset in range(0, common := min(ours, theirs), BLOCK):
            size = min(BLOCK, common - offset)
            if one.read(size) != other.read(size):
                return "diverged"
    return "level" if ours == theirs else "behind" if ours > theirs else "ahead"


def survey(source_root: str, target_root: str, relatives: list[str]) -> list[Part]:
    if system.nested(source_root, target_root):
        raise Refusal(
            f"{tilde(source_root)} and {tilde(target_root)} are one dir, or one is inside the other."
        )
    parts = []
    for relative in relatives:
        source, target = inside(source_root, relative), inside(target_root, relative)
        transcript = is_transcript(relative)
        parts.append(Part(source, target, compare(source, target, transcript), transcript))
    return parts


def make_dirs(path: str, undo: contextlib.ExitStack) -> None:
    if not os.path.isdir(path):
        make_dirs(os.path.dirname(path), undo)
        with contextlib.suppress(
            FileExistsError
        ):  # Another session is being copied to the same folder.
            os.mkdir(path, 0o700)
            undo.callback(remove_if_empty, path)


def remove_if_empty(path: str) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(path)


def copy(parts: list[Part]) -> list[str]:
    """All of the parts or none. Gives the files that were set aside, because they held something that ours do not."""
    asides = []
    with contextlib.ExitStack() as undo:
        for part in parts:
            make_dirs(os.path.dirname(part.target), undo)
            staged = part.target + STAGED
            undo.callback(files.remove, staged)
            files.remove(staged)
            shutil.copyfile(part.source, staged)  # Private, by the daemon's umask.
            if part.transcript and (length := whole_lines(staged)) < os.path.getsize(staged):
                os.truncate(staged, length)
        for part in parts:
            if part.conflicts:
                asides.append(files.set_aside(part.target, REPLACED))
                undo.callback(os.replace, asides[-1], part.target)
            elif part.state == "absent":
                undo.callback(files.remove, part.target)
            os.replace(part.target + STAGED, part.target)
        undo.pop_all()
    return asides


@contextlib.contextmanager
def spared(paths: list[str], journal: int) -> Iterator[None]:
    """Gives each file a second name, to bring it back after a command that deletes more than it should.

    They are listed in `journal` meanwhile, so that another process can bring them back if this one is killed.
    """
    with open(journal, "r+b", closefd=False) as file:
        file.seek(0)
        file.write(b"".join(os.fsencode(path) + b"\0" for path in paths))
    os.fsync(journal)
    try:
        for path in paths:
            files.remove(path + SPARE)
            os.link(path, path + SPARE)
        yield
    finally:
        bring_back(journal)


def bring_back(journal: int) -> None:
    for path in map(os.fsdecode, os.pread(journal, os.fstat(journal).st_size, 0).split(b"\0")[:-1]):
        with contextlib.suppress(FileExistsError, FileNotFoundError):
            os.link(path + SPARE, path)
        files.remove(path + SPARE)
    os.ftruncate(journal, 0)
