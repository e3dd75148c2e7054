"""The answers about sessions: list, open, move and hand off."""

import itertools
import time
from collections.abc import Iterator

from msgspec.structs import replace

from controld.accounts.registry import Registry
from controld.daemon import zones
from controld.daemon.api.replies import Answer, Rows
from controld.daemon.events import EventBus
from controld.daemon.launches.table import LaunchTable
from controld.daemon.placement import choosing
from controld.daemon.placement.choosing import Chooser
from controld.daemon.placement.fallbacks import Fallbacks
from controld.daemon.runtime import Runtime
from controld.daemon.sessions import handoffs
from controld.daemon.sessions.index import SessionIndex
from controld.daemon.sessions.listing import Listed
from controld.daemon.sessions.mover import Mover
from controld.daemon.sessions.scanner import Copy
from controld.daemon.sessions.transfer import OnConflict
from controld.model import Account, Event, EventKind, Invocation, Summary
from controld.protocol import MoveRequest, Reply, Request, SessionRequest, SessionsRequest
from controld.providers import PROVIDERS
from controld.rules import wording
from controld.spelling import fold, quote
from controld.text import rfc3339, tilde
from shim import Refusal


def session_row(copy: Copy, summary: Summary) -> Reply:
    return {
        "id": copy.session,
        "provider": copy.account.provider,
        "account": copy.account.name,
        "cwd": summary.cwd,
        "title": summary.title,
        "updated_at": rfc3339(copy.modified),
        "age": int(time.time() - copy.modified),
        "colour": copy.account.colour,
    }


def with_resume_arguments(copy: Copy, summary: Summary) -> Reply:
    args = PROVIDERS[copy.account.provider].arguments.resume(copy.session)
    return session_row(copy, summary) | {"args": args}


class SessionRequests:
    def __init__(
        self,
        runtime: Runtime,
        registry: Registry,
        launches: LaunchTable,
        chooser: Chooser,
        fallbacks: Fallbacks,
        sessions: SessionIndex,
        mover: Mover,
        events: EventBus,
    ) -> None:
        self._runtime, self._registry, self._launches = runtime, registry, launches
        self._chooser, self._fallbacks, self._sessions = chooser, fallbacks, sessions
        self._mover, self._events = mover, events

    async def listing(self, request: SessionsRequest) -> Answer:
        await self._launches.running()  # A run that has just ended claims its session first.
        accounts = None if request.account is None else self._registry.resolve(request.account)
        cwd = None if request.all else choosing.working_directory(request.cwd, request.env)
        rows = self._matching_rows(cwd, accounts, fold(request.text or "").split())
        if request.limit is None:
            return Rows("sessions", rows)

        def newest() -> Reply:
            listing, most = self._sessions.listing, min(max(request.limit or 0, 0), 1 << 62)
            shown = list(itertools.islice(rows, most))
            if cwd or accounts or request.text or not shown:
                total = len(shown) + sum(1 for _ in rows)
            else:
                total = listing.count_everywhere()
            for row in shown:
                row["short"] = listing.short_id(row["id"])
            return {"sessions": shown, "total": total}

        return await self._runtime.in_thread(newest)

    def _matching_rows(
        self, cwd: str | None, accounts: list[Account] | None, words: list[str]
    ) -> Iterator[Reply]:
        """Newest first. It reads from the disk as it goes, so it is used up in a thread."""
        titles: dict[str, str] = {}
        for account in self._registry.all():
            titles |= PROVIDERS[account.provider].sessions.titles(account)
        listing = self._sessions.listing
        for copy, summary in listing.of_directory(cwd) if cwd else listing.everywhere():
            if accounts and copy.account not in accounts:
                continue
            title = titles.get(copy.session)
            text = fold(f"{title or ''} {summary.title or ''}") if words else ""
            if all(word in text or copy.session.startswith(word) for word in words):
                yield session_row(copy, summary) | {"title": title or summary.title}

    async def one(self, request: SessionRequest) -> Reply:
        copy, summary = await self._resolve(request, request.session)
        if request.handoff:
            return await self._hand_off(request, copy, summary)
        return with_resume_arguments(copy, summary)

    async def move(self, request: MoveRequest) -> Reply:
        copy, summary = await self._resolve(request, request.session)
        source, session = copy.account, copy.session
        target = self._registry.resolve_for(source.provider, request.account)
        if target.key == source.key:
            remedy = f"Open it with: ctl resume {session}"
            raise Refusal(f"session {session} is on {target.name} already. {remedy}")
        choosing.check_allowed(self._registry, target, summary.cwd or request.cwd, request.env)
        problem = self._fallbacks.decide(target, None).problem
        warning = problem and wording.sentence(problem, zones.time_format(request.env.get("TZ")))
        if problem and warning and problem.kind == "fault":
            raise Refusal(warning)
        await self._mover.check_not_rejected(target, session)
        self._check_no_job_waits_for(session, target)
        is_open = await self._is_open(source, session)
        if is_open and not request.while_running:
            raise Refusal(
                f"session {session} is running on {source.name}. Quit it first, use ctl switch, "
                "or copy it as it is now with --while-running."
            )
        on_conflict: OnConflict = "refuse"
        if request.replace or request.keep:
            on_conflict = "replace" if request.replace else "keep"
        asides = await self._mover.move(source, target, session, on_conflict)
        self._publish("move", copy, summary, target)
        notes = [f"set aside: {tilde(path)}" for path in asides]
        if is_open:
            still_open = f"it is still open on {source.name}, and may go on there by itself"
            notes.append(f"{still_open}: quit it there.")
        if warning:
            notes.append(warning)
        moved = {"account": target.name, "from": source.name, "notes": notes}
        return with_resume_arguments(copy, summary) | moved

    async def _resolve(self, request: Request, text: str) -> Listed:
        await self._launches.running()
        cwd = choosing.working_directory(request.cwd, request.env)
        return await self._runtime.in_thread(self._sessions.listing.resolve, text, cwd)

    def _check_no_job_waits_for(self, session: str, target: Account) -> None:
        for receipt in (launch.receipt for launch in self._launches.all()):
            if receipt.wake_at and receipt.began and receipt.session == session:
                raise Refusal(
                    f"a job is waiting to go on with session {session}. End it, or send it along "
                    f"with: ctl switch {quote(target.name)} --launch {receipt.id}"
                )

    async def _is_open(self, account: Account, session: str) -> bool:
        kept = PROVIDERS[account.provider].sessions
        if not await self._runtime.in_thread(kept.is_running, account, session):
            return False
        for launch in self._launches.all():
            if (launch.receipt.key, launch.observation.session) == (account.key, session):
                return True
        return not await self._runtime.in_thread(kept.is_idle_in_server, account, session)

    async def _hand_off(self, request: SessionRequest, copy: Copy, summary: Summary) -> Reply:
        target = await self._handoff_target(request, copy, summary)
        choosing.check_allowed(self._registry, target, summary.cwd or request.cwd, request.env)
        if target.key != copy.account.key:
            reason = await self._sessions.standing_rejection(target, copy.session)
            if reason:
                refused = f"{target.name} refused this conversation"
                raise Refusal(f"{refused}, and a hand-off is no way past that: {reason}")
        path = await self._runtime.in_thread(handoffs.write, self._runtime.places["state"], copy)
        self._publish("handoff", copy, summary, target)
        args = PROVIDERS[target.provider].arguments.briefed(path, copy.session)
        fresh = {"provider": target.provider, "account": target.name, "args": args, "file": path}
        return session_row(copy, summary) | fresh

    async def _handoff_target(
        self, request: SessionRequest, copy: Copy, summary: Summary
    ) -> Account:
        if not request.account:
            return copy.account
        provider = PROVIDERS.get(fold(request.account))
        is_also_a_name = any(self._registry.named(each, request.account) for each in PROVIDERS)
        if provider and not is_also_a_name:
            there = replace(request, cwd=summary.cwd or request.cwd)
            selected = await self._chooser.select(provider, Invocation("command"), there)
            if selected.choice.account:
                return selected.choice.account
        options = self._registry.resolve(request.account)
        return next((one for one in options if one.provider == copy.account.provider), options[0])

    def _publish(self, kind: EventKind, copy: Copy, summary: Summary, target: Account) -> None:
        source, reason = copy.account.name, f"session {copy.session}"
        self._events.publish(
            Event(
                time.time(), kind, None, target.provider, source, target.name, reason, summary.cwd
            )
        )
