"""Sharing set-up between accounts by links, from an allow-list.

What an account already has is never overwritten.
"""

import filecmp
import os
from collections.abc import Iterator
from typing import Literal, get_args

from msgspec import Struct

from controld.model import Account, ShareItem
from controld.providers import PROVIDERS, disk
from controld.store import copies, files
from controld.text import quote, tilde
from shim import Refusal


class Step(Struct, frozen=True):
    # `differs` and `withheld` need the user. `missing` cannot be linked, so its detail is the
    # official command that adds it.
    action: Literal["link", "differs", "withheld", "missing"]
    what: str
    detail: str
    path: str | None = None
    target: str | None = None


def is_empty(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path) and not os.listdir(path)


def for_entry(item: ShareItem, entry: str, source: Account, target: Account) -> Iterator[Step]:
    folder, name = entry.endswith("/"), entry.rstrip("/")
    # The final real file: a CLI that saves through a link to a link breaks the chain.
    real, path = os.path.realpath(f"{source.dir}/{name}"), f"{target.dir}/{name}"
    if os.path.realpath(path) == real and (os.path.exists(real) or not folder):
        return
    if not os.path.exists(real) and not (folder and not os.path.islink(f"{source.dir}/{name}")):
        return
    if disk.leads_to_credential(real) or disk.leads_to_credential(path):
        yield Step("withheld", name, "it leads to a credential")
    elif not os.path.exists(path) or is_empty(path):
        yield Step("link", entry, f"to {tilde(real)}", path, real)
    elif item == "setup" and os.path.isdir(path) and not os.path.islink(path):
        for child in sorted(disk.names_in(real)):
            if not child.startswith("."):
                yield from for_entry(item, f"{name}/{child}", source, target)
    elif not (
        os.path.isfile(path) and os.path.isfile(real) and filecmp.cmp(path, real, shallow=False)
    ):
        remedy = f"To share it, merge {tilde(path)} into {tilde(real)} and delete it"
        yield Step("differs", name, f"{target.name} has its own. {remedy}")
    else:
        yield Step("link", entry, f"to {tilde(real)}, in place of an identical copy", path, real)


def plan(source: Account, target: Account, items: tuple[ShareItem, ...]) -> list[Step]:
    sharing = PROVIDERS[target.provider].sharing
    steps: list[Step] = []
    for item in sorted(items, key=get_args(ShareItem).index):
        found = [
            step
            for entry in sharing.entries(item)
            for step in for_entry(item, entry, source, target)
        ]
        # Settings that are about to be shared bring their retention with them.
        linked = [step.what for step in steps if step.action == "link"]
        settled = item == "history" and sharing.entries("settings")[0] in linked
        try:
            objection = None if settled else sharing.objection(item, source, target)
        except Refusal as refusal:
            objection = str(refusal)
        if not objection and item == "history":  # Half of it would be worse than none.
            stuck = [
                step
                for step in found
                if step.action != "link" and os.path.isdir(f"{target.dir}/{step.what}")
            ]
            objection = f"{stuck[0].what}: {stuck[0].detail}" if stuck else None
        steps += [Step("withheld", item, objection)] if objection else found
    return steps


def unlinkable(source: Account, target: Account) -> list[Step]:
    sharing = PROVIDERS[target.provider].sharing
    try:
        own, theirs = sharing.extras(target), sharing.extras(source)
    except Refusal as refusal:
        return [Step("withheld", "MCP servers and plugins", str(refusal))]
    run = ["ctl", "run", target.full_name, target.provider]
    return [
        Step("missing", what, " ".join(map(quote, run + args)))
        for what, args in theirs.items()
        if what not in own
    ]


def apply(steps: list[Step]) -> None:
    for step in steps:
        if step.action == "link" and step.path and step.target:
            if step.what.endswith("/"):
                os.makedirs(step.target, 0o700, exist_ok=True)
            if is_empty(step.path):
                os.rmdir(step.path)
            files.remove(staged := step.path + copies.STAGED)
            os.symlink(step.target, staged)
            os.replace(staged, step.path)


def unlike(one: Account, other: Account) -> list[str]:
    """What a session would find different in its set-up after a move between the two."""

    def content(path: str) -> object:
        if os.path.isdir(path):
            return sorted(name for name in disk.names_in(path) if not name.startswith(".")) or None
        return None if disk.leads_to_credential(path) else files.read(path)

    entries = PROVIDERS[one.provider].sharing.entries("setup")
    differing = [
        name for name in entries if content(f"{one.dir}/{name}") != content(f"{other.dir}/{name}")
    ]
    return differing + [
        step.what for pair in [(one, other), (other, one)] for step in unlinkable(*pair)
    ]
