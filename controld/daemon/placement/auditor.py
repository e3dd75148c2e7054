"""Finding sessions in bound directories that ran outside turnout, and on the wrong credential."""

import contextlib
import logging
import time
from collections.abc import Sequence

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


def explains(events: Sequence[Event], account: Account, cwd: str, written_at: float) -> bool:
    """Whether something that turnout started may have written the transcript.

    A server or a program may work in any directory above or below its own.
    """
    ended = {event.launch: event.at for event in events if event.kind == "end"}
    for event in events:
        if event.kind == "end" or event.subcommand or event.provider != account.provider:
            continue
        # An event without an account is of a launch on a key, which turnout has reported.
        if event.account not in (account.name, None) or not system.nested(event.cwd or "/", cwd):
            continue
        until = event.at + LONGEST_PROGRAM if event.kind == "exec" else ended.get(event.launch)
        if event.at <= written_at + SLACK and (until is None or written_at <= until + SLACK):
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
        bound: list[tuple[Written, Rule]] = []
        for account in registry.all():
            async for written in self._runtime.paced(
                await in_thread(written_since, account, since)
            ):
                rule = self._binding_of(written)
                if rule:
                    bound.append((written, rule))
        if bound:
            await self._launches.catch_up(list({written.account for written, _ in bound}))
            events = await in_thread(self._starts_and_ends, began - 2 * LOOK_BACK)
            for written, rule in bound:
                if not await self._ran_through_turnout(written, events):
                    await self._judge(written, rule, since)
        self._audited_at = began - system.TICK

    def _starts_and_ends(self, since: float) -> list[Event]:
        return list(
            self._history.events(since, wanted=EventFilter(kinds=("launch", "exec", "end")))
        )

    def _binding_of(self, written: Written) -> Rule | None:
        """None also where it cannot be told that this account wrote the transcript."""
        account, summary = written.account, written.summary
        is_shared = PROVIDERS[account.provider].sessions.is_shared
        if any(map(is_shared, self._registry.of(account.provider))):
            login = logins.identity(self._registry, account).login
            if not login or summary.creator != login:
                return None
        with contextlib.suppress(Refusal):
            if summary.cwd:
                return self._registry.bindings.nearest(summary.cwd, account.provider)
        return None

    async def _ran_through_turnout(self, written: Written, events: list[Event]) -> bool:
        account = written.account
        moved_from = await self._sessions.moves(account.provider, written.session)
        owner = await self._sessions.owner(account.provider, written.session)
        if account.key == owner or account.key in moved_from:
            return True
        cwd = written.summary.cwd or "/"
        return await self._runtime.in_thread(explains, events, account, cwd, written.at)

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
