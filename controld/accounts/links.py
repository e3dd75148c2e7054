"""Sharing files between accounts by links, from an allow-list. Nothing is ever overwritten."""

import collections
import filecmp
import os
from collections.abc import Iterator
from typing import get_args

from msgspec.structs import replace

from controld.accounts.steps import Action, Step
from controld.model import STANDARD, Account, ShareItem
from controld.providers import PROVIDERS, disk
from controld.spelling import fold
from controld.store import files
from controld.text import tilde
from shim import Refusal


def is_real_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def is_empty_folder(path: str) -> bool:
    return is_real_folder(path) and not os.listdir(path)


def are_equal_files(one: str, other: str) -> bool:
    return os.path.isfile(one) and os.path.isfile(other) and filecmp.cmp(one, other, shallow=False)


def absence(source: Account, target: Account) -> str | None:
    """A dir that is gone, as on a disk that is not mounted, must not pass for an empty one."""
    # The standard dir does not exist until its CLI has first run.
    is_unused = source.name == STANDARD and not os.path.islink(source.dir)
    for account in [target] if is_unused else [source, target]:
        if not os.path.isdir(account.dir):
            return f"{account.name}'s dir {tilde(account.dir)} is missing. Restore it first"
    return None


def for_entry(item: ShareItem, entry: str, source: Account, target: Account) -> Iterator[Step]:
    is_folder, name = entry.endswith("/"), entry.rstrip("/")
    original, path = f"{source.dir}/{name}", f"{target.dir}/{name}"
    if os.path.exists(original):
        if os.path.exists(path) and os.path.samefile(path, original):
            return
    elif not is_folder or os.path.islink(original):
        return  # Only a folder is made in the source, and never through a broken link.
    # The link leads to the final file, because a CLI that saves through two links breaks them.
    real = os.path.realpath(original)
    if disk.leads_to_credential(real) or disk.leads_to_credential(path):
        yield Step("withheld", name, "it leads to a credential")
    elif not os.path.exists(path) or is_empty_folder(path):
        yield Step("link", entry, f"to {tilde(real)}", path, real)
    elif item != "history" and is_real_folder(path):
        for child in sorted(disk.names_in(real)):
            if not child.startswith("."):
                yield from for_entry(item, f"{name}/{child}", source, target)
    elif are_equal_files(path, real):
        yield Step("link", entry, f"to {tilde(real)}, in place of an identical copy", path, real)
    else:
        remedy = f"To share it, merge {tilde(path)} into {tilde(real)} and delete it"
        action: Action = "own" if item == "preferences" else "differs"
        yield Step(action, name, f"{target.name} has its own. {remedy}")


def objection_to(
    item: ShareItem, source: Account, target: Account, found: list[Step], earlier: list[Step]
) -> str | None:
    sharing = PROVIDERS[target.provider].sharing
    # Settings that are about to be shared bring their retention with them.
    gets_settings = any(
        step.action == "link" and step.what == sharing.entries("settings")[0] for step in earlier
    )
    try:
        if not (item == "history" and gets_settings):
            objection = sharing.objection(item, source, target)
            if objection:
                return objection
    except Refusal as refusal:
        return str(refusal)
    if item == "history":
        # Its folders belong together, so one that cannot be linked withholds them all.
        for step in found:
            if step.action != "link" and os.path.isdir(f"{target.dir}/{step.what}"):
                return f"{step.what}: {step.detail}"
    return None


def plan(source: Account, target: Account, items: tuple[ShareItem, ...]) -> list[Step]:
    sharing = PROVIDERS[target.provider].sharing
    absent = absence(source, target)
    if absent:
        return [Step("withheld", item, absent) for item in items if sharing.entries(item)]
    steps: list[Step] = []
    for item in sorted(items, key=get_args(ShareItem).index):
        planned = {step.what for step in steps}  # Two items can name the same file.
        found = [
            step
            for entry in sharing.entries(item)
            for step in for_entry(item, entry, source, target)
            if step.what not in planned
        ]
        objection = objection_to(item, source, target, found, steps)
        steps += [Step("withheld", item, objection)] if objection else found
    return steps


def make(steps: list[Step]) -> None:
    for step in steps:
        if step.action == "link" and step.path and step.target:
            if step.what.endswith("/"):
                os.makedirs(step.target, 0o700, exist_ok=True)
            if is_empty_folder(step.path):
                os.rmdir(step.path)
            staged = f"{step.path}.turnout-{os.getpid()}"
            files.remove(staged)
            os.symlink(step.target, staged)
            os.replace(staged, step.path)


def differing(one: Account, other: Account) -> list[str]:
    """The files and folders of `setup` that a session would find changed after a move."""

    def content(path: str) -> object:
        if os.path.isdir(path):
            return sorted(name for name in disk.names_in(path) if not name.startswith(".")) or None
        return None if disk.leads_to_credential(path) else files.read(path)

    entries = PROVIDERS[one.provider].sharing.entries("setup")
    return [
        name for name in entries if content(f"{one.dir}/{name}") != content(f"{other.dir}/{name}")
    ]


def with_history_peers(accounts: list[Account]) -> list[Account]:
    """One provider's accounts, each told which others keep their conversations in its folder.

    That goes by the links, which outlast `--share none`, and by the config, which comes first.
    """
    by_name = {fold(account.name): account for account in accounts}

    def folder_of(account: Account) -> str:
        name = PROVIDERS[account.provider].sharing.entries("history")[0].rstrip("/")
        try:
            return os.path.normpath(
                os.path.join(account.real, os.readlink(f"{account.dir}/{name}"))
            )
        except OSError:
            return f"{account.real}/{name}"

    groups: dict[str, set[str]] = collections.defaultdict(set)
    for account in accounts:
        groups[folder_of(account)].add(account.dir)
        if "history" in account.share and fold(account.source) in by_name:
            groups[folder_of(by_name[fold(account.source)])].add(account.dir)
    peers: dict[str, set[str]] = collections.defaultdict(set)
    for group in groups.values():
        for directory in group:
            peers[directory] |= group - {directory}
    return [replace(each, history_peers=tuple(sorted(peers[each.dir]))) for each in accounts]
