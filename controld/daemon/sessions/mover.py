"""Taking a session to another account. It is copied, never moved, and runs in one place only."""

import contextlib

from controld.accounts import commands
from controld.accounts.registry import Registry
from controld.daemon.runtime import Runtime
from controld.daemon.sessions import transfer
from controld.daemon.sessions.index import SessionIndex
from controld.daemon.sessions.transfer import OnConflict
from controld.daemon.usage.prober import Prober
from controld.model import Account
from controld.providers import PROVIDERS
from controld.text import obstacle
from shim import Refusal


class Mover:
    def __init__(
        self, runtime: Runtime, registry: Registry, index: SessionIndex, prober: Prober
    ) -> None:
        self._runtime, self._registry, self._index, self._prober = runtime, registry, index, prober

    async def recover(self) -> None:
        await self._runtime.in_thread(transfer.recover, self._runtime.places["state"])

    async def check_not_rejected(self, target: Account, session: str) -> None:
        if reason := await self._index.standing_rejection(target, session):
            label = PROVIDERS[target.provider].label
            raise Refusal(f"{label} refuses this session on {target.name}: {reason}")

    async def check(self, source: Account, target: Account, session: str) -> None:
        """Refuses a move that is sure to fail. It changes no conversation."""
        await self.check_not_rejected(target, session)
        try:
            cli_of = self._prober.cli_of
            await self._runtime.in_thread(transfer.check, source, target, session, cli_of)
        except OSError as error:
            raise Refusal(obstacle(error)) from None

    async def check_unattended(self, source: Account, target: Account, session: str) -> None:
        """For a session that nobody is there to quit first."""
        await self.check_not_rejected(target, session)
        is_running = PROVIDERS[source.provider].sessions.is_running
        if await self._runtime.in_thread(is_running, source, session):
            raise Refusal(f"session {session} is running on {source.name}.")

    async def check_still_belongs(self, account: Account, session: str) -> None:
        """Refuses a session that has gone on elsewhere, or that somebody else has opened."""
        await self.check_unattended(account, account, session)
        owner = self._registry.by_key.get(await self._index.owner(account.provider, session) or "")
        if not owner or owner.key == account.key:
            owner = await self._index.went_on_at(account, session, None)
        if owner:
            raise Refusal(f"session {session} has gone to {owner.name} meanwhile.")

    async def stop_worker(self, account: Account, session: str) -> None:
        """Ends a background process that would go on with the session after its terminal has."""

        def stop() -> None:
            if args := PROVIDERS[account.provider].sessions.stop_worker(account, session):
                commands.output(self._prober.cli_of(account), args, 30)

        await self._runtime.in_thread(stop)

    async def move_stopped(self, source: Account, target: Account, session: str) -> None:
        """After its CLI has ended. A turn that began at the last moment goes on in a server."""
        records = PROVIDERS[source.provider].records
        if records:
            busy = await self._runtime.in_thread(records.is_busy_in_server, source, session)
            if busy:
                raise Refusal("a turn began just then, and it goes on there.")
        await self.move(source, target, session)

    async def move(
        self, source: Account, target: Account, session: str, on_conflict: OnConflict = "refuse"
    ) -> list[str]:
        """Returns the files that were set aside."""
        asides = await self._copy(source, target, session, on_conflict)
        await self._index.record_move(source, target, session)
        return asides

    async def take_back(self, source: Account, target: Account, session: str) -> None:
        """The session is the source's again. What the target made of its copy is set aside."""
        await self._index.give_back(source, session)
        if await self._has_copy(target, session):
            with contextlib.suppress(Refusal):
                await self._copy(source, target, session, "replace")

    async def update_older_copies(self, account: Account, session: str) -> None:
        """Within the pool, so that the CLI's own picker opens no stale copy."""
        pool, provider = self._registry.pools.get(account.key), account.provider
        if not pool or not await self._index.moves(provider, session):
            return
        if await self._index.owner(provider, session) != account.key:
            return
        for other in self._registry.members(pool, provider):
            if other.key != account.key and await self._has_copy(other, session):
                with contextlib.suppress(Refusal):
                    await self._copy(account, other, session, "refuse")

    async def _has_copy(self, account: Account, session: str) -> bool:
        find = PROVIDERS[account.provider].sessions.find
        return await self._runtime.in_thread(find, account, session) is not None

    async def _copy(
        self, source: Account, target: Account, session: str, on_conflict: OnConflict
    ) -> list[str]:
        state, cli_of = self._runtime.places["state"], self._prober.cli_of
        try:
            return await self._runtime.in_thread(
                transfer.copy_session, state, source, target, session, on_conflict, cli_of
            )
        except OSError as error:
            cause = f"cannot copy session {session} to {target.name}: {error.strerror}."
            raise Refusal(f"{cause} Nothing was changed.") from None
