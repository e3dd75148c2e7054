"""Finding sessions in bound directories that ran outside turnout, and on the wrong credential."""

import contextlib
import logging
import math
import time
from collections.abc import Iterable

import trio
from msgspec import Struct

from controld import system
from controld.accounts import logins
from controld.accounts.registry import Registry
from controld.daemon.events import EventBus
from controld.daemon.launches import transcripts
from controld.daemon.launches.table import LaunchTable
from controld.daemon.runtime import Runtime
from controld.daemon.sessions.index import SessionIndex
from controld.model import Account, Event, Progress, Summary
from controld.protocol import AuditRequest, Reply
from controld.providers import PROVIDERS
from controld.rules.selection import Rule
from controld.store.event_filter import EventFilter
from controld.store.history import History
from shim import Refusal

EVERY = 300  # Seconds.
LOOK_BACK = 7 * 86400
# Nothing sees a program of `ctl exec` end, so it is taken to run for at most this many seconds.
LONGEST_PROGRAM = 86400
SLACK = 2  # Seconds by which a CLI may still write after its end was recorded.
OUTSIDE = "outside turnout's shims"
REMEDY = "Start such a program from a shell that has turnout's hook, or with: ctl exec"
Place = tuple[str | None, str | None, str]  # A provider, an account's name and a directory.


class Written(Struct, frozen=True):
    """A transcript that was written to lately."""

    account: Account
    session: str
    path: str
    at: float
    summary: Summary


def written_since(account: Account, since: float) -> list[Written]:
    provider, found = PROVIDERS[account.provider], []
    for session, path in provider.sessions.transcripts(account, None, since):
        at = system.modified(path)
        if at >= since:
            with contextlib.suppress(OSError):
                summary = provider.transcript.summary(path)
                found.append(Written(account, session, path, at, summary))
    return [each for each in found if not each.summary.hidden]


def other_payer(written: Written, since: float) -> str | None:
    reader = PROVIDERS[written.account.provider].transcript
    with contextlib.suppress(OSError):
        progress = transcripts.read_from(reader, written.path, 0, Progress(since)).progress
        return progress.payer if progress.answered else None
    return None


class Runs:
    """When and where something that turnout started was running, since a moment."""

    def __init__(self, events: Iterable[Event], since: float) -> None:
        self._spans: dict[Place, list[tuple[float, float]]] = {}
        unended: dict[str | None, tuple[Place, float]] = {}
        for event in events:
            place = event.provider, event.account, event.cwd or "/"
            if event.kind == "end" and event.launch in unended:
                self._add(*unended.pop(event.launch), event.at, since)
            elif event.kind == "exec":
                self._add(place, event.at, event.at + LONGEST_PROGRAM, since)
            elif event.kind == "launch" and not event.subcommand:
                unended.setdefault(event.launch, (place, event.at))
        # Of those with no end, the earliest in each place covers the others.
        for place, began in dict(reversed(unended.values())).items():
            self._add(place, began, math.inf, since)

    def _add(self, place: Place, began: float, ended: float, since: float) -> None:
        if ended + SLACK >= since:
            self._spans.setdefault(place, []).append((began - SLACK, ended + SLACK))

    def explain(self, account: Account, cwd: str, written_at: float) -> bool:
        """Whether one of them may have written the transcript.

        A server or a program may work in any directory above or below its own.
        """
        for (provider, name, directory), spans in self._spans.items():
            # An event without an account is of a launch on a key, which turnout has reported.
            is_accounts = provider == account.provider and name in (account.name, None)
            is_near = is_accounts and system.nested(directory, cwd)
            if is_near and any(began <= written_at <= ended for began, ended in spans):
                return True
        return False


class Auditor:
    def __init__(
        self,
        runtime: Runtime,
        registry: Registry,
        history: History,
        launches: LaunchTable,
        sessions: SessionIndex,
        events: EventBus,
    ) -> None:
        self._runtime, self._registry, self._history = runtime, registry, history
        self._launches, self._sessions, self._events = launches, sessions, events
        self._audited_at = 0.0

    async def run(self) -> None:
        while True:
            await trio.sleep(EVERY)
            try:
                self._registry.refresh()
                await self._audit()
            except Refusal:
                continue  # The config or the history is unreadable, which a launch would report.
            except Exception:
                logging.exception("auditing sessions")

    async def answer(self, request: AuditRequest) -> Reply:
        await self._audit()
        return {}

    async def _audit(self) -> None:
        registry, in_thread, began = self._registry, self._runtime.in_thread, time.time()
        if not registry.config.bindings:
            return
        # A session from before the config last changed may have kept the rules of its time.
        changed_at = system.modified(registry.places["config"])
        since = max(changed_at, self._audited_at, began - LOOK_BACK)
        runs: Runs | None = None
        for account in registry.all():
            bound = await self._written_in_bound_directories(account, since)
            if not bound:
                continue
            if not runs:
                await self._launches.catch_up(registry.all())
                wanted = EventFilter(kinds=("launch", "exec", "end"))
                events = self._history.events(began - 2 * LOOK_BACK, wanted=wanted)
                runs = await in_thread(Runs, events, since)
            async for written, rule in self._runtime.paced(bound):
                # What was written after the history was read is left to the next audit.
                if written.at < began and not await self._ran_through_turnout(written, runs):
                    await self._judge(written, rule, since)
        self._audited_at = began - system.TICK

    async def _written_in_bound_directories(
        self, account: Account, since: float
    ) -> list[tuple[Written, Rule]]:
        """Only those of which it can be told that this account wrote them."""
        found = await self._runtime.in_thread(written_since, account, since)
        is_shared = PROVIDERS[account.provider].sessions.is_shared
        if found and any(map(is_shared, self._registry.of(account.provider))):
            login = logins.identity(self._registry, account).login
            found = [each for each in found if login and each.summary.creator == login]
        bound = []
        async for written in self._runtime.paced(found):
            cwd = written.summary.cwd
            with contextlib.suppress(Refusal):
                rule = self._registry.bindings.nearest(cwd, account.provider) if cwd else None
                if rule:
                    bound.append((written, rule))
        return bound

    async def _ran_through_turnout(self, written: Written, runs: Runs) -> bool:
        account = written.account
        if runs.explain(account, written.summary.cwd or "/", written.at):
            return True
        moved_from = await self._sessions.moves(account.provider, written.session)
        owner = await self._sessions.owner(account.provider, written.session)
        return account.key == owner or account.key in moved_from

    async def _judge(self, written: Written, rule: Rule, since: float) -> None:
        account = written.account
        allowed = rule.binding.accounts.get(account.provider, "")
        if account not in self._registry.behind(account.provider, allowed):
            wanted = allowed or f"no {account.provider} account"
            finding = f"ran on {account.name} {OUTSIDE}, where {wanted} is {rule.why}"
        else:
            payer = await self._runtime.in_thread(other_payer, written, since)
            if not payer or not self._registry.has_only_a_login(account):
                return
            finding = f"used {payer} {OUTSIDE}, where {allowed} is {rule.why}"
        event = Event(
            written.at,
            "mismatch",
            provider=account.provider,
            account=account.name,
            reason=f"session {written.session[:8]} {finding}. {REMEDY}",
            cwd=written.summary.cwd,
            session=written.session,
        )
        self._events.publish(event, once=f"outside:{account.key}:{written.session}")
