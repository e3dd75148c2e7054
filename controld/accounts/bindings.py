"""The binding that applies in a directory."""

import os
import time
from collections.abc import Iterator

from controld import system
from controld.accounts import bound_dirs
from controld.model import Binding
from controld.providers import PROVIDERS
from controld.providers.repositories import repository_of
from controld.rules.selection import Rule
from controld.spelling import fold, quote
from controld.store.places import Places
from controld.text import tilde
from shim import Refusal

# Up to this many bindings through links are resolved at every launch. More are, once a second.
FEW_LINKS = 8


class Bindings:
    def __init__(self, written: dict[str, Binding], places: Places) -> None:
        self.written = written
        self.by_inode = bound_dirs.remember(places, list(written)) if written else {}
        # The paths that are missing or go through a link, and so may soon lead elsewhere.
        self.unsettled: list[str] = []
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
        self.linked: dict[str, str] = {}  # The unsettled paths, by where they lead now.
        self.resolved_at = float("-inf")

    def spelling(self, folder: str) -> str | None:
        """How the config spells this real directory, if it binds it."""
        if folder in self.written:
            return folder
        if folder in self.linked:
            return self.linked[folder]
        path = self.folded.get(fold(folder))
        if not path:
            return None
        if not os.path.exists(path):
            raise Refusal(
                f"the binding of {tilde(path)} differs from {tilde(folder)} "
                "only in letter case or accents. Correct it in config.toml."
            )
        return path if os.path.samefile(path, folder) else None

    def folders(self, cwd: str) -> Iterator[str]:
        """The folders whose bindings apply, nearest first. A worktree's include its repository."""
        for folder in system.ancestors(cwd):
            yield folder
            if repository := repository_of(folder):
                yield from (
                    each for each in system.ancestors(repository) if not system.within(folder, each)
                )

    def resolve_links(self) -> None:
        due = len(self.unsettled) <= FEW_LINKS or time.monotonic() - self.resolved_at > 1
        if self.unsettled and due:
            self.linked = {
                os.path.realpath(path): path for path in self.unsettled if os.access(path, os.F_OK)
            }
            self.resolved_at = time.monotonic()

    def spelt(self, real: str) -> str | None:
        """Like `spelling`, but exact in letter case, for the commands that edit a binding."""
        self.resolve_links()
        return real if real in self.written else self.linked.get(real)

    def former_path(self, folder: str) -> str | None:
        """The bound path that this directory had, if it was renamed and that path is gone."""
        path, identity = self.by_inode.get(system.inode(folder) or 0, (None, None))
        if path is None or os.path.exists(path) or bound_dirs.identify(folder) != identity:
            return None
        # Another file system has inodes of the same numbers.
        remaining = next(filter(os.path.exists, system.ancestors(path)))
        return path if os.stat(remaining).st_dev == os.stat(folder).st_dev else None

    def nearest(self, cwd: str, provider: str) -> Rule | None:
        if not self.written:
            return None
        self.resolve_links()
        for folder in self.folders(cwd):
            current = self.spelling(folder)
            path = current or self.former_path(folder)
            if not path:
                continue
            binding = self.written[path]
            if provider not in binding.accounts and not binding.strict:
                continue
            if not current:
                raise renamed(path, folder, binding, provider)
            return Rule(binding, f"bound to {tilde(path)}")
        return None


def renamed(old: str, new: str, binding: Binding, provider: str) -> Refusal:
    """A rename may mean that the directory is for something else now, so the user decides."""
    provider = provider if provider in binding.accounts else next(iter(binding.accounts), provider)
    name = binding.accounts.get(provider, "NAME")
    if list(binding.accounts.values()) != [name] * len(PROVIDERS):
        name = f"{provider}:{name}"
    strict = " --strict" if binding.strict else ""
    return Refusal(
        f"{tilde(new)} was bound as {tilde(old)}, and has been renamed. "
        f"To keep the binding, run: ctl bind {quote(name)} {quote(new)}{strict} "
        f"(or to drop it: ctl unbind {quote(old)})"
    )
