"""Copying MCP servers, preferences and plugins from one account to another.

`merging` decides. This module reads the files and makes the writes, so that a kill at any moment
leaves each file in its old state or its new one, and no write of a CLI's is lost.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Collection, Iterable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from controld import system
from controld.accounts import links, merging
from controld.accounts.merging import Change, Ledger, Merge, Settings
from controld.accounts.registry import Registry
from controld.accounts.steps import Step
from controld.model import Account, ShareItem
from controld.providers import PROVIDERS, disk
from controld.providers.sharing import PLUGINS, Edit, Setting, SettingsFile
from controld.spelling import quote
from controld.store import files
from controld.text import obstacle, tilde
from shim import Refusal

ITEMS: tuple[ShareItem, ...] = ("preferences", "plugins", "mcp")
PLUGIN_TIMEOUT = 180  # Seconds. A marketplace may have to be cloned.
ATTEMPTS = 5  # To write a file that keeps changing.


class Reader:
    """Reads accounts' settings, and parses a file again only when it has changed."""

    def __init__(self) -> None:
        self.known: dict[str, tuple[system.Stamp, list[Setting]]] = {}

    def in_file(self, file: SettingsFile) -> list[Setting]:
        stamp = system.settled(system.stamp(file.path))
        known_stamp, found = self.known.get(file.path, (None, []))
        if stamp is None or stamp != known_stamp:
            if os.path.islink(file.path) and not os.path.exists(file.path):
                raise Refusal(f"the link {tilde(file.path)} is broken. Restore what it led to")
            try:
                found = disk.parse_strictly(file.path, file.parse) or []
            except OSError as error:
                raise Refusal(obstacle(error)) from None
            if stamp:
                self.known[file.path] = stamp, found
        return found

    def settings(self, account: Account) -> Settings:
        sharing = PROVIDERS[account.provider].sharing
        found = sharing.plugins().installed(account)
        for file in sharing.files(account):
            found += self.in_file(file)
        return {setting.key: setting for setting in found}


class Plan(Struct, frozen=True):
    changes: list[Change]
    ledger: Ledger  # As it should be saved.
    is_saved: bool
    source: Settings
    target: Settings

    def due(self, guarded_too: bool) -> list[Change]:
        possible = (change for change in self.changes if not change.obstacle)
        return [change for change in possible if guarded_too or not change.guarded]


class Outcome(Struct):
    made: list[Change] = []
    failed: list[tuple[Change, str]] = []
    pending: list[Change] = []  # They wait until the account's CLI has quit.


def replace_unless_changed(path: str, data: bytes, read_at: system.Stamp | None) -> bool:
    """Unlike `files.write`, it looks for someone else's write at the last moment."""
    real = os.path.realpath(path)
    if read_at and not os.access(real, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    # The name is always the same, so that what a kill leaves behind goes with the next write.
    staged = f"{real}.turnout-new"
    files.remove(staged)
    try:
        with open(os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            if read_at:
                os.fchmod(file.fileno(), stat.S_IMODE(os.stat(real).st_mode))
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if system.stamp(real) != read_at:
            return False
        os.replace(staged, real)
        return True
    finally:
        files.remove(staged)


def write_changes(file: SettingsFile, changes: list[Change]) -> list[Change]:
    """Returns those that were made. One is dropped if the account has just changed that setting."""
    for _ in range(ATTEMPTS):
        with file.lock(file.path):
            stamp = system.stamp(file.path)
            data = disk.content(file.path) if stamp else None
            try:
                found = [] if data is None else file.parse(data)
                now = {setting.key: setting for setting in found}
                valid = [each for each in changes if now.get(each.setting.key) == each.before]
                if not valid:
                    return []
                edited = file.edit(data, [Edit(each.verb, each.setting) for each in valid])
            except (ValueError, msgspec.DecodeError) as error:
                raise Refusal(f"{tilde(file.path)} is left as it is, because {error}") from None
            if any(each.setting.secret for each in valid) and stamp:
                os.chmod(file.path, stat.S_IMODE(os.stat(file.path).st_mode) & 0o700)
            if replace_unless_changed(file.path, edited, stamp):
                return valid
    raise BlockingIOError(errno.EAGAIN, "another program keeps changing it", file.path)


class Copier:
    """Keeps one account's copies of another's settings up to date.

    With `once`, no ledger is kept: what the target lacks is copied, and becomes its own.
    """

    def __init__(
        self,
        registry: Registry,
        source: Account,
        target: Account,
        reader: Reader | None = None,
        once: bool = False,
    ) -> None:
        self.registry, self.source, self.target = registry, source, target
        self.reader, self.once = reader or Reader(), once
        self.sharing = PROVIDERS[target.provider].sharing
        self.items = [item for item in target.share if item in ITEMS]
        self.path = f"{registry.places['state']}/copied/{merging.digest(target.key)}.json"
        self.unsaved = Ledger(merging.VERSION)  # The ledger of a copy that is made once.
        self.answers: dict[str, bool] = {}  # What the user has just said, as in the ledger.
        self.restored: Collection[ShareItem] = ()  # Items whose removed copies are to come back.

    def objection(self) -> str | None:
        """Why nothing may be copied between the two."""
        return links.absence(self.source, self.target) or self.circle() or self.foreign_link()

    def circle(self) -> str | None:
        """Two accounts that copied from each other would bring back what either removes."""
        upstream: Account | None = self.source
        for _ in range(len(self.registry.by_key)):
            if self.once or not upstream or not set(upstream.share) & set(self.items):
                break
            upstream = self.registry.named(upstream.provider, upstream.source)
            if upstream and upstream.key == self.target.key:
                return (
                    f"{self.source.name} copies from {self.target.name} in turn. Stop one of "
                    f"them, as with: ctl sync {quote(self.source.full_name)} --share none"
                )
        return None

    def foreign_link(self) -> str | None:
        """A write through a link must not reach a third account."""
        for file in self.sharing.files(self.target):
            real = os.path.realpath(file.path) if os.path.islink(file.path) else None
            if not real or real in self.real_files(self.source):
                continue
            for other in self.registry.of(self.target.provider):
                if other.key != self.target.key and real in self.real_files(other):
                    return f"{tilde(file.path)} is a link to the settings of {other.name}"
        return None

    def real_files(self, account: Account) -> list[str]:
        return [os.path.realpath(file.path) for file in self.sharing.files(account)]

    def preference_links(self) -> list[Step]:
        """A few preferences are whole files, which are linked as soon as the source has them."""
        items: tuple[ShareItem, ...] = ("preferences",) if "preferences" in self.items else ()
        return links.plan(self.source, self.target, items)

    def watched_paths(self) -> list[str]:
        """While none of these changes, nothing becomes due by itself."""
        both = [*self.sharing.files(self.source), *self.sharing.files(self.target)]
        linked = [f"{self.source.dir}/{entry}" for entry in self.sharing.entries("preferences")]
        return [self.path, *(file.path for file in both), *linked]

    def load(self) -> Ledger:
        data = None if self.once else files.read(self.path)
        try:
            ledger = self.unsaved if data is None else msgspec.json.decode(data, type=Ledger)
        except msgspec.DecodeError:
            raise Refusal(
                f"{tilde(self.path)} is damaged. Delete it, and what was copied so far becomes "
                f"{self.target.name}'s own"
            ) from None
        if ledger.version > merging.VERSION:
            raise Refusal(f"{tilde(self.path)} was written by a newer turnout. Upgrade")
        return ledger

    def save(self, ledger: Ledger) -> None:
        if self.once:
            self.unsaved = ledger
        else:
            files.write(self.path, msgspec.json.encode(ledger))

    def with_answers(self, ledger: Ledger) -> Ledger:
        """What the user said about one source's servers says nothing about another's."""
        earlier = ledger.answers if ledger.source == self.source.key else {}
        answers = earlier | self.answers
        return replace(ledger, source=self.source.key if answers else "", answers=answers)

    def plan(self) -> Plan:
        """Writes nothing. Refuses where a file cannot be read, which never counts as empty."""
        objection = self.objection()
        if objection:
            raise Refusal(objection)
        saved = self.load()
        source, target = self.reader.settings(self.source), self.reader.settings(self.target)
        ledger = merging.reconciled(self.with_answers(saved), source, target)
        ledger = merging.without_removals(ledger, source, target, self.restored)
        changes = Merge(ledger, source, target).changes(self.items)
        # An editor may take a file away for a moment, which is no reason to remove anything.
        gone = [
            file.name for file in self.sharing.files(self.source) if not system.stamp(file.path)
        ]
        changes = [
            replace(change, guarded=True) if change.setting.file in gone else change
            for change in changes
        ]
        return Plan(changes, ledger, ledger == saved, source, target)

    def update(self, guarded_too: bool) -> tuple[Plan, Outcome]:
        """Makes the changes that are due. Returns the plan that it began with, and what it did."""
        plan = self.plan()
        if plan.is_saved and not plan.due(guarded_too):
            return plan, Outcome()
        with files.locked(f"{self.path}.lock", PLUGIN_TIMEOUT):
            if self.sharing.unlocked_writers(self.target):
                # What the user has just asked for is kept for the update that follows.
                ledger = self.with_answers(self.load())
                self.save(merging.without_removals(ledger, plan.source, plan.target, self.restored))
                return plan, Outcome(pending=plan.due(guarded_too))
            # The files are read again, now that no CLI is about to replace them.
            plan, outcome = self.plan(), Outcome()
            due = plan.due(guarded_too)
            ledger = merging.intending(plan.ledger, due)
            self.save(ledger)
            if due:
                self.change_plugins(plan, due, outcome)
                self.change_files(due, outcome)
                self.settle(ledger, outcome.made)
        return plan, outcome

    def settle(self, ledger: Ledger, made: Iterable[Change]) -> None:
        revisions = {
            merging.entry(change.setting.key): change.setting.revision
            for change in made
            if change.setting.revision
        }
        ledger = replace(ledger, revisions=ledger.revisions | revisions)
        # A CLI that started during the write may yet save an older file over it. The ledger then
        # stays open, so that the next update makes the change again.
        if not self.sharing.unlocked_writers(self.target):
            source, target = self.reader.settings(self.source), self.reader.settings(self.target)
            ledger = merging.reconciled(ledger, source, target)
        self.save(ledger)

    def change_files(self, due: list[Change], outcome: Outcome) -> None:
        failed = {change.setting.key for change, _ in outcome.failed}
        for file in self.sharing.files(self.target):
            changes = [
                change
                for change in due
                if change.setting.file == file.name and change.setting.follows not in failed
            ]
            if not changes:
                continue
            # Plugins can take a while, in which a CLI may have started.
            if outcome.made and self.sharing.unlocked_writers(self.target):
                outcome.pending += changes
                continue
            try:
                outcome.made += write_changes(file, changes)
            except Refusal as refusal:
                outcome.failed += [(change, str(refusal)) for change in changes]
            except OSError as error:
                cause = f"{tilde(file.path)}: {error.strerror}"
                outcome.failed += [(change, cause) for change in changes]

    def change_plugins(self, plan: Plan, due: list[Change], outcome: Outcome) -> None:
        refreshed = set()
        for change in due:
            setting = change.setting
            if setting.file != PLUGINS:
                continue
            if self.sharing.unlocked_writers(self.target):
                outcome.pending.append(change)
                continue
            if any(setting.needs == other.setting.key for other, _ in outcome.failed):
                outcome.failed.append((change, "its marketplace could not be added"))
                continue
            # The account's own catalogue may be too old to know this plugin, or this version.
            market = plan.target.get(setting.needs) if setting.needs else None
            if market and change.verb != "remove" and market.key not in refreshed:
                refreshed.add(market.key)
                with contextlib.suppress(Refusal):
                    self.run_cli(self.sharing.plugins().refresh(market))
            try:
                self.run_cli(self.sharing.plugins().command(Edit(change.verb, setting)))
            except Refusal as refusal:
                outcome.failed.append((change, str(refusal)))
                continue
            outcome.made.append(change)
            if change.verb == "change":
                self.keep_switched_off(plan, setting)

    def keep_switched_off(self, plan: Plan, plugin: Setting) -> None:
        """Updating a plugin can switch it on again."""
        for switch in plan.target.values():
            for file in self.sharing.files(self.target):
                if switch.follows == plugin.key and switch.file == file.name:
                    write_changes(file, [Change("add", switch, None)])

    def run_cli(self, args: list[str] | None) -> None:
        if args is None:
            return
        from controld.accounts import commands  # It would slow a sync that has nothing to do.

        cli = commands.official_cli(self.registry, self.target, os.environ)
        try:
            commands.output(cli, args, PLUGIN_TIMEOUT)
        except Refusal:
            # The CLI's own words are not repeated, since they can quote a secret.
            words = ["ctl", "run", self.target.full_name, self.target.provider, *args]
            raise Refusal(f"the CLI failed. To see why: {' '.join(map(quote, words))}") from None


def copiers(registry: Registry, reader: Reader) -> list[Copier]:
    """One for each account that has settings copied to it."""
    found = []
    for target in registry.all():
        source = registry.named(target.provider, target.source)
        if source and source.key != target.key and set(target.share) & set(ITEMS):
            found.append(Copier(registry, source, target, reader))
    return found
