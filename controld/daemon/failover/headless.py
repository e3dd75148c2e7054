"""The switch machine's driver for headless runs. A run is resumed, and never run again."""

import functools
import os
import time

import trio
from msgspec.structs import replace

from controld.accounts.registry import Registry
from controld.daemon import zones
from controld.daemon.events import EventBus
from controld.daemon.failover import by_hand
from controld.daemon.failover.handover import Exit, Handover, turns_of
from controld.daemon.failover.switcher import Switcher
from controld.daemon.launches.launch import Launch
from controld.daemon.launches.table import LaunchTable
from controld.daemon.placement import choosing, plans, terms, waiting
from controld.daemon.placement.fallbacks import Fallbacks
from controld.daemon.placement.plans import Planner
from controld.daemon.sessions.mover import Mover
from controld.daemon.usage.book import UsageBook
from controld.daemon.usage.prober import FRESH_READING, Prober
from controld.model import Account, Pool, Receipt, Switch
from controld.protocol import Reply
from controld.rules import limits, wording
from controld.rules.switching import CONTINUE, Action, Exited, Reported
from controld.spelling import quote
from shim import Refusal

RETRY = 60  # Seconds to sleep after a reset that turned out not to have happened.


class HeadlessDriver:
    def __init__(
        self,
        registry: Registry,
        switcher: Switcher,
        handover: Handover,
        launches: LaunchTable,
        fallbacks: Fallbacks,
        planner: Planner,
        mover: Mover,
        book: UsageBook,
        prober: Prober,
        events: EventBus,
    ) -> None:
        self._registry, self._switcher, self._handover = registry, switcher, handover
        self._launches, self._fallbacks, self._planner = launches, fallbacks, planner
        self._mover, self._book, self._prober, self._events = mover, book, prober, events

    async def after_exit(self, ended: Exit, sent_to: Account | None = None) -> Reply:
        """Resumes the run elsewhere, waits for a reset, or lets it end.

        `sent_to` is the account that the user chose for it while it waited.
        """
        launch, request = ended.launch, ended.request
        account, session = launch.account, launch.observation.session
        killed = request.status is not None and request.status < 0
        if request.status == 0 or request.ended or killed or not account or not session:
            return plans.exit_plan()
        # This ends the switch that started the attempt, if one did.
        await self._report_exit(ended, session)
        if ended.plan:
            return ended.plan
        if not launch.observation.transcript:
            return plans.exit_plan()
        if not launch.receipt.asleep and not await self._met_limit(launch, account):
            return plans.exit_plan()
        try:
            if launch.receipt.asleep:
                await self._check_untouched(launch, account, session)
            if sent_to:
                failure = await self._switch(ended, account, sent_to, "you asked to switch", ())
                if ended.plan:
                    return ended.plan
                ended.say.append(f"not resuming on {sent_to.name}: {failure}")
            return await self._go_on(ended, account, session)
        except Refusal as refusal:
            status = None if request.status else refusal.status
            return plans.exit_plan(status, f"not resuming: {refusal}")

    async def _check_untouched(self, launch: Launch, account: Account, session: str) -> None:
        """If the user took the session over during the wait, the work would be done twice."""
        if launch.progress.answered:
            raise Refusal(f"session {session} was carried on while this job waited.")
        await self._mover.check_still_belongs(account, session)

    async def _met_limit(self, launch: Launch, account: Account) -> bool:
        """Only proof moves a run. If the CLI spoke of a limit without figures, a probe decides."""
        if launch.progress.failure == "model_limit":
            pool, mode = terms.pool_in_force(self._registry, launch.receipt)
            return bool(pool and pool.model_limits and mode == "auto" and launch.receipt.movable)
        if launch.progress.failure != "limit":
            return False
        if limits.was_hit_since(self._book.usage(account), launch.progress.since):
            return True
        await self._prober.refresh([account], FRESH_READING)
        return self._book.is_spent(account)

    async def _go_on(self, ended: Exit, account: Account, session: str) -> Reply:
        receipt = replace(ended.launch.receipt, session=session, model=ended.launch.model)
        pool, mode = terms.pool_in_force(self._registry, receipt)
        if mode != "auto" or not receipt.movable:
            pool = None
        reach = self._fallbacks.reach(account, pool)
        # Each account is tried once, but a reset gives every one a new chance.
        tried = [] if receipt.asleep else [*receipt.tried, account.key]
        while any(map(self._prober.awaits_first_reading, reach)):
            await trio.sleep(0.02)  # Otherwise the order of the answers would choose the account.
        plan = await self._resume_somewhere(ended, receipt, account, pool, tried)
        if not plan:
            untried = [member for member in reach if member.key not in tried]
            await self._prober.refresh(untried, FRESH_READING)
            plan = await self._resume_somewhere(ended, receipt, account, pool, tried)
        if not plan:
            plan = await self._without_room(
                ended, replace(receipt, tried=tuple(tried)), account, pool
            )
        return plan | {"say": [*ended.say, *plan["say"]]}

    async def _resume_somewhere(
        self, ended: Exit, receipt: Receipt, account: Account, pool: Pool | None, tried: list[str]
    ) -> Reply | None:
        """Adds each account that turns out not to take the session to `tried`."""
        await self._launches.catch_up(self._fallbacks.reach(account, pool))
        if receipt.asleep and self._has_room(account, pool, receipt.model):
            # A strict rule may have been made during the wait.
            choosing.check_allowed(self._registry, account, receipt.cwd, {})
            once = f"resume:{receipt.id}:{receipt.attempt}"
            self._events.emit("resume", receipt, "its limit has reset", once=once)
            successor = replace(plans.next_attempt(receipt), tried=())
            return await self._planner.resume(ended.request, ended.launch, successor, True, [])
        while True:
            decision = self._fallbacks.decide(
                account, pool, receipt.model, receipt.cwd, excluded=tried, met_limit=True
            )
            target = decision.replacement
            if not target or not decision.problem:
                return None
            reason = wording.sentence(decision.problem, zones.time_format(receipt.zone))
            failure = await self._switch(ended, account, target, reason, tuple(tried))
            if ended.plan:
                return ended.plan
            tried.append(target.key)
            ended.say.append(f"not resuming on {target.name}: {failure}")

    def _has_room(self, account: Account, pool: Pool | None, model: str | None) -> bool:
        problem = self._fallbacks.decide(account, pool, model).problem
        return problem is None or problem.kind in ("threshold", "model")

    async def _switch(
        self, ended: Exit, account: Account, target: Account, reason: str, tried: tuple[str, ...]
    ) -> str:
        """Sets the plan, or returns why the session cannot go to that account."""
        session = ended.launch.observation.session
        assert session
        switch = Switch(
            account.key,
            target.key,
            automatic=True,
            session=session,
            reason=reason,
            id=os.urandom(5).hex(),
            headless=True,
        )
        try:
            perform = functools.partial(self._perform, ended, tried)
            await self._switcher.request(ended.launch, switch, perform)
        except Refusal as refusal:
            return str(refusal)
        await self._report_exit(ended, session, tried)
        return self._switcher.latest_state(switch).reason

    async def _report_exit(self, ended: Exit, session: str, tried: tuple[str, ...] = ()) -> None:
        launch = ended.launch
        exited = Exited(
            time.time(), ended.request.status, False, session, True, turns=turns_of(launch)
        )
        await self._switcher.feed(launch, exited, functools.partial(self._perform, ended, tried))

    async def _perform(
        self, ended: Exit, tried: tuple[str, ...], action: Action, switch: Switch
    ) -> Reported | None:
        launch = ended.launch
        assert launch.account and switch.session
        match action:
            case "check":
                target = self._handover.target_of(switch)
                # A strict rule may have been made since the run began.
                choosing.check_allowed(self._registry, target, launch.receipt.cwd, {})
                await self._mover.check_unattended(launch.account, target, switch.session)
                return Reported(time.time(), "passed")
            case "start_target":
                await self._start_target(ended, tried, switch)
            case "resume_source" if launch.receipt.key == switch.target:
                # The provider has the last word, so no other account is tried.
                self._handover.report_rollback(launch, switch)
                source = self._handover.source_of(switch)
                refused = f"{launch.account.name} refused the session, which stays on {source.name}"
                ended.plan = plans.exit_plan(None, f"{refused}: {switch.reason}")
            case _:
                return await self._handover.perform(launch, action, switch)
        return None

    async def _start_target(self, ended: Exit, tried: tuple[str, ...], switch: Switch) -> None:
        receipt, target = ended.launch.receipt, self._handover.target_of(switch)
        successor = replace(
            plans.next_attempt(receipt, target), session=switch.session, switch=switch, tried=tried
        )
        say = [f"resuming on {target.name}: {switch.reason}"]
        try:
            ended.plan = await self._planner.resume(
                ended.request, ended.launch, successor, True, say
            )
        except Refusal as refusal:  # A budget that is used up is so on every account.
            status = None if ended.request.status else refusal.status
            ended.plan = plans.exit_plan(status, f"not resuming: {refusal}")
            raise
        once = f"switch:{receipt.id}:{receipt.attempt}"
        self._events.emit("switch", receipt, switch.reason, target.name, once)

    async def _without_room(
        self, ended: Exit, receipt: Receipt, account: Account, pool: Pool | None
    ) -> Reply:
        assert receipt.session
        request, asleep, retry_at = ended.request, plans.next_attempt(receipt), time.time() + RETRY
        reset_seems_past = self._has_room(account, pool, receipt.model)
        if reset_seems_past and retry_at < (receipt.deadline or 0):
            return self._planner.sleep(request, asleep, retry_at, [])
        plain_args = ended.launch.provider.arguments.resume(receipt.session, CONTINUE)
        args, cwd = await self._planner.successor_command(request, ended.launch, receipt, True)
        command = by_hand.command_line(receipt.provider, args, plain_args)
        if cwd != request.cwd:
            command = f"cd {quote(cwd)} && {command}"
        states = self._fallbacks.states(account, pool)
        return waiting.wait_or_give_up(
            self._planner, self._events, request, asleep, states, command
        )
