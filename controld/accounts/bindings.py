"""The binding that applies in a directory."""

import os
import time
from collections.abc import Iterator

from controld import system
from controld.model import Binding
from controld.rules.selection import Rule
from controld.store import files
from controld.text import fold, tilde
from shim import Refusal

FEW = 8  # Up to this many links are followed at every launch, and more once a second.


def repository_of(folder: str) -> str | None:
    """The main working tree, or the bare repository, if this folder is the top of a linked git worktree."""
    marker = f"{folder}/.git"
    if not os.path.isfile(marker):
        return None
    try:
        own = os.path.join(
            folder, os.fsdecode(files.read(marker) or b"").removeprefix("gitdir:").strip()
        )
        common = files.read(f"{own}/commondir")  # A submodule has none.
    except (OSError, ValueError):
        return None
    if common is None:
        return None
    return os.path.realpath(os.path.join(own, os.fsdecode(common).strip())).removesuffix("/.git")


class Bindings:
    def __init__(self, written: dict[str, Binding]) -> None:
        self.written = written
        self.unsettled: list[
            str
        ] = []  # Those that are missing or lead through a link, and so may lead elsewhere soon.
        real_parents = {
            parent: os.path.realpath(parent) == parent
            for parent in set(map(os.path.dirname, written))
        }
        for path in written:
            if (
                not real_parents[os.path.dirname(path)]
                or not os.path.isdir(path)
                or os.path.islink(path)
            ):
                self.unsettled.append(path)
        self.folded = {fold(path): path for path in written}
        self.linked: dict[str, str] = {}
        self.resolved_at = float("-inf")

    def spelling(self, folder: str) -> str | None:
        """How the config spells this real directory, if it binds it."""
        if path := folder if folder in self.written else self.linked.get(folder):
            return path
        if not (path := self.folded.get(fold(folder))):
            return None
        if not os.path.exists(path):
            raise Refusal(
                f"the binding of {tilde(path)} differs from {tilde(folder)} only in letter case or accents. "
                "Correct it in config.toml."
            )
        return path if os.path.samefile(path, folder) else None

    def folders(self, cwd: str) -> Iterator[str]:
        """Nearest first. From the top of a worktree, the way leads through its repository."""
        for folder in system.ancestors(cwd):
            yield folder
            if repository := repository_of(folder):
                yield from (
                    each for each in system.ancestors(repository) if not system.within(folder, each)
                )

    def resolve_links(self) -> None:
        if self.unsettled and (
            len(self.unsettled) <= FEW or time.monotonic() - self.resolved_at > 1
        ):
            self.linked = {
                os.path.realpath(path): path for path in self.unsettled if os.access(path, os.F_OK)
            }
            self.resolved_at = time.monotonic()

    def spelt(self, real: str) -> str | None:
        self.resolve_links()
        return real if real in self.written else self.linked.get(real)

    def nearest(self, cwd: str, provider: str) -> Rule | None:
        if not self.written:
            return None
        self.resolve_links()
        for folder in self.folders(cwd):
            if path := self.spelling(folder):
                binding = self.written[path]
                if provider in binding.accounts or binding.strict:
                    return Rule(binding, f"bound to {tilde(path)}")
        return None
