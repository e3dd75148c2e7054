"""The life of a launch: from its receipt, through the confirmation of its process, to its end."""

import contextlib
import functools
import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator

import trio
from msgspec.structs import replace

from controld import system
from controld.accounts import logins
from controld.accounts.registry import Registry
from controld.daemon.events import EventBus
from controld.daemon.launches import agents, processes, unseen
from controld.daemon.launches.follower import Follower
from controld.daemon.launches.launch import Launch, Watch
from controld.daemon.launches.notifier import Notifier
from controld.daemon.launches.processes import Cli, ProcessTree
from controld.daemon.launches.transcripts import Cursor
from controld.daemon.runtime import Runtime
from controld.daemon.sessions.index import SessionIndex
from controld.daemon.sessions.mover import Mover
from controld.daemon.usage.prober import Prober
from controld.model import Account, Progress, Receipt, Window
from controld.providers import PROVIDERS
from controld.store.receipts import Receipts
from shim import Refusal

PLAN_EXPIRES = 2  # Seconds that a shim has to act on its plan.


@contextlib.contextmanager
def isolated(launch: Launch) -> Iterator[None]:
    """What goes wrong with one launch must not keep the others from being looked at."""
    try:
        yield
    except Refusal as refusal:
        logging.info("launch %s: %s", launch.receipt.id, refusal)
    except Exception:
        logging.exception("launch %s", launch.receipt.id)


def is_same_attempt(one: Receipt, other: Receipt) -> bool:
    """A parent whose answer got lost asks again, and gets a new plan with the same number."""
    return (one.attempt, one.at) == (other.attempt, other.at)


def next_confirmation(receipt: Receipt, now: float) -> float:
    """The process tree costs the same for one launch as for all, so old ones fall due together."""
    age = abs(now - receipt.at)
    if age < (10 if receipt.attempt else 1):
        return now + age / 4
    return (now // 5 + 1) * 5 if age < 120 else math.inf


def outcome(launch: Launch, status: int | None) -> str | None:
    """How a launch ended, in words. None where that is not known."""
    progress = launch.progress
    if status == 0:
        return "finished"
    if status is not None:
        how = f"ended by signal {-status}" if status < 0 else f"failed with status {status}"
        return f"{how}: {progress.reason}" if progress.failure else how
    if launch.receipt.kind != "headless" or not progress.started:
        return None
    if progress.failure:
        return f"failed: {progress.reason}"
    return "answered" if progress.answered and not progress.busy else None


class LaunchTable:
    """The only writer of launches, of their confirmation and of what was observed of them."""

    def __init__(
        self,
        runtime: Runtime,
        registry: Registry,
        receipts: Receipts,
        follower: Follower,
        notifier: Notifier,
        sessions: SessionIndex,
        mover: Mover,
        prober: Prober,
        events: EventBus,
    ) -> None:
        self._runtime, self._registry, self._receipts = runtime, registry, receipts
        self._follower, self._notifier, self._sessions = follower, notifier, sessions
        self._mover, self._prober, self._events = mover, prober, events
        self._launches: dict[str, Launch] = {}
        self._receipts_stamp: system.Stamp | None = None
        self._arrival = trio.Event()
        self.with_stored_switch: set[str] = set()  # Ids, as of the last `read_receipts`.

    def get(self, launch_id: str) -> Launch | None:
        return self._launches.get(launch_id)

    def all(self) -> list[Launch]:
        """Those that are only planned too."""
        return list(self._launches.values())

    def is_current(self, launch: Launch) -> bool:
        """Whether this attempt has neither ended nor been followed by another."""
        return self._launches.get(launch.receipt.id) is launch

    async def wait_for_arrival(self) -> None:
        self._arrival = trio.Event()
        await self._arrival.wait()

    def expect(self, receipt: Receipt) -> None:
        """A shim was given a plan. Its launch is followed even if it cannot write the receipt."""
        if receipt.id in self._launches:
            # The last attempt's files stay for now. If this plan gets lost, the parent asks again.
            self._receipts_stamp = None
        self._launches[receipt.id] = self._new_launch(receipt)
        self._arrival.set()

    def register(self, receipt: Receipt) -> Launch:
        """Takes a launch as its shim wrote it down."""
        launch = self._launches.get(receipt.id)
        if not launch or not is_same_attempt(launch.receipt, receipt):
            if launch and launch.receipt.attempt != receipt.attempt:
                self._runtime.spawn(self.read_after_exit, launch)
            launch = self._launches[receipt.id] = self._new_launch(receipt)
        launch.receipt = receipt
        self._mark_started(launch)
        return launch

    def change_binary(self, launch: Launch, receipt: Receipt) -> None:
        """What it ran was another tool's shim, and it goes on to the next program on PATH."""
        launch.receipt = receipt

    def note_status_line(self, launch: Launch, windows: tuple[Window, ...]) -> None:
        launch.status_line_windows = windows

    async def note_retrying(self, launch: Launch, windows: tuple[Window, ...]) -> None:
        await self._follower.note_retrying(launch, windows)

    def read_receipts(self) -> None:
        """Takes in those that are new."""
        stamp = system.stamp(self._receipts.dir)
        if stamp == self._receipts_stamp:
            return
        self._receipts_stamp = system.settled(stamp)
        attempts, self.with_stored_switch = self._receipts.listing()
        for launch_id, attempt in attempts:
            known = self._launches.get(launch_id)
            if known and (known.receipt.attempt, known.started) > (attempt, False):
                continue
            receipt = self._receipts.read(launch_id, attempt)
            if receipt and receipt.provider in PROVIDERS:
                self.register(receipt)
            elif self._runtime.resident:
                self._receipts.discard_damaged(launch_id, attempt)

    async def find_agents(self) -> None:
        """Takes in the background agents, but for one whose session a terminal shows."""
        accounts = agents.accounts_with_agents(self._registry.all())
        if not accounts:
            return
        found = await self._runtime.in_thread(list, agents.running_on(accounts))
        shown = {launch.observation.worker for launch in self._launches.values()}
        for receipt, cli in found:
            known = self._launches.get(receipt.id)
            if receipt.session in shown:
                self._launches.pop(receipt.id, None)
            elif not known or known.cli != cli:
                launch = self._launches[receipt.id] = self._new_launch(receipt)
                self._take_cli(launch, cli)
                self._arrival.set()
                await self._follower.observe(launch)

    async def running(self, thorough: bool = False) -> list[Launch]:
        """Brings every launch up to date, and returns those that have started."""
        self.read_receipts()
        for launch in self._launches.values():
            if not launch.cli:
                launch.confirm_at = 0
        await self.update(self.all(), thorough)
        return [launch for launch in self._launches.values() if launch.started]

    async def update(self, launches: list[Launch], thorough: bool = False) -> None:
        """A quiet launch costs a stat or two. `thorough` also notices zombies and reused pids."""
        await self._confirm(launches)
        stamp = functools.cache(system.stamp)
        async for launch in self._runtime.paced(launches):
            if self.is_current(launch):
                with isolated(launch):
                    await self._update_one(launch, thorough, stamp)

    async def observe(self, launch: Launch, session: str | None = None) -> None:
        """Asks afresh what its session is doing. `session` is what a command inside it says."""
        if session:
            await self._follower.take_session(launch, session)
        await self._follower.observe(launch, afresh=True)

    async def catch_up(self, accounts: Iterable[Account]) -> None:
        """Before a decision about these accounts: reads what ended runs have left on them."""
        if not self._runtime.resident:
            self.read_receipts()
        keys = {account.key for account in accounts}
        ended = [
            launch
            for launch in self._launches.values()
            if (not launch.watch.quiet or launch.receipt.kind == "headless")
            and launch.receipt.key in keys
            and not launch.read_after_exit
            and not system.exists(launch.receipt.pid)
        ]
        for launch in ended:
            with isolated(launch):
                await self.read_after_exit(launch)

    async def read_after_exit(self, launch: Launch, session: str | None = None) -> None:
        """`session`: the one that the attempt had, where its parent knows that better."""
        account, receipt = launch.account, launch.receipt
        if not account or receipt.kind == "command":
            return
        if not session and (launch.read_after_exit or receipt.asleep):
            return
        if known := session or launch.observation.session or receipt.session:
            await self._follower.read_last(launch, known)
        else:
            await self._read_unseen(launch, account)
        launch.read_after_exit = True

    async def finish(self, launch: Launch, status: int | None = None) -> None:
        receipt = launch.receipt
        try:
            await self.read_after_exit(launch)
        finally:
            was_current = self.is_current(launch)
            if was_current:
                del self._launches[receipt.id]
        if self._runtime.resident:
            for attempt in range(max(receipt.attempt - 1, 0), receipt.attempt + 1):
                self._receipts.discard(receipt.id, attempt)
            if receipt.kind == "terminal" and receipt.wrapped:
                self._receipts.take_draft(receipt.id)
        if launch.started and (how := outcome(launch, status)):
            event = self._events.about("end", receipt, how)
            session = launch.observation.session or receipt.session
            shell_status = 128 - status if status and status < 0 else status
            event = replace(event, session=session, status=shell_status)
            self._events.publish(event, f"end:{receipt.id}")
        if launch.started and was_current and self._runtime.resident:
            self._tidy_up_after(launch)

    def _new_launch(self, receipt: Receipt) -> Launch:
        account = self._registry.by_key.get(receipt.key or "")
        if receipt.key and not account:  # A dir that is not listed, or not yet.
            real = receipt.key.partition(":")[2]
            account = Account(receipt.provider, receipt.account or "", real, real, receipt.value)
        # Transcripts round their times down to the millisecond.
        return Launch(receipt, account, Cursor(Progress(receipt.at - 0.001)), active_at=receipt.at)

    def _mark_started(self, launch: Launch) -> None:
        if launch.started:
            return
        receipt, launch.started = launch.receipt, True
        if receipt.attempt and self._runtime.resident:
            self._receipts.discard(receipt.id, receipt.attempt - 1)
        if receipt.asleep:
            return
        if receipt.began in (None, receipt.at):  # This is its first attempt to run a CLI.
            if receipt.fallback:
                avoided, why = receipt.fallback
                event = self._events.about("fallback", receipt, why, receipt.account)
                event = replace(event, at=receipt.at, account=avoided)
                self._events.publish(event, f"fallback:{receipt.id}")
            event = self._events.about("launch", receipt, receipt.why)
            self._events.publish(replace(event, at=receipt.at), f"launch:{receipt.id}")
        self._notifier.label_pane(receipt, receipt.account)

    async def _confirm(self, launches: list[Launch]) -> None:
        """Looks for the real CLI of each launch that is due."""
        now, due = time.time(), []
        for launch in launches:
            if launch.confirm_at <= now and not (launch.cli and launch.cli.native):
                launch.confirm_at = next_confirmation(launch.receipt, now)
                if not launch.receipt.asleep and processes.is_alive(launch.receipt):
                    due.append(launch)
        if not due:
            return

        def find_all() -> list[Cli | None]:
            tree = ProcessTree()
            return [processes.find_cli(launch.receipt, tree) for launch in due]

        for launch, cli in zip(due, await self._runtime.in_thread(find_all), strict=True):
            if cli and self.is_current(launch):
                self._take_cli(launch, cli)

    def _take_cli(self, launch: Launch, cli: Cli) -> None:
        receipt = launch.receipt
        if not cli.right_dir:
            launch.cli = None
            reason = f"the CLI runs with another {launch.provider.variable} than it was given"
            self._events.emit("mismatch", receipt, reason, once=f"mismatch:{receipt.id}")
            return
        if launch.cli != cli:
            launch.cli, launch.watch = cli, Watch()
        self._mark_started(launch)

    async def _update_one(
        self, launch: Launch, thorough: bool, stamp: Callable[[str], system.Stamp | None]
    ) -> None:
        receipt = launch.receipt
        if not (processes.is_alive(receipt) if thorough else system.exists(receipt.pid)):
            if not launch.started:
                self.read_receipts()
            await self._finish_dead(self._launches.get(receipt.id, launch))
            return
        if not launch.started and not receipt.wrapped:
            if abs(time.time() - receipt.at) > PLAN_EXPIRES:
                del self._launches[receipt.id]
            return
        quiet = launch.watch.quiet
        unchanged = bool(quiet) and all(stamp(path) == then for path, then in quiet.items())
        # The folder in which a transcript will appear can change with the date.
        if not unchanged or (thorough and not launch.observation.transcript):
            await self._follower.observe(launch)

    async def _finish_dead(self, launch: Launch) -> None:
        """Its own process is gone. A CLI that has lost its parent has no terminal to go back to."""
        receipt = launch.receipt
        if receipt.child and system.exists(receipt.child):
            orphan = await self._runtime.in_thread(processes.find_orphan, receipt)
            if orphan and processes.terminate(orphan):
                reason = "ended, because its waiting parent was killed"
                self._events.emit("end", receipt, reason, once=f"end:{receipt.id}")
        if receipt.asleep and receipt.wake_at:
            self._events.emit("end", receipt, "ended while it waited", once=f"end:{receipt.id}")
        await self.finish(launch)

    async def _read_unseen(self, launch: Launch, account: Account) -> None:
        found = await unseen.sessions_of(
            self._runtime, self._registry, self._sessions, launch, self._launches.values()
        )
        for session, path in found.items():
            if len(found) == 1:
                self._events.note_session(launch.receipt, session)
            start = Cursor(Progress(launch.progress.since))
            cursor = await self._follower.read_news(launch, start, path)
            self._follower.draw_conclusions(launch, start.progress, cursor.progress)
            if len(found) == 1:
                launch.cursor = cursor
            if cursor.progress.started:
                self._sessions.claim(account, session, launch.receipt.at)

    def _tidy_up_after(self, launch: Launch) -> None:
        receipt, account, session = launch.receipt, launch.account, launch.observation.session
        others = (other.receipt for other in self._launches.values())
        if receipt.tmux and not any(
            o.tmux == receipt.tmux and o.kind == "terminal" for o in others
        ):
            self._notifier.label_pane(receipt, None)
        if not account:
            return
        if session and account.key in self._registry.pools:
            self._runtime.spawn(self._mover.update_older_copies, account, session)
        # The user may have signed in during this launch.
        logins.remember_first_login(self._registry, account)
        was_probed = self._registry.record_of(account).checked_at
        if (
            receipt.kind != "headless"
            and was_probed
            and logins.needs_check(self._registry, account)
        ):
            self._prober.probe_soon(account)
