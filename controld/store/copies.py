"""Copying a session's files from one account's dir to another's. The source is never changed."""

import contextlib
import os
import shutil
from typing import Literal

from msgspec import Struct

from controld.store import files
from controld.words import tilde
from shim import Refusal

BLOCK = 1 << 20
State = Literal["absent", "level", "behind", "ahead", "diverged"]


class Part(Struct, frozen=True):
    source: str
    target: str
    state: State  # Of the target's copy.
    transcript: bool


def inside(root: str, relative: str) -> str:
    """The real path. Only its top folder may be a link, which is how history is shared."""
    top, _, rest = relative.partition("/")
    path = f"{os.path.realpath(f'{root}/{top}')}/{rest}"
    if os.path.realpath(path) != path or (os.path.exists(path) and not os.path.isfile(path)):
        raise Refusal(
            f"{tilde(f'{root}/{relative}')} is behind a link, or is no plain file. Put the file itself there."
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
    if any(
        (one + "/").startswith(other + "/") for one, other in [(source_root, target_root), (target_root, source_root)]
    ):
        raise Refusal(f"{tilde(source_root)} and {tilde(target_root)} are one dir, or one is inside the other.")
    parts = []
    for relative in relatives:
        source, target = inside(source_root, relative), inside(target_root, relative)
        transcript = relative.endswith(".jsonl")
        parts.append(Part(source, target, compare(source, target, transcript), transcript))
    return parts


def make_dirs(path: str, undo: contextlib.ExitStack) -> None:
    if not os.path.isdir(path):
        make_dirs(os.path.dirname(path), undo)
        with contextlib.suppress(FileExistsError):  # Another session is being copied to the same folder.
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
            staged = f"{part.target}.turnout-new"
            undo.callback(files.remove, staged)
            files.remove(staged)
            shutil.copyfile(part.source, staged)  # Private, by the daemon's umask.
            if part.transcript and (length := whole_lines(staged)) < os.path.getsize(staged):
                os.truncate(staged, length)
        for part in parts:
            if part.state in ("ahead", "diverged"):
                asides.append(files.set_aside(part.target, "replaced"))
                undo.callback(os.replace, asides[-1], part.target)
            elif part.state == "absent":
                undo.callback(files.remove, part.target)
            os.replace(f"{part.target}.turnout-new", part.target)
        undo.pop_all()
    return asides


def spare(paths: list[str]) -> None:
    """Gives each file a second name, to bring it back after a command that deletes more than it should."""
    for path in paths:
        files.remove(f"{path}.turnout-spare")
        os.link(path, f"{path}.turnout-spare")


def bring_back(paths: list[str]) -> None:
    for path in paths:
        if not os.path.exists(path):
            os.link(f"{path}.turnout-spare", path)
        files.remove(f"{path}.turnout-spare")
