"""Answering a waiting parent, whose CLI has ended or whose sleep is over.

The parent brings all that must be known, so any daemon can answer it.
"""

from controld.daemon.failover.handover import Exit
from controld.daemon.failover.headless import HeadlessDriver
from controld.daemon.failover.switcher import Switcher
from controld.daemon.failover.terminal import TerminalDriver
from controld.daemon.failover.waker import Waker
from controld.daemon.launches.launch import Launch
from controld.daemon.launches.table import LaunchTable
from controld.daemon.placement import plans
from controld.daemon.placement.placer import Placer
from controld.daemon.runtime import Runtime
from controld.model import Switch
from controld.protocol import NextRequest, Reply
from controld.providers import flags, provider_named
from controld.rules import switching


def known_session(request: NextRequest, switch: Switch | None) -> str | None:
    """The attempt's session, where that is known for sure."""
    if printed := flags.session_id(request.session):
        return printed
    if switch and switch.step in ("stopping", *switching.STOPS_SUCCESSOR):
        return switch.session
    receipt = request.receipt
    return receipt.session if receipt.asleep and receipt.began else None


def is_plain_end(request: NextRequest, switch: Switch | None) -> bool:
    """Whether it is clear at once that nothing follows this attempt."""
    if request.receipt.kind == "terminal" and request.status is not None:
        return switch is None or switch.step in switching.FINAL
    return request.status == 0


class Exits:
    def __init__(
        self,
        runtime: Runtime,
        launches: LaunchTable,
        switcher: Switcher,
        placer: Placer,
        terminal: TerminalDriver,
        headless: HeadlessDriver,
        waker: Waker,
    ) -> None:
        self._runtime, self._launches, self._switcher = runtime, launches, switcher
        self._placer, self._terminal, self._headless = placer, terminal, headless
        self._waker = waker

    async def answer(self, request: NextRequest) -> Reply:
        provider_named(request.receipt.provider)  # Refuses a receipt that no shim of ours wrote.
        receipt, sent_to = self._waker.on_waking(request.receipt)
        launch = self._launches.register(receipt)
        self._switcher.reload(launch)
        switch = self._switcher.switch_of(launch)
        session = known_session(request, switch)
        if is_plain_end(request, switch) and self._runtime.resident:
            # The caller need not wait while the transcript is read.
            self._runtime.spawn(self._finish, launch, session, request.status)
            return plans.exit_plan()
        await self._launches.read_after_exit(launch, session)
        if receipt.began is None:  # No CLI has run yet.
            reply = await self._placer.answer(request, receipt, sent_to)
        elif receipt.kind == "terminal":
            reply = await self._terminal.after_exit(Exit(launch, request))
        else:
            reply = await self._headless.after_exit(Exit(launch, request), sent_to)
        if "exit" in reply:
            await self._launches.finish(self._launches.get(receipt.id) or launch, request.status)
        return reply

    async def _finish(self, launch: Launch, session: str | None, status: int | None) -> None:
        await self._launches.read_after_exit(launch, session)
        await self._launches.finish(launch, status)
