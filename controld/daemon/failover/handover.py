"""The actions of a switch that are the same for every kind of launch."""

import dataclasses
import time

from msgspec.structs import replace

from controld.accounts.registry import Registry
from controld.daemon.events import EventBus
from controld.daemon.launches.launch import Launch
from controld.daemon.sessions.index import SessionIndex
from controld.daemon.sessions.mover import Mover
from controld.model import Account, Switch
from controld.protocol import NextRequest, Reply
from controld.rules.switching import Action, Reported, Turns
from controld.store.ownership import EVERY_SESSION
from shim import Refusal


@dataclasses.dataclass(slots=True)
class Exit:
    """A parent's report that an attempt has ended, and the answer that is being made for it."""

    launch: Launch
    request: NextRequest
    plan: Reply | None = None
    say: list[str] = dataclasses.field(default_factory=list)


def turns_of(launch: Launch) -> Turns:
    progress = launch.progress
    return Turns(progress.started, progress.answered > 0, progress.failure, progress.reason)


class Handover:
    def __init__(
        self, registry: Registry, sessions: SessionIndex, mover: Mover, events: EventBus
    ) -> None:
        self._registry, self._sessions = registry, sessions
        self._mover, self._events = mover, events

    def source_of(self, switch: Switch) -> Account:
        if source := self._registry.by_key.get(switch.source):
            return source
        raise Refusal(f"the switch failed, and its first account is gone: {switch.reason}")

    def target_of(self, switch: Switch) -> Account:
        if target := self._registry.by_key.get(switch.target):
            return target
        raise Refusal("the account to switch to is gone.")

    def stays_in_pool(self, switch: Switch) -> bool:
        return self._registry.pools.get(switch.source) is self._registry.pools.get(switch.target)

    async def perform(self, launch: Launch, action: Action, switch: Switch) -> Reported | None:
        assert launch.account
        receipt, session = launch.receipt, switch.session
        match action:
            case "copy":
                for held in filter(None, {session, launch.observation.worker}):
                    await self._mover.stop_worker(launch.account, held)
                if session and not switch.handoff:
                    await self._mover.move_stopped(launch.account, self.target_of(switch), session)
                return Reported(time.time(), "copied")
            case "explain":
                return Reported(time.time(), "explained", await self._explain(launch))
            case "record_rejection" if session:
                account = launch.account
                await self._sessions.record_rejection(receipt, account, session, switch.reason)
            case "take_back":
                if session and switch.source != switch.target and not switch.handoff:
                    source, target = self.source_of(switch), self.target_of(switch)
                    await self._mover.take_back(source, target, session)
                return Reported(time.time(), "taken_back")
        return None

    def report_rollback(self, launch: Launch, switch: Switch) -> None:
        receipt = replace(launch.receipt, key=switch.target)
        once = f"rollback:{receipt.id}:{receipt.attempt}:{switch.target}"
        self._events.emit("rollback", receipt, switch.reason, self.source_of(switch).name, once)

    async def _explain(self, launch: Launch) -> str | None:
        """Why a successor ended before it had its session, if its CLI can say."""
        account = launch.account
        assert account
        reason = await self._sessions.blanket_rejection(account)
        if reason:
            await self._sessions.record_rejection(launch.receipt, account, EVERY_SESSION, reason)
        return reason
