"""What the daemon does unasked. It looks as often as the launches need, and with none it sleeps."""

import contextlib
import logging
import time

import trio

from controld.accounts.registry import Registry
from controld.daemon.failover.offers import Offers
from controld.daemon.failover.switcher import Switcher
from controld.daemon.failover.terminal import TerminalDriver
from controld.daemon.failover.waker import Waker
from controld.daemon.launches.launch import Launch
from controld.daemon.launches.table import LaunchTable, isolated
from controld.daemon.placement import terms
from controld.daemon.runtime import Runtime
from controld.daemon.sessions.index import SessionIndex
from controld.daemon.usage.prober import Prober
from controld.rules import switching
from controld.store.history import History
from shim import Refusal

# Seconds between looks: at a session that may switch soon, at every launch, and with none.
FAST, NORMAL, SLOW = 0.015, 0.15, 5
PRUNE_EVERY = 86400
ACTIVE_FOR = 20  # Seconds after its last sign of life in which a session may well meet a limit.
STARTING_FOR = 5  # Seconds in which a new launch may be refreshing its login, so no probe should.


def next_slow_tick() -> float:
    """The slow duties fall due together, so that an idle daemon wakes once for all of them."""
    return (trio.current_time() // SLOW + 1) * SLOW


class Poller:
    def __init__(
        self,
        runtime: Runtime,
        registry: Registry,
        history: History,
        launches: LaunchTable,
        switcher: Switcher,
        terminal: TerminalDriver,
        offers: Offers,
        sessions: SessionIndex,
        prober: Prober,
        waker: Waker,
    ) -> None:
        self._runtime, self._registry, self._history = runtime, registry, history
        self._launches, self._switcher, self._terminal = launches, switcher, terminal
        self._offers, self._sessions, self._prober = offers, sessions, prober
        self._waker = waker

    async def follow_launches(self) -> None:
        all_due_at = thorough_due_at = trio.current_time()
        urgent: list[Launch] = []
        looked_at: list[Launch] = []
        while True:
            now = trio.current_time()
            try:
                if now >= all_due_at:
                    thorough, all_due_at = now >= thorough_due_at, now + NORMAL
                    if thorough:
                        thorough_due_at = now + SLOW
                    self._launches.read_receipts()
                    looked_at = self._launches.all()
                    await self.look_at(looked_at, thorough)
                else:
                    looked_at = urgent
                    await self.look_at(looked_at)
                urgent = list(filter(self._may_switch_soon, self._launches.all()))
            except Exception:
                logging.exception("following launches")
            # Short runs that follow each other are taken in together, and not one by one.
            if looked_at or self._launches.all():
                await trio.sleep(FAST if urgent else NORMAL)
            else:
                with trio.move_on_at(next_slow_tick()):
                    await self._launches.wait_for_arrival()
                    await trio.sleep(0.03)  # The shim that woke us needs the processor more.

    async def look_at(self, launches: list[Launch], thorough: bool = False) -> None:
        revisions = [launch.revision for launch in launches]
        await self._launches.update(launches, thorough)
        if revisions != [launch.revision for launch in launches]:
            self.refresh_config()
        for launch in launches:
            if launch.receipt.kind == "terminal" and self._launches.is_current(launch):
                with isolated(launch):
                    await self._act_on(launch)
            elif launch.receipt.wrapped and self._launches.is_current(launch):
                with isolated(launch):
                    self._waker.look_at(launch)
        self._history.database.try_flush()

    async def _act_on(self, launch: Launch) -> None:
        await self._offers.consider_news(launch)
        if launch.receipt.wrapped:
            if launch.receipt.id in self._launches.with_stored_switch:
                self._switcher.reload(launch)
            await self._terminal.drive(launch)

    def _may_switch_soon(self, launch: Launch) -> bool:
        receipt = launch.receipt
        if not receipt.wrapped or receipt.kind != "terminal":
            return False
        switch, quiet_for = self._switcher.switch_of(launch), time.time() - launch.active_at
        if switch and switch.step == "checked":
            return quiet_for < 2
        if switch and switching.is_under_way(switch):
            return switch.step != "at_dialog"
        is_active = launch.progress.in_turn or quiet_for < ACTIVE_FOR
        return is_active and terms.pool_in_force(self._registry, receipt)[1] == "auto"

    def refresh_config(self) -> None:
        """Background work goes on with the last good config while the file is broken."""
        with contextlib.suppress(Refusal):
            self._registry.refresh()

    async def do_slow_duties(self) -> None:
        pruned_at = 0.0  # By the wall clock, which goes on while a laptop sleeps.
        while True:
            await trio.sleep_until(next_slow_tick())
            time.tzset()  # The system's zone changes when a laptop travels.
            try:
                self.refresh_config()
                now, receipts = time.time(), [each.receipt for each in self._launches.all()]
                starting = {each.key for each in receipts if abs(now - each.at) < STARTING_FOR}
                await self._prober.probe_those_due(but_for=starting)
                await self._launches.find_agents()
                self._sessions.scan_in_background()
                if self._history.database.needs_checkpoint:
                    self._runtime.spawn(self._runtime.in_thread, self._history.database.checkpoint)
                if abs(now - pruned_at) > PRUNE_EVERY:
                    pruned_at = now
                    self._runtime.spawn(self._runtime.in_thread, self._history.prune, now)
            except Exception:
                logging.exception("the slow duties")
