"""When to ask which account's CLI for its limits."""

import collections
import contextlib
import dataclasses
import os
import time
from collections.abc import AsyncIterator, Collection, Mapping

import trio

from controld.accounts import commands, logins
from controld.accounts.commands import Command
from controld.accounts.registry import Registry
from controld.daemon.runtime import Runtime
from controld.daemon.usage import environment, probe_process
from controld.daemon.usage.book import UsageBook
from controld.model import Account, ProbeResult
from controld.providers import PROVIDERS
from controld.rules import limits
from shim import Refusal

AT_A_TIME = 2
WATCHING = 15  # Seconds for which a look at the figures counts as watching them.
FIRST_READING = 3  # Seconds that a report or a decision waits for figures that it lacks altogether.
FRESH_READING = 20  # Seconds that a headless run waits for new figures before it gives up.


@dataclasses.dataclass(slots=True)
class ProbeState:
    """How the probes of one account have gone."""

    last_at: float | None = None
    failures: int = 0
    error: str | None = None
    # These are of the probe that is running. Its CLI ends some time after it has answered.
    asked_at: float = 0
    answered: trio.Event | None = None
    ended: trio.Event = dataclasses.field(default_factory=trio.Event)


class Prober:
    """The only writer of the probes' state and of their environment."""

    def __init__(self, runtime: Runtime, registry: Registry, book: UsageBook) -> None:
        self._runtime, self._registry, self._book = runtime, registry, book
        self._states: dict[str, ProbeState] = collections.defaultdict(ProbeState)
        self._slots, self._probes_ended = trio.CapacityLimiter(AT_A_TIME), 0
        self._env: dict[str, str] | None = None  # It is held in memory only.
        self._used_at = dict.fromkeys(PROVIDERS, 0.0)
        self._watched_at = 0.0

    def note_caller(self, env: Mapping[str, str]) -> None:
        if env:
            self._env = environment.updated(self._env or {}, env)

    def note_use(self, provider: str) -> None:
        self._used_at[provider] = time.time()

    def note_watching(self) -> None:
        self._watched_at = time.time()

    def search_path(self) -> str:
        callers = (self._env or {}).get("PATH", "")
        return environment.installed_path(self._registry.install.value.path, callers)

    def user_environment(self) -> dict[str, str]:
        """For a command of the user's own. A daemon that runs as a service has a session too."""
        own = environment.updated({}, os.environ)
        home = self._runtime.places["home"]
        return own | (self._env or {}) | {"PATH": self.search_path(), "HOME": home}

    def cli_of(self, account: Account) -> Command:
        """The installed CLI on this account, for whatever the daemon has to ask it."""
        env = (self._env or {}) | {"PATH": self.search_path()}
        return commands.official_cli(self._registry, account, env)

    def state_of(self, account: Account) -> ProbeState:
        return self._states.get(account.key) or ProbeState()

    def was_never_probed(self, account: Account) -> bool:
        state = self.state_of(account)
        return state.last_at is None and state.answered is None

    def awaits_first_reading(self, account: Account) -> bool:
        """Whether an account with no figures is about to get some."""
        state = self.state_of(account)
        asking = state.answered is not None and not state.answered.is_set()
        recent = time.monotonic() - state.asked_at < FIRST_READING
        return asking and recent and self._book.usage(account).read_at is None

    def is_due(self, account: Account, now: float) -> bool:
        state, used_at = self.state_of(account), self._used_at[account.provider]
        if state.answered is not None or limits.backing_off(state.last_at, state.failures, now):
            return False
        watched = 0 <= now - self._watched_at < WATCHING
        in_use = abs(now - used_at) < limits.RECENT
        if (watched or in_use) and logins.needs_check(self._registry, account):
            return True
        usage = self._book.usage(account)
        return limits.probe_due(usage, state.last_at, state.failures, watched, used_at, now)

    async def probe_those_due(self, but_for: Collection[str | None] = ()) -> None:
        """`but_for` holds account keys."""
        now, due = time.time(), []
        async for account in self._runtime.paced(self._registry.all()):
            self._book.review(account)
            if account.key not in but_for and self.is_due(account, now):
                due.append(account)
        for account in self._one_for_each_login(due):
            self.probe_soon(account)

    def probe_soon(self, account: Account) -> None:
        if self._runtime.resident:
            self._runtime.spawn(self.probe, account)

    async def refresh(self, accounts: list[Account], patience: float) -> None:
        """Probes these accounts, and waits up to `patience` seconds for their answers."""
        chosen = self._one_for_each_login(accounts) if self._runtime.has_event_loop else []
        if not chosen:
            return
        with trio.move_on_after(patience):
            async with trio.open_nursery() as nursery:
                for account in chosen:
                    nursery.start_soon(self.probe, account)

    async def probe(self, account: Account) -> None:
        """Waits for an answer. One that is on its way serves everyone who asks."""
        state = self._states[account.key]
        if state.answered is not None and state.answered.is_set() and not state.error:
            await state.ended.wait()  # That probe's answer is from before this question.
        if state.answered is None:
            state.answered, state.ended = trio.Event(), trio.Event()
            state.asked_at = time.monotonic()
            self._runtime.spawn(self._run, account, state.answered)
        await state.answered.wait()

    def _may_probe(self, account: Account) -> bool:
        profile = PROVIDERS[account.provider].profile
        if self._env is None or profile.signed_in(account) is False or profile.hazard(account):
            return False
        signing_in = logins.sign_in_state(self._registry, account).signing_in
        return self._registry.adopted(account) and not signing_in

    def _one_for_each_login(self, accounts: list[Account]) -> list[Account]:
        chosen: dict[str, Account] = {}
        for account in sorted(accounts, key=lambda each: self.state_of(each).failures):
            if self._may_probe(account):
                login_unsure = logins.needs_check(self._registry, account)
                login = account.key if login_unsure else self._book.login_key(account)
                chosen.setdefault(login, account)
        return list(chosen.values())

    @contextlib.asynccontextmanager
    async def _slot(self) -> AsyncIterator[None]:
        """Waits for as long as the queue moves. A probe that hangs keeps its slot."""
        while True:
            ended_before = self._probes_ended
            with trio.move_on_after(probe_process.OVERDUE):
                await self._slots.acquire()
                break
            if self._probes_ended == ended_before:
                raise Refusal("other probes hang, and are in its way")
        try:
            yield
        finally:
            self._probes_ended += 1
            self._slots.release()

    async def _run(self, account: Account, answered: trio.Event) -> None:
        def report(result: ProbeResult) -> None:
            self._record(account, result)
            answered.set()

        try:
            async with self._slot():
                if self._may_probe(account):
                    state_dir = self._runtime.places["state"]
                    await probe_process.run(account, self.cli_of(account), state_dir, report)
        except BlockingIOError:
            report(ProbeResult(error="an earlier probe is still running"))
        except OSError as error:
            report(ProbeResult(error=error.strerror))
        except Refusal as refusal:
            report(ProbeResult(error=str(refusal)))
        finally:
            answered.set()
            self._states[account.key].answered = None
            self._states[account.key].ended.set()

    def _record(self, account: Account, result: ProbeResult) -> None:
        if logins.may_be_locked_out(account, result):
            result = ProbeResult(
                error="the daemon found no sign-in, or could not open the keychain"
            )
        state = self._states[account.key]
        state.last_at, state.error = time.time(), result.error
        state.failures = state.failures + 1 if result.error or not result.reading else 0
        self._book.record_sign_in(account, result)
        if result.reading:
            self._book.record(account, [result.reading])
