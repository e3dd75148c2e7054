"""Finding a session's copies, and the one that is current. Everything here runs in a thread."""

import contextlib
import functools
import os
from collections.abc import Iterator

from msgspec import Struct

from controld.accounts import logins
from controld.accounts.registry import Registry
from controld.daemon.sessions.scanner import Copy, Scanner, copy_at
from controld.model import Account, Invocation, Summary
from controld.providers import PROVIDERS
from controld.rules.copies import account_to_continue_on
from controld.store import copies
from controld.store.database import StoreError
from controld.store.ownership import Ownership


class Latest(Struct, frozen=True):
    """The session that `--continue` means."""

    copy: Copy
    must_name: bool  # Left to itself, the CLI might open another session.


@functools.lru_cache(1024)
def continues(provider: str, first: tuple[str, float], second: tuple[str, float]) -> bool:
    """Whether the second transcript has all of the first's conversation, and more.

    Each is a path and its time of change, so that an answer is kept only while both stay the same.
    """
    message_id = PROVIDERS[provider].transcript.message_id
    return copies.compare(first[0], second[0], message_id) == "ahead"


def went_further(copy: Copy, other: Copy) -> bool:
    """Whether more was said in this copy than in the other, as happens without the shims."""
    if copy.size == other.size or (copy.size < other.size and copy.modified < other.modified):
        return False
    if os.path.basename(copy.path) != os.path.basename(other.path):
        return False
    versions = (other.path, other.modified), (copy.path, copy.modified)
    return continues(copy.account.provider, *versions)


class Finder:
    def __init__(self, registry: Registry, scanner: Scanner, ownership: Ownership) -> None:
        self._registry, self._scanner, self._ownership = registry, scanner, ownership

    def copies_of(
        self, provider: str, session: str, cwd: str | None = None, known: Copy | None = None
    ) -> list[Copy]:
        """One for each account that holds the session.

        A copy has the same place in every account's dir. So once one place is known, from the
        catalogue or from the directory, no account needs to be searched.
        """
        accounts, kept = self._registry.of(provider), PROVIDERS[provider].sessions
        places = {kept.expected_path(session, cwd) if cwd else None}
        paths = [(known.account.key, known.path)] if known else []
        with contextlib.suppress(StoreError):
            paths += self._scanner.catalogue.paths_of(session)
        for key, path in paths:
            if holder := self._registry.by_key.get(key):
                places.add(path[len(holder.dir) + 1 :])
        there: dict[Account, list[str]] = {}
        for place in sorted(filter(None, places)):
            for account in accounts:
                path = f"{account.dir}/{place}"
                if os.access(path, os.F_OK):
                    there.setdefault(account, []).append(path)
        found = [self._newest_transcript(each, session, held) for each, held in there.items()]
        return list(filter(None, found)) or self._search(accounts, session)

    def _newest_transcript(self, account: Account, session: str, paths: list[str]) -> Copy | None:
        kept = PROVIDERS[account.provider].sessions
        scanned_at = self._scanner.scanned_at(account)
        if not scanned_at:  # Until then, the provider may have to look in every folder.
            self._scanner.want(account)
        path = kept.newest_transcript(account, session, paths, scanned_at)
        return copy_at(session, account, path)

    def _search(self, accounts: list[Account], session: str) -> list[Copy]:
        found = []
        for account in accounts:
            path = PROVIDERS[account.provider].sessions.find(account, session)
            if path and (copy := copy_at(session, account, path)):
                found.append(copy)
                self._scanner.want(account)
        return found

    def current(self, held: list[Copy]) -> Copy:
        """The copy of the account that last ran the session, unless another has gone further."""
        if len(held) == 1:
            return held[0]
        owner = self._ownership.owner(held[0].account.provider, held[0].session)
        best = next((copy for copy in held if copy.account.key == owner), None)
        best = best or self._likeliest_owner(held)
        for copy in held:
            if went_further(copy, best):
                best = copy
        return best

    def _likeliest_owner(self, held: list[Copy]) -> Copy:
        """For a session that turnout has never seen run."""
        creator = self._scanner.summary(held[0]).creator

        def rank(copy: Copy) -> tuple[bool, float, bool, bool]:
            account = copy.account
            login = logins.identity(self._registry, account).login
            made_it = creator is not None and login == creator
            own_folder = not PROVIDERS[account.provider].sessions.is_shared(account)
            return self._registry.adopted(account), copy.modified, made_it, own_folder

        return max(held, key=rank)

    def latest(
        self, selected: Account, reach: list[Account], call: Invocation, cwd: str | None
    ) -> Latest | None:
        """The newest session of the accounts in `reach`, wherever it has been moved since."""
        provider, moved = selected.provider, self._ownership.moved_sessions()
        by_session: dict[str, list[Copy]] = {}
        for copy in self._candidates(reach, None if call.anywhere else cwd):
            by_session.setdefault(copy.session, []).append(copy)
        # A session that was moved may have gone on elsewhere, which makes it newer.
        were_moved = moved.intersection(by_session)
        for session in were_moved:
            by_session[session] = self.copies_of(provider, session, known=by_session[session][0])
        groups = list(filter(None, by_session.values()))
        any_copied = bool(were_moved) or any(
            len(held) > 1 and len({copy.inode for copy in held}) > 1 for held in groups
        )
        for newest in sorted(map(self.current, groups), key=lambda copy: -copy.modified):
            if not self._suits(self._scanner.summary(newest), call, cwd):
                continue
            held = self.copies_of(provider, newest.session, known=newest)
            if chosen := self._copy_to_continue(selected, reach, held or [newest]):
                elsewhere = chosen.account.key != selected.key
                return Latest(chosen, must_name=any_copied or elsewhere or chosen.session in moved)
        return None

    def _candidates(self, reach: list[Account], cwd: str | None) -> Iterator[Copy]:
        for account in reach:
            if cwd:
                yield from self._scanner.copies_in(account, cwd)
                continue
            for session, path in PROVIDERS[account.provider].sessions.transcripts(account):
                if copy := copy_at(session, account, path):
                    yield copy

    @staticmethod
    def _suits(summary: Summary, call: Invocation, cwd: str | None) -> bool:
        if summary.hidden or (summary.scripted and not call.scripted_too):
            return False
        return call.anywhere or summary.cwd == cwd

    def _copy_to_continue(
        self, selected: Account, reach: list[Account], held: list[Copy]
    ) -> Copy | None:
        current, by_account = self.current(held), {copy.account.key: copy for copy in held}
        key = account_to_continue_on(
            selected.key,
            reachable={account.key for account in reach},
            current=current.account.key,
            holders=by_account,
            same_file={copy.account.key for copy in held if copy.inode == current.inode},
            moved_from=self._ownership.moves(selected.provider, current.session),
        )
        return by_account[key] if key else None
