"""Deciding what to copy from one account's settings to another's. Nothing here does I/O.

It is a three-way merge. The ledger says which of the target's settings turnout put there, and
only those are ever changed or removed.
"""

import hashlib
from collections.abc import Collection
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from controld.model import ShareItem
from controld.providers.sharing import Key, Setting, Verb

Settings = dict[Key, Setting]
# What stands in a change's way. `own` and `removed` are the account's own choices.
Obstacle = Literal["own", "removed", "unconfirmed", "objection", "marketplace"]
VERSION = 1
REMOVING = ""  # Stands in the ledger in place of a hash.


class Ledger(Struct, frozen=True, omit_defaults=True):
    """What was copied to one account. Settings stand in it only as hashes, by their keys' hash."""

    version: int
    source: str = ""  # The key of the account about whose servers the user was asked.
    copied: dict[str, str] = {}
    # This is saved before each write, so that a copy is recognised even after a crash.
    copying: dict[str, str] = {}
    revisions: dict[str, str] = {}  # The source's version of each plugin when it was copied.
    answers: dict[str, bool] = {}  # Whether a server that may hold a secret may travel.


class Change(Struct, frozen=True):
    verb: Verb
    setting: Setting  # The source's, or for a removal the target's.
    before: Setting | None  # What the target has now.
    obstacle: Obstacle | None = None
    guarded: bool = False  # It happens only at `ctl sync`.


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def entry(key: Key) -> str:
    return digest("\0".join(key))


def is_copy(ledger: Ledger, setting: Setting) -> bool:
    return ledger.copied.get(entry(setting.key)) == digest(setting.content)


def reconciled(ledger: Ledger, source: Settings, target: Settings) -> Ledger:
    """The ledger as the files now bear it out. A copy that the account has edited is its own."""
    copied = {}
    for key, setting in target.items():
        name, found = entry(key), digest(setting.content)
        as_written = found in (ledger.copied.get(name), ledger.copying.get(name))
        # Both accounts may have had the same edit, as from `ctl statusline --install`.
        as_source = name in ledger.copied and same(source.get(key), setting)
        if as_written or as_source:
            copied[name] = found
    # A copy that the account has removed is remembered, so that it does not come back.
    for name in map(entry, source.keys() - target.keys()):
        if name in ledger.copied and ledger.copying.get(name) != REMOVING:
            copied[name] = ledger.copied[name]
    revisions = {name: value for name, value in ledger.revisions.items() if name in copied}
    return replace(ledger, copied=copied, copying={}, revisions=revisions)


def intending(ledger: Ledger, changes: list[Change]) -> Ledger:
    """The ledger that is saved before these changes are written."""
    copying = {}
    for change in changes:
        is_removal = change.verb == "remove"
        copying[entry(change.setting.key)] = (
            REMOVING if is_removal else digest(change.setting.content)
        )
    return replace(ledger, copying=copying)


def without_removals(
    ledger: Ledger, source: Settings, target: Settings, items: Collection[ShareItem]
) -> Ledger:
    """Forgets which copies of these items the account removed, so that they come back."""
    removed = {entry(key) for key in source.keys() - target.keys() if source[key].item in items}
    kept = {name: value for name, value in ledger.copied.items() if name not in removed}
    return replace(ledger, copied=kept)


def same(one: Setting | None, other: Setting) -> bool:
    return one is not None and one.content == other.content


def is_guarded(verb: Verb, setting: Setting, before: Setting | None) -> bool:
    if verb == setting.harmless:
        return False
    if verb == "change" and before:
        return setting.guarded != before.guarded or setting.revision != before.revision
    return setting.guarded is not None


class Merge:
    """The ledger must be reconciled with these settings."""

    def __init__(self, ledger: Ledger, source: Settings, target: Settings) -> None:
        self.ledger, self.source, self.target = ledger, source, target
        self.own_groups = {
            setting.group for setting in target.values() if setting.group and self.is_own(setting)
        }

    def is_own(self, present: Setting) -> bool:
        """Whether the account itself has chosen otherwise than the source."""
        return not is_copy(self.ledger, present) and not same(self.source.get(present.key), present)

    def is_outdated(self, wanted: Setting, present: Setting) -> bool:
        """Whether the source has updated a plugin since it was copied."""
        if wanted.revision == present.revision:
            return False
        seen = self.ledger.revisions.get(entry(wanted.key))
        return is_copy(self.ledger, present) and wanted.revision != seen

    def overrides_own(self, setting: Setting) -> bool:
        """Whether it would hide or switch off a server that is the account's own."""
        found = (self.target[key] for key in setting.overrides if key in self.target)
        return any(self.is_own(each) for each in found)

    def obstacle(self, wanted: Setting, present: Setting | None) -> Obstacle | None:
        if self.overrides_own(wanted):
            return "own"
        if present and not present.replaceable and not is_copy(self.ledger, present):
            return "own"
        if not present and entry(wanted.key) in self.ledger.copied:
            return "removed"
        if not present and wanted.group in self.own_groups:
            return "own"
        if wanted.objection:
            return "objection"
        if wanted.secret and not self.ledger.answers.get(entry(wanted.key)):
            return "unconfirmed"
        market = self.source.get(wanted.needs) if wanted.needs else None
        # Under the same name, another marketplace would supply another plugin.
        if market and not same(self.target.get(market.key), market):
            return "marketplace" if self.obstacle(market, self.target.get(market.key)) else None
        return None

    def may_follow(self, plugin: Key) -> bool:
        """Only a plugin that turnout installs is switched off with the source's."""
        if plugin in self.target:
            return is_copy(self.ledger, self.target[plugin])
        return plugin in self.source and not self.obstacle(self.source[plugin], None)

    def arrival(self, wanted: Setting) -> Change | None:
        present = self.target.get(wanted.key)
        if present and same(present, wanted) and not self.is_outdated(wanted, present):
            return None
        if wanted.follows and not self.may_follow(wanted.follows):
            return None
        verb: Verb = "change" if present else "add"
        guarded = is_guarded(verb, wanted, present)
        return Change(verb, wanted, present, self.obstacle(wanted, present), guarded)

    def removal(self, present: Setting) -> Change | None:
        is_wanted = present.key in self.source and not self.overrides_own(present)
        if is_wanted or not is_copy(self.ledger, present):
            return None
        if present.follows and present.follows not in self.source:
            return None  # It goes with its plugin, which must not be switched on meanwhile.
        # Removing a marketplace would take the account's own plugins from it along.
        users = (each for each in self.target.values() if each.needs == present.key)
        if present.item == "plugins" and not all(is_copy(self.ledger, each) for each in users):
            return None
        return Change("remove", present, present, guarded=is_guarded("remove", present, present))

    def changes(self, items: Collection[ShareItem]) -> list[Change]:
        """In an order that works: a marketplace comes before its plugins, and goes after them."""
        arrivals = [self.arrival(each) for each in self.source.values() if each.item in items]
        leaving = [each for each in reversed(self.target.values()) if each.item in items]
        return [change for change in [*arrivals, *map(self.removal, leaving)] if change]
