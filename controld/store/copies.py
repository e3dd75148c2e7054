"""Copying a session's files from one account's dir to another's. The source is never changed."""

import contextlib
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator

from msgspec import Struct

from controld import system
from controld.rules import copies as rules
from controld.rules.copies import Relation
from controld.store import files
from controld.text import tilde
from shim import Refusal

BLOCK = 1 << 20
STAGED, SPARE, REPLACED = ".turnout-new", ".turnout-spare", "replaced"
# Gives what identifies the message on a line of a transcript, or None for a line of bookkeeping.
MessageId = Callable[[bytes], str | None]


class Part(Struct, frozen=True):
    source: str
    target: str
    relation: Relation  # Of the target's copy to the source's.
    transcript: bool

    @property
    def conflicts(self) -> bool:
        """Whether the target's copy holds something that ours does not."""
        return self.relation in ("ahead", "diverged")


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
        cause = f"{tilde(root)}/{relative} is behind a link, or is not a plain file."
        raise Refusal(f"{cause} Put the file itself there.")
    return path


def whole_lines(path: str, end: int | None = None) -> int:
    """The length of a transcript, or of its first `end` bytes, without a half-written line."""
    with open(path, "rb") as file:
        end = file.seek(0, os.SEEK_END) if end is None else end
        while end:
            start = file.seek(max(0, end - (1 << 16)))
            newline = file.read(end - start).rfind(b"\n")
            if newline >= 0:
                return start + newline + 1
            end = start
    return 0


def common_length(first: str, second: str, most: int) -> int:
    """How far two files are the same, rounded down to a block unless they are up to `most`."""
    with open(first, "rb", 0) as one, open(second, "rb", 0) as other:
        for offset in range(0, most, BLOCK):
            size = min(BLOCK, most - offset)
            if one.read(size) != other.read(size):
                return offset
    return most


def messages_from(path: str, start: int, message_id: MessageId) -> set[str]:
    with open(path, "rb") as file:
        file.seek(start)
        found = {message_id(line) for line in file if line.endswith(b"\n")}
    return {identifier for identifier in found if identifier}


def compare(source: str, target: str, message_id: MessageId) -> Relation:
    """Transcripts are compared by their conversation: a CLI also writes when it only opens one."""
    if not os.path.exists(target):
        return "absent"
    if os.path.samefile(source, target):
        return "same"
    measure = whole_lines if is_transcript(source) else os.path.getsize
    ours, theirs = measure(source), measure(target)
    common = common_length(source, target, min(ours, theirs))
    if common == theirs:
        return "same" if ours == theirs else "behind"
    if not is_transcript(source):
        return "ahead" if common == ours else "diverged"
    start = whole_lines(source, common)
    return rules.relation(
        messages_from(source, start, message_id), messages_from(target, start, message_id)
    )


def line_id(line: bytes) -> str:
    return hashlib.sha256(line).hexdigest()


def compare_all(
    source_root: str, target_root: str, relatives: list[str], message_id: MessageId
) -> list[Part]:
    """The last file is the session's transcript. In the others, every line counts."""
    if system.nested(source_root, target_root):
        dirs = f"{tilde(source_root)} and {tilde(target_root)}"
        raise Refusal(f"{dirs} are one dir, or one is inside the other.")
    parts = []
    for relative in relatives:
        source, target = inside(source_root, relative), inside(target_root, relative)
        relation = compare(source, target, message_id if relative == relatives[-1] else line_id)
        parts.append(Part(source, target, relation, is_transcript(relative)))
    return parts


def make_dirs(path: str, undo: contextlib.ExitStack) -> None:
    if not os.path.isdir(path):
        make_dirs(os.path.dirname(path), undo)
        # Another session may be on its way to the same folder.
        with contextlib.suppress(FileExistsError):
            os.mkdir(path, 0o700)
            undo.callback(remove_if_empty, path)


def remove_if_empty(path: str) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(path)


def copy(parts: list[Part]) -> list[str]:
    """All of the parts or none. Returns the conflicting files, which were set aside."""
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
            elif part.relation == "absent":
                undo.callback(files.remove, part.target)
            os.replace(part.target + STAGED, part.target)
        undo.pop_all()
    return asides


@contextlib.contextmanager
def spared(paths: list[str], journal: int) -> Iterator[None]:
    """Gives each file a second name, to bring it back after a command that deletes too much.

    `journal` lists them meanwhile, so that another process can do that if this one is killed.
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
