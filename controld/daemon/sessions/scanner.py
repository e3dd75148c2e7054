"""Keeping the catalogue of transcripts current. Everything here runs in a thread."""

import collections
import contextlib
import os
import threading
import time

from msgspec import Struct

from controld import system
from controld.model import Account, Summary
from controld.providers import PROVIDERS, disk
from controld.store.catalogue import BATCH, Catalogue, Entry, Scan
from controld.store.database import StoreError

UNREADABLE = Summary(hidden=True)
FEW = 10_000  # Up to this many transcripts, every listing looks at them all.
MANY_NEW = 200  # With more new transcripts than this, a scan pays off.
RESCAN_AFTER = 60  # Seconds.


class Copy(Struct, gc=False):
    """One account's transcript of a session."""

    session: str
    account: Account
    path: str
    modified: float
    size: int
    inode: int


def copy_at(session: str, account: Account, path: str) -> Copy | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return Copy(session, account, path, status.st_mtime, status.st_size, status.st_ino)


def read_entry(copy: Copy) -> Entry:
    try:
        summary = PROVIDERS[copy.account.provider].transcript.summary(copy.path)
    except OSError:
        return Entry(copy.account.key, copy.path, copy.session, 0, 0, UNREADABLE)
    return Entry(copy.account.key, copy.path, copy.session, copy.modified, copy.size, summary)


def activity_of(account: Account) -> str:
    """Changes whenever the account's CLI starts or ends. It is empty while one may be running."""
    paths = PROVIDERS[account.provider].sessions.activity_paths(account)
    stamps = [system.stamp(path) for path in paths]
    just_changed = any(stamp and not system.settled(stamp) for stamp in stamps)
    return "" if just_changed or (stamps[0] and disk.names_in(paths[0])) else repr(stamps)


class Scanner:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self._scanning: dict[str, threading.Lock] = collections.defaultdict(threading.Lock)
        self._wanted: dict[str, Account] = {}  # Those that should be scanned when there is time.

    def summary(self, copy: Copy) -> Summary:
        with contextlib.suppress(StoreError):
            entry = self.catalogue.entry(copy.account.key, copy.path)
            if entry and (entry.modified, entry.size) == (copy.modified, copy.size):
                return entry.summary
        return self.add(copy).summary

    def add(self, copy: Copy) -> Entry:
        entry = read_entry(copy)
        with contextlib.suppress(StoreError):
            self.catalogue.add([entry])
        return entry

    def scanned_at(self, account: Account) -> float:
        """The catalogue has every transcript of the account that was begun before this time."""
        with contextlib.suppress(StoreError):
            last = self.catalogue.scans(account.key).get(account.key)
            if last and last.at <= time.time():
                return last.at
        return 0

    def copies_in(self, account: Account, cwd: str) -> list[Copy]:
        """At least those of this directory. Only what is newer than the last scan is listed."""
        try:
            since, sessions = self.scanned_at(account), self.catalogue.paths_in(account.key, cwd)
        except StoreError:
            since, sessions = 0, {}
        recent = PROVIDERS[account.provider].sessions.transcripts(account, cwd, since)
        new = {path: session for session, path in recent if path not in sessions}
        if len(new) > MANY_NEW:
            self.want(account)
        # A Codex session whose message was edited has several transcripts. The newest counts.
        newest: dict[str, Copy] = {}
        for path, session in (sessions | new).items():
            copy = copy_at(session, account, path)
            if copy and (session not in newest or copy.modified >= newest[session].modified):
                newest[session] = copy
        return list(newest.values())

    def scan(self, account: Account) -> None:
        """Looks at every transcript of the account, and reads those that have changed."""
        with self._scanning[account.key]:
            began, activity = time.time() - system.TICK, activity_of(account)
            known, size = self.catalogue.versions(account.key), 0
            changed: list[Entry] = []
            for session, path in PROVIDERS[account.provider].sessions.transcripts(account):
                copy = copy_at(session, account, path)
                if not copy:
                    continue
                size += 1
                if known.pop(path, None) != (copy.modified, copy.size):
                    changed.append(read_entry(copy))
                if len(changed) >= BATCH:
                    self.catalogue.add(changed)
                    changed.clear()
            self.catalogue.add(changed)
            self.catalogue.finish_scan(account.key, known.keys(), Scan(began, activity, size))

    def update(self, accounts: list[Account]) -> None:
        """Before a listing of everything.

        With very many transcripts, an account on which no CLI has run since its last scan is
        scanned only afterwards. What was changed there by hand then shows one listing later.
        """
        self.catalogue.keep_only({account.key for account in accounts})
        scans, now = self.catalogue.scans(), time.time()
        few = sum(scan.size for scan in scans.values()) <= FEW
        for account in accounts:
            last = scans.get(account.key, Scan())
            if few or not last.activity or last.activity != activity_of(account):
                self.scan(account)
            elif not 0 <= now - last.at < RESCAN_AFTER:
                self.want(account)

    def want(self, account: Account) -> None:
        self._wanted[account.key] = account

    @property
    def has_wanted_scans(self) -> bool:
        return bool(self._wanted)

    def scan_one_wanted(self) -> None:
        self.scan(self._wanted.popitem()[1])
