"""What the daemon knows. The other modules of this package are functions over it."""

import contextlib
import dataclasses
import logging
import time
from collections.abc import Awaitable, Callable

import trio

from controld import system
from controld.accounts import logins
from controld.accounts.registry import Registry
from controld.model import (
    Account,
    Activity,
    Event,
    Mode,
    Observation,
    Pool,
    Progress,
    Reading,
    Receipt,
    Switch,
    Usage,
    Window,
)
from controld.providers import PROVIDERS
from controld.providers.interface import Provider
from controld.rules import limits
from controld.rules.failover import AccountState
from controld.store.history import History, Indexed
from controld.store.places import Places
from controld.store.receipts import Receipts
from shim import Refusal


@dataclasses.dataclass(slots=True, eq=False)
class Launch:
    """One attempt of a launch, as far as it has been seen."""

    receipt: Receipt
    account: Account | None
    progress: Progress
    switch: Switch | None
    admitted: bool = False  # Until then it is only a plan that a shim was given.
    cli: tuple[int, float] | None = None  # The confirmed process: pid and birth.
    native: bool = (
        False  # That process is known for the real CLI, and is not just the file that the shim ran.
    )
    look_at: float = 0  # When to try confirming it again.
    live: Observation = dataclasses.field(default_factory=Observation)
    watched: dict[str, system.Stamp | None] = dataclasses.field(
        default_factory=dict
    )  # While these stay, it rests.
    signs: list[object] = dataclasses.field(
        default_factory=list
    )  # The stamps at which `live` was read.
    unsettled_until: float = 0  # Until then its CLI may still be opening its files.
    stirred_at: float = 0  # Its last sign of life.
    followed: tuple[str, int, int] | None = None  # The transcript: path, inode and offset.
    harvested: bool = False
    shown: tuple[Window, ...] | None = None  # What its status line last reported.
    offer: tuple[str, int] | None = None  # The target's key, and the reset that it was made for.
    told: set[str] = dataclasses.field(
        default_factory=set
    )  # What must happen only once in this attempt.
    news: bool = False  # Something changed that may call for an offer or a switch.
    deciding: bool = False  # Some task is working out its next step.
    held_at: float = 0  # When a successor was first seen to hold its session.
    outcome: str | None = None  # Why its switch was called off.

    @property
    def provider(self) -> Provider:
        return PROVIDERS[self.receipt.provider]

    @property
    def model(self) -> str | None:
        return self.progress.model or self.receipt.model

    def first_time(self, topic: str) -> bool:
        new = topic not in self.told
        self.told.add(topic)
        return new

    @property
    def activity(self) -> Activity | None:
        if self.receipt.asleep or "dialog" in self.told:
            return "waiting"
        if self.live.activity or not self.live.session:
            return self.live.activity
        return "busy" if self.progress.busy else "idle"


@dataclasses.dataclass(slots=True)
class Trial:
    """How the probes of one account have gone."""

    at: float | None = None
    failures: int = 0
    error: str | None = None
    answered: trio.Event | None = (
        None  # Of the one that is running, whose CLI ends some time after its answer.
    )
    ended: trio.Event = dataclasses.field(default_factory=trio.Event)


class Core:
    def __init__(self, places: Places, nursery: trio.Nursery | None, resident: bool) -> None:
        self.places, self.nursery, self.resident = places, nursery, resident
        self.registry = Registry(places)
        self.receipts, self.history = Receipts(places["state"]), History(places["state"])
        self.started_at = time.time()
        self.launches: dict[str, Launch] = {}
        self.receipts_stamp: system.Stamp | None = None
        self.wake = trio.Event()
        self.listeners: set[trio.MemorySendChannel[Event]] = set()
        self.usages: dict[str, Usage] = {}
        self.usage_changed = False
        self.index: dict[str, Indexed] | None = None
        # For the probes. The environment is that of the latest caller, and is held in memory only.
        self.trials: dict[str, Trial] = {}
        self.probe_slots, self.probes_ended = trio.CapacityLimiter(2), 0
        self.probe_env: dict[str, str] | None = None
        self.used_at = dict.fromkeys(PROVIDERS, 0.0)
        self.watched_at = 0.0

    def spawn(self, work: Callable[..., Awaitable[object]], *args: object) -> None:
        """Background work, whose failure costs nothing but itself."""

        async def guarded() -> None:
            try:
                await work(*args)
            except Refusal as refusal:
                logging.info("%s: %s", work.__name__, refusal)
            except Exception:
                logging.exception(work.__name__)

        if self.nursery:
            self.nursery.start_soon(guarded)

    def track(self, receipt: Receipt) -> Launch:
        account = self.registry.by_key.get(receipt.key or "")
        if receipt.key and not account:  # A dir that is not listed, or not yet.
            real = receipt.key.partition(":")[2]
            account = Account(receipt.provider, receipt.account or "", real, real, receipt.value)
        # Transcripts round their times down to the millisecond.
        return Launch(
            receipt, account, Progress(receipt.at - 0.001), receipt.switch, stirred_at=receipt.at
        )

    def name_of(self, receipt: Receipt) -> str | None:
        """Its account may have been renamed since."""
        return self.registry.name_of(receipt.key) or receipt.account

    def event(
        self, kind: str, receipt: Receipt, reason: str | None, to: str | None = None
    ) -> Event:
        return Event(
            time.time(),
            kind,
            receipt.id,
            receipt.provider,
            self.name_of(receipt),
            to,
            reason,
            receipt.cwd,
        )

    def emit(
        self,
        kind: str,
        receipt: Receipt,
        reason: str,
        to: str | None = None,
        once: str | None = None,
    ) -> None:
        self.publish(self.event(kind, receipt, reason, to), once)

    def publish(self, event: Event, once: str | None = None) -> None:
        if not self.history.add(event, once):
            return
        for listener in list(self.listeners):
            try:
                listener.send_nowait(event)
            except (
                trio.WouldBlock
            ):  # It has stopped reading. Hanging up tells it that it missed something.
                self.listeners.discard(listener)
                listener.close()

    def login(self, account: Account) -> str:
        """Limits belong to a login, so two dirs on one login share their figures."""
        login = logins.identity(self.registry, account).login
        return f"{account.provider}:{login}" if login else account.key

    def usage(self, account: Account) -> Usage:
        return self.usage_of(self.login(account))

    def usage_of(self, login: str) -> Usage:
        if login not in self.usages:
            self.usages[login] = self.history.usage(login)
        return self.usages[login]

    def record(self, account: Account, readings: list[Reading]) -> None:
        login = self.login(account)
        before = usage = self.usage_of(login)
        for reading in readings:
            usage = limits.merge(usage, reading, time.time())
        if usage != before:
            self.usages[login] = usage
            self.history.keep_usage(login, usage)
            self.usage_changed = True

    def member(
        self, account: Account, cwd: str | None = None, ask_trust: bool = False
    ) -> AccountState:
        trusted = (
            not ask_trust or not cwd or PROVIDERS[account.provider].profile.trusts(account, cwd)
        )
        return AccountState(
            account, logins.sign_in_state(self.registry, account, cwd), self.usage(account), trusted
        )

    def members(
        self, pool: Pool, provider: str, cwd: str | None, ask_trust: bool = False
    ) -> list[AccountState]:
        return [
            self.member(account, cwd, ask_trust)
            for account in self.registry.members(pool, provider)
        ]

    def pool_of(self, receipt: Receipt) -> tuple[Pool | None, Mode]:
        """The pool that a launch began in, while its account is still in it, and the mode that is in force."""
        pool = self.registry.pools.get(receipt.key or "")
        if not pool or pool.name != receipt.pool:
            return None, "manual"
        return pool, receipt.mode or pool.mode

    def refresh(self) -> None:
        """For background work, which goes on with the last good config while the file is broken."""
        with contextlib.suppress(Refusal):
            self.registry.refresh()
