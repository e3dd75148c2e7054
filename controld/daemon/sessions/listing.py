"""The list of sessions across accounts, each once. Everything here runs in a thread."""

from collections.abc import Iterator

from controld.accounts.registry import Registry
from controld.daemon.sessions.finder import Finder
from controld.daemon.sessions.scanner import Copy, Scanner, copy_at
from controld.model import Summary
from shim import Refusal

Listed = tuple[Copy, Summary]
ID_LENGTHS = (8, 13, 18)  # Where an id may be cut short.


class Listing:
    def __init__(self, registry: Registry, scanner: Scanner, finder: Finder) -> None:
        self._registry, self._scanner, self._finder = registry, scanner, finder

    def of_directory(self, cwd: str) -> list[Listed]:
        """Newest first."""
        by_session: dict[str, list[Copy]] = {}
        for account in self._registry.all():
            for copy in self._scanner.copies_in(account, cwd):
                by_session.setdefault(copy.session, []).append(copy)
        found = [self._current_with_summary(held) for held in by_session.values()]
        shown = [(copy, about) for copy, about in found if not about.hidden and about.cwd == cwd]
        return sorted(shown, key=lambda pair: -pair[0].modified)

    def _current_with_summary(self, held: list[Copy]) -> Listed:
        current = self._finder.current(held)
        return current, self._scanner.summary(current)

    def everywhere(self) -> Iterator[Listed]:
        """Newest first, and read only as far as the caller goes."""
        self._scanner.update(self._registry.all())
        for entry, copies in self._scanner.catalogue.newest_first():
            account = self._registry.by_key.get(entry.account)
            if not account or entry.summary.hidden:
                continue
            if copies > 1:
                current = self._current(entry.session)
                if not current or (current.account.key, current.path) != (account.key, entry.path):
                    continue
            copy = Copy(entry.session, account, entry.path, entry.modified, entry.size, inode=0)
            yield copy, entry.summary

    def count_everywhere(self) -> int:
        return self._scanner.catalogue.count_sessions()

    def _current(self, session: str) -> Copy | None:
        held = []
        for key, path in self._scanner.catalogue.paths_of(session):
            account = self._registry.by_key.get(key)
            if account and (copy := copy_at(session, account, path)):
                held.append(copy)
        return self._finder.current(held) if held else None

    def short_id(self, session: str) -> str:
        """A beginning of the id that no other known session shares."""
        for length in ID_LENGTHS:
            if set(self._scanner.catalogue.sessions_beginning(session[:length], 2)) <= {session}:
                return session[:length]
        return session

    def resolve(self, text: str, cwd: str | None) -> Listed:
        """The session that a SESSION on the command line means."""
        text = text.strip().lower()
        if text == "last":
            newest = next(iter(self.of_directory(cwd) if cwd else self.everywhere()), None)
            if not newest:
                remedy = "See the others with: ctl sessions --all"
                raise Refusal(f"no session was run in this directory. {remedy}")
            return newest
        self._scanner.update(self._registry.all())
        is_id = text.isascii() and text.replace("-", "").isalnum()
        matches = self._scanner.catalogue.sessions_beginning(text, 1000) if is_id else []
        if len(matches) > 1:
            raise Refusal(f'"{text}" begins the ids of {len(matches)} sessions. Type more of it.')
        current = self._current(matches[0]) if matches else None
        if not current:
            remedy = "See those that do with: ctl sessions --all"
            raise Refusal(f'no session "{text}" has a transcript. {remedy}')
        return current, self._scanner.summary(current)
