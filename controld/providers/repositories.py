"""Which Git repository a directory belongs to, found as the CLIs find it: without running Git."""

import os

from controld import system
from controld.providers import disk

_first_line = disk.Cached(lambda data: os.fsdecode(data.partition(b"\n")[0].strip()))


def checkout_root(directory: str, needs_head: bool = False) -> str | None:
    """The top of the checkout, which for a worktree is that worktree's own.

    With `needs_head`, an empty .git folder, such as a sandbox leaves behind, does not count.
    """
    for folder in system.ancestors(directory):
        marker = f"{folder}/.git"
        if not os.path.exists(marker):
            continue
        if not needs_head or os.path.isfile(marker) or os.path.exists(f"{marker}/HEAD"):
            return folder
    return None


def repository_of(folder: str) -> str | None:
    """If this folder is the top of a linked worktree, its main checkout or bare repository."""
    pointer = _first_line(f"{folder}/.git") or ""
    if not pointer.startswith("gitdir:") or "\0" in pointer:
        return None
    git_dir = os.path.join(folder, pointer.removeprefix("gitdir:").strip())
    common = _first_line(f"{git_dir}/commondir")
    if not common:  # A submodule is a repository of its own.
        return None
    return os.path.realpath(os.path.join(git_dir, common)).removesuffix("/.git")


def main_root(checkout: str) -> str:
    """The top of the main checkout, if this one is a worktree of it."""
    return repository_of(checkout) or checkout


def project_root(directory: str) -> str:
    """What the CLIs file a project's records under: its repository, or else the directory."""
    checkout = checkout_root(directory)
    return main_root(checkout) if checkout else directory
