"""Ending a headless run's wait early: when an account gains room, or the user sends it on."""

import contextlib
import time
import weakref

import trio
from msgspec.structs import replace

from controld.accounts.registry import Registry
from controld.daemon.launches import processes
from controld.daemon.launches.launch import Launch
from controld.daemon.launches.table import LaunchTable
from controld.daemon.placement import terms
from controld.daemon.placement.fallbacks import Fallbacks
from controld.daemon.placement.waiting import MARGIN
from controld.daemon.runtime import Runtime
from controld.daemon.usage.book import UsageBook
from controld.daemon.usage.prober import Prober
from controld.model import Account, Pool, Receipt
from controld.rules import fallback
from controld.store.receipts import Receipts
from shim import Refusal

LOOK_EVERY = 5  # Seconds. A sign-in, for one, changes neither the readings nor the config.
PATIENCE = 30  # Seconds that `ctl switch` waits for the job to go on.


class Waker:
    """The only writer of the files that wake a sleeping parent."""

    def __init__(
        self,
        runtime: Runtime,
        registry: Registry,
        receipts: Receipts,
        launches: LaunchTable,
        fallbacks: Fallbacks,
        book: UsageBook,
        prober: Prober,
    ) -> None:
        self._runtime, self._registry, self._receipts = runtime, registry, receipts
        self._launches, self._fallbacks = launches, fallbacks
        self._book, self._prober = book, prober
        self._looked_at: weakref.WeakKeyDictionary[Launch, object] = weakref.WeakKeyDictionary()
        self._stopped: weakref.WeakSet[Launch] = weakref.WeakSet()
        # By launch id, the accounts with room that a job has been woken for. One that turned out
        # to be of no use to it must not wake it again and again.
        self._woken_for: dict[str, set[str]] = {}

    def look_at(self, launch: Launch) -> None:
        """Cheap while nothing has changed."""
        receipt = launch.receipt
        sleeping = receipt.asleep and receipt.wake_at is not None
        if not launch.account or not (sleeping or launch.progress.retrying):
            return
        facts = self._book.revision, id(self._registry.config), time.time() // LOOK_EVERY
        if self._looked_at.get(launch) == facts:
            return
        self._looked_at[launch] = facts
        self._prober.note_use(receipt.provider)  # Probes then notice a limit that lifts early.
        if sleeping:
            self._wake_if_there_is_room(launch, launch.account)
        elif launch not in self._stopped:
            self._runtime.spawn(self._stop_retrying, launch, launch.account)

    def on_waking(self, receipt: Receipt) -> tuple[Receipt, Account | None]:
        """The receipt in the pool that it has now, and the account that the user sent it to."""
        if not receipt.asleep:
            return receipt, None
        pool = self._pool_of(receipt)
        if pool:
            receipt = replace(receipt, pool=pool.name, movable=True)
        key = self._receipts.read_wake(receipt.id, receipt.attempt)
        return receipt, self._registry.by_key.get(key)

    async def send_on(self, launch: Launch, target: Account) -> bool:
        """Whether the job went on in time. Refuses if it did not take that account."""
        receipt = launch.receipt
        sent_to = self._receipts.read_wake(receipt.id, receipt.attempt)
        if sent_to not in ("", target.key):
            raise Refusal(f"this job is on its way to {self._registry.name_of(sent_to)} already.")
        self._receipts.write_wake(receipt.id, receipt.attempt, target.key)
        with trio.move_on_after(PATIENCE):
            while self._launches.is_current(launch):
                await trio.sleep(0.02)
            successor = self._launches.get(receipt.id)
            if not successor or successor.receipt.key != target.key:
                raise Refusal(f"the job could not go on under {target.name}. Its stderr says why.")
            return True
        return False

    def _pool_of(self, receipt: Receipt) -> Pool | None:
        """A job that has waited may use a pool that was made or changed meanwhile."""
        pool = self._registry.pools.get(receipt.key or "")
        return None if receipt.chosen or receipt.only else pool

    def _wake_if_there_is_room(self, launch: Launch, account: Account) -> None:
        receipt = launch.receipt
        states = self._fallbacks.states(account, self._pool_of(receipt))
        moment = time.time() - MARGIN
        with_room = {
            state.account.key
            for state in states
            if not fallback.problem_of(state, moment, model=receipt.model)
        }
        self._woken_for = {
            launch_id: keys
            for launch_id, keys in self._woken_for.items()
            if self._launches.get(launch_id)
        }
        gained = with_room - self._woken_for.get(receipt.id, set())
        self._woken_for[receipt.id] = with_room
        if gained and not self._receipts.read_wake(receipt.id, receipt.attempt):
            with contextlib.suppress(OSError):  # It then wakes at its own time.
                self._receipts.write_wake(receipt.id, receipt.attempt, "")

    async def _stop_retrying(self, launch: Launch, account: Account) -> None:
        """A CLI that waits out a limit by itself is stopped if another member can take the run."""
        receipt, cli = launch.receipt, launch.cli
        pool, mode = terms.pool_in_force(self._registry, receipt)
        if not cli or mode != "auto" or not receipt.movable or launch.observation.background:
            return
        decision = self._fallbacks.decide(account, pool, launch.model, excluded=receipt.tried)
        if not decision.replacement or not decision.problem or decision.problem.kind != "spent":
            return
        if await self._runtime.in_thread(processes.runs_tool, receipt, cli.pid, 0):
            return
        if launch.progress.retrying and launch not in self._stopped:
            self._stopped.add(launch)
            processes.terminate(cli)
