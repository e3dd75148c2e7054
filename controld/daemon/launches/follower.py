"""Following a launch's session: which one it is, how its turns end, and the limits they meet."""

import os
import time
import weakref
from collections.abc import Iterable

import trio
from msgspec.structs import replace

from controld import system
from controld.accounts.registry import Registry
from controld.daemon.events import EventBus
from controld.daemon.launches import processes, transcripts
from controld.daemon.launches.launch import Launch
from controld.daemon.launches.transcripts import Cursor
from controld.daemon.runtime import Runtime
from controld.daemon.sessions.index import SessionIndex
from controld.daemon.usage.book import UsageBook
from controld.daemon.usage.prober import Prober
from controld.model import Account, Observation, ProbeResult, Progress, Reading, Window
from controld.providers.interface import Terminal
from controld.rules import limits

TRANSCRIPT_LAG = 1  # Seconds within which a CLI has written what it did.
SETTLING = 3  # Seconds after a change in which a CLI may still be opening its files.


def on_same_server(launch: Launch, launches: Iterable[Launch]) -> list[Launch]:
    return [
        other
        for other in launches
        if other is not launch
        and other.observation.server is not None
        and other.receipt.key == launch.receipt.key
        and other.cli
        and processes.is_running(other.cli)
    ]


class Follower:
    """The part of the launch table that reads what the CLIs write."""

    def __init__(
        self,
        runtime: Runtime,
        registry: Registry,
        sessions: SessionIndex,
        book: UsageBook,
        prober: Prober,
        events: EventBus,
    ) -> None:
        self._runtime, self._registry, self._sessions = runtime, registry, sessions
        self._book, self._prober, self._events = book, prober, events
        self._served: weakref.WeakSet[Launch] = weakref.WeakSet()  # Those on a shared server.

    async def observe(self, launch: Launch, afresh: bool = False) -> None:
        """Catches up with a running CLI. `afresh` asks it even if no watched file has changed."""
        account, cli, watch, receipt = launch.account, launch.cli, launch.watch, launch.receipt
        if not account or not cli or receipt.kind in ("command", "server"):
            return
        kept, before, now = launch.provider.sessions, launch.observation, time.time()
        stamps = {path: system.stamp(path) for path in kept.watched_paths(account, cli.pid, before)}
        if list(stamps.values()) != watch.observed_at_stamps:
            watch.observed_at_stamps, watch.settling_until = list(stamps.values()), now + SETTLING
            afresh = True
        has_transcript = before.transcript is not None and before.transcript == launch.cursor.path
        still_opening = now < watch.settling_until and (not has_transcript or before.unknown)
        if afresh or (still_opening and any(stamps.values())):
            others = [
                Terminal(other.receipt.at, other.receipt.cwd, other.observation.session)
                for other in on_same_server(launch, self._served)
            ]
            observation = kept.observe(account, cli.pid, receipt.cwd, receipt.at, before, others)
            await self._take_observation(launch, account, observation)
        path = launch.observation.transcript
        if path and launch.observation.activity != "idle":
            stamps[path] = system.stamp(path)
        grew = path is not None and await self.read(launch, path)
        if grew:
            self._prober.note_use(receipt.provider)
        if grew or launch.observation != before:
            launch.active_at = now
            launch.revision += 1
        is_quiet = now > max(launch.active_at + SETTLING, watch.settling_until)
        watch.quiet = stamps if is_quiet else {}

    async def take_session(self, launch: Launch, session: str) -> None:
        """A command inside the launch has said which session it runs in."""
        if launch.account and session != launch.observation.session:
            told = Observation(session, server=launch.observation.server)
            await self._take_observation(launch, launch.account, told)

    async def _take_observation(self, launch: Launch, account: Account, new: Observation) -> None:
        session, earlier = new.session, launch.observation.session
        if session and earlier and session != earlier:
            # After /clear or /resume, nothing of the last session's state holds.
            moved_at = (await self._sessions.moves(account.provider, session)).values()
            since = max(time.time() - SETTLING, launch.receipt.at, *moved_at)
            launch.cursor = Cursor(Progress(since))
        elif session and not earlier and session == launch.receipt.session:
            # Any other session becomes this account's only with a turn: opening is not talking.
            self._sessions.claim(account, session, launch.receipt.at)
        if session:
            self._events.note_session(launch.receipt, session)
        launch.observation = new
        if new.server is not None:
            self._served.add(launch)

    async def read(self, launch: Launch, path: str) -> bool:
        """Takes in the new lines of the launch's transcript. Returns whether there were any."""
        first = launch.cursor
        while True:
            before = launch.cursor
            after = await self.read_news(launch, before, path)
            if launch.cursor is before:  # Otherwise another task has read on meanwhile.
                break
        if after is not before:
            launch.cursor = after
            self.draw_conclusions(launch, before.progress, after.progress)
            if after.progress.started > before.progress.started:
                self._claim(launch, before)
        return (after.path, after.offset) != (first.path, first.offset)

    def _claim(self, launch: Launch, before: Cursor) -> None:
        """The launch's account has run a turn of its session."""
        account, session, receipt = launch.account, launch.observation.session, launch.receipt
        # Turns from before this daemon started may be older than a move of the session.
        may_be_old = before.path is None and receipt.at < self._runtime.started_at
        written_at = max(system.modified(launch.cursor.path or ""), receipt.at)
        if not account or not session:
            return
        first_turn_at = launch.progress.first_turn_at
        if first_turn_at and not before.progress.started and not may_be_old:
            # The account pays from the start of that turn, however late its lines were read.
            self._sessions.claim(account, session, first_turn_at)
        self._sessions.claim(account, session, receipt.at if may_be_old else written_at)

    async def read_news(self, launch: Launch, cursor: Cursor, path: str) -> Cursor:
        unread, transcript = transcripts.unread_bytes(cursor, path), launch.provider.transcript
        try:
            if unread > transcripts.SMALL:
                read = transcripts.read_news
                return await self._runtime.in_thread(read, transcript, cursor, path)
            return transcripts.read_news(transcript, cursor, path) if unread else cursor
        except OSError:
            return cursor

    def draw_conclusions(self, launch: Launch, before: Progress, after: Progress) -> None:
        """What new lines of a transcript prove about the account."""
        account, receipt = launch.account, launch.receipt
        assert account
        readings = after.readings
        was_answered = after.answered > before.answered
        if was_answered and after.model and not after.payer:
            readings = [Reading(after.since, served=after.model), *readings]
        if readings:
            self._book.record(account, readings, receipt)
        if after.payer and was_answered and self._registry.has_only_a_login(account):
            reason = (
                f"{after.payer} paid for launch {receipt.id}, and not the login of {account.name}. "
                "Look for it in piped or managed settings, and in any wrapper of the CLI."
            )
            self._events.emit("mismatch", receipt, reason, once=f"payer:{receipt.id}")
        is_new_failure = (after.failure, after.started) != (before.failure, before.started)
        if after.failure == "signed_out" and is_new_failure:
            self._book.record_sign_in(account, ProbeResult(signed_in=False))
        if after.failure != "limit":
            return
        self._book.note_refusal(account, receipt)
        if after.readings and not limits.spent(self._book.usage(account), time.time())[1]:
            self._prober.probe_soon(account)  # The CLI did not say when the limit ends.

    async def note_retrying(self, launch: Launch, windows: tuple[Window, ...]) -> None:
        """The CLI got these figures in place of an answer, and its transcript will not say so."""
        account = launch.account
        if not account:
            return
        self._book.record(account, [Reading(time.time(), windows)], launch.receipt)
        turns = []
        for _ in range(2):  # The first look lets the transcript catch up with the request.
            await trio.sleep(TRANSCRIPT_LAG)
            await self.observe(launch, afresh=True)
            turns.append((launch.progress.started, launch.progress.answered))
        is_stuck = turns[0] == turns[1] and launch.observation.activity == "busy"
        if is_stuck and self._book.is_spent(account):
            progress = replace(launch.progress, failure="limit", retrying=True)
            launch.cursor = replace(launch.cursor, progress=progress)
            launch.revision += 1
            self._book.note_refusal(account, launch.receipt)

    async def read_last(self, launch: Launch, session: str) -> None:
        """For an attempt that has ended, and whose session is known."""
        account, seen = launch.account, launch.observation
        assert account
        path = seen.transcript if session == seen.session else None
        if not path or not os.path.exists(path):
            path = await self._runtime.in_thread(launch.provider.sessions.find, account, session)
        if path and session != seen.session and session == launch.receipt.session:
            self._sessions.claim(account, session, launch.receipt.at)
        if seen.session and session != seen.session:
            launch.cursor = Cursor(Progress(launch.receipt.at))
        launch.observation = Observation(session, path, worker=seen.worker)
        if path:
            self._events.note_session(launch.receipt, session)
            await self.read(launch, path)
