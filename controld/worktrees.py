"""Finding the repository that a linked git worktree belongs to, without running git."""

import os


def first_line(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.readline()).strip()


def repository_of(folder: str) -> str | None:
    """If this folder is the top of a linked git worktree, its main working tree or bare repo."""
    marker = f"{folder}/.git"
    if not os.path.isfile(marker):
        return None
    try:
        own = os.path.join(folder, first_line(marker).removeprefix("gitdir:").strip())
        common = first_line(f"{own}/commondir")  # A submodule has none.
    except (OSError, ValueError):
        return None
    return os.path.realpath(os.path.join(own, common)).removesuffix("/.git")
