"""The owner of what is known about sessions on disk."""

import functools
import time
from collections.abc import Callable
from typing import TypeVar

from controld.accounts import commands
from controld.accounts.registry import Registry
from controld.daemon.events import EventBus
from controld.daemon.runtime import Runtime
from controld.daemon.sessions.finder import Finder, Latest
from controld.daemon.sessions.listing import Listing
from controld.daemon.sessions.scanner import Copy, Scanner, copy_at
from controld.daemon.usage.prober import Prober
from controld.model import Account, Invocation, Receipt
from controld.providers import PROVIDERS
from controld.store import copies
from controld.store.catalogue import Catalogue
from controld.store.database import PATIENT, StoreError
from controld.store.ownership import EVERY_SESSION, Ownership
from shim import Refusal

T = TypeVar("T")


class SessionIndex:
    """The only writer of the catalogue, of sessions' owners and of providers' rejections.

    A rejection is a provider's refusal to go on with a session under another account. It is final.
    """

    def __init__(
        self,
        runtime: Runtime,
        registry: Registry,
        ownership: Ownership,
        prober: Prober,
        events: EventBus,
    ) -> None:
        self._runtime, self._ownership = runtime, ownership
        self._prober, self._events = prober, events
        self._scanner = Scanner(Catalogue(runtime.places["state"]))
        self._finder = Finder(registry, self._scanner, ownership)
        self._scanning = False
        self.listing = Listing(registry, self._scanner, self._finder)  # For use in a thread.

    async def look_up(
        self, provider: str, session: str, cwd: str | None
    ) -> tuple[Copy, list[Copy]] | None:
        """The current copy of a session, and all of its copies."""

        def search() -> tuple[Copy, list[Copy]] | None:
            held = self._finder.copies_of(provider, session, cwd)
            return (self._finder.current(held), held) if held else None

        return await self._runtime.in_thread(search)

    async def went_on_at(self, account: Account, session: str, cwd: str | None) -> Account | None:
        """The account whose copy has conversation that this account's copy lacks, if any."""
        found = await self.look_up(account.provider, session, cwd)
        own = next((copy for copy in found[1] if copy.account == account), None) if found else None
        if not found or not own or own.inode == found[0].inode:
            return None
        message_id = PROVIDERS[account.provider].transcript.message_id
        relation = await self._runtime.in_thread(
            copies.compare, own.path, found[0].path, message_id
        )
        return found[0].account if relation in ("ahead", "diverged") else None

    async def latest(
        self, selected: Account, reach: list[Account], call: Invocation, cwd: str | None
    ) -> Latest | None:
        return await self._runtime.in_thread(self._finder.latest, selected, reach, call, cwd)

    async def owner(self, provider: str, session: str) -> str | None:
        return await self._runtime.in_thread(self._ownership.owner, provider, session)

    async def moves(self, provider: str, session: str) -> dict[str, float]:
        """The keys of the accounts that a session was moved from, and when."""
        return await self._quickly(functools.partial(self._ownership.moves, provider, session))

    async def rejections(self, session: str) -> dict[str, str]:
        """The provider's reason, by the key of each account that refused this session."""
        return await self._quickly(functools.partial(self._ownership.rejections, session))

    async def _quickly(self, read: Callable[[float], T]) -> T:
        """A small read. It needs a thread only where it has to wait for a lock."""
        try:
            return read(0)
        except StoreError:
            return await self._runtime.in_thread(read, PATIENT)

    def claim(self, account: Account, session: str, at: float) -> None:
        """Notes that this account ran the session."""
        self._ownership.claim_soon(account, session, at)

    async def give_back(self, account: Account, session: str) -> None:
        await self._runtime.in_thread(self._ownership.claim, account, session, time.time())

    async def record_move(self, source: Account, target: Account, session: str) -> None:
        def record() -> None:
            self._ownership.record_move(source, target, session, time.time())
            for account in source, target:
                path = PROVIDERS[account.provider].sessions.find(account, session)
                if path and (copy := copy_at(session, account, path)):
                    self._scanner.add(copy)

        await self._runtime.in_thread(record)

    async def record_rejection(
        self, receipt: Receipt, account: Account, session: str, reason: str
    ) -> None:
        await self._runtime.in_thread(self._ownership.record_rejection, account, session, reason)
        self._events.emit("refusal", receipt, reason, once=f"refused:{account.key}:{session}")

    async def blanket_rejection(self, account: Account) -> str | None:
        """Asks the CLI whether this account refuses the sessions of all others, and why."""
        try:
            ask = functools.partial(commands.output, self._prober.cli_of(account))
            kept = PROVIDERS[account.provider].sessions
            return await self._runtime.in_thread(kept.blanket_rejection, ask)
        except Refusal:
            return None

    async def standing_rejection(self, account: Account, session: str) -> str | None:
        """An earlier rejection that still holds. A blanket one does while its cause is there."""
        reason = (await self.rejections(session)).get(account.key)
        if not reason and account.key in await self.rejections(EVERY_SESSION):
            return await self.blanket_rejection(account)
        return reason

    def scan_in_background(self) -> None:
        """Does the scans that no answer had to wait for."""

        async def scan_wanted() -> None:
            try:
                while self._scanner.has_wanted_scans:
                    await self._runtime.in_thread(self._scanner.scan_one_wanted)
            finally:
                self._scanning = False

        if self._scanner.has_wanted_scans and self._runtime.resident and not self._scanning:
            self._scanning = True
            self._runtime.spawn(scan_wanted)
