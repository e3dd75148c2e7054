"""Acting on a terminal session whose account runs low or out: an offer, or a switch by itself."""

import time

from msgspec.structs import replace

from controld.accounts.registry import Registry
from controld.daemon import zones
from controld.daemon.events import EventBus
from controld.daemon.failover import by_hand
from controld.daemon.failover.inspector import Inspector
from controld.daemon.failover.switcher import Switcher
from controld.daemon.failover.terminal import TerminalDriver
from controld.daemon.launches.launch import Launch
from controld.daemon.launches.notifier import Notifier
from controld.daemon.placement import terms
from controld.daemon.placement.fallbacks import Fallbacks
from controld.daemon.runtime import Runtime
from controld.daemon.sessions.index import SessionIndex
from controld.daemon.usage.book import UsageBook
from controld.daemon.usage.prober import Prober
from controld.model import Account, Pool
from controld.rules import fallback, offers, switching, wording
from controld.rules.fallback import Decision, Problem
from controld.rules.offers import Situation
from controld.spelling import quote
from shim import Refusal


def how_to_accept(launch: Launch, target: Account) -> str:
    if launch.receipt.wrapped:
        return f"{launch.provider.switch_command} {quote(target.name)}"
    return f"quit, then: {by_hand.after_quitting(launch, target, launch.observation.session)}"


def describe(launch: Launch, problem: Problem) -> str:
    return wording.sentence(problem, zones.time_format(launch.receipt.zone))


class Offers:
    def __init__(
        self,
        runtime: Runtime,
        registry: Registry,
        switcher: Switcher,
        terminal: TerminalDriver,
        inspector: Inspector,
        fallbacks: Fallbacks,
        notifier: Notifier,
        sessions: SessionIndex,
        book: UsageBook,
        prober: Prober,
        events: EventBus,
    ) -> None:
        self._runtime, self._registry, self._switcher = runtime, registry, switcher
        self._terminal, self._inspector, self._fallbacks = terminal, inspector, fallbacks
        self._notifier, self._sessions, self._book = notifier, sessions, book
        self._prober, self._events = prober, events

    async def standing_offer(self, launch: Launch) -> Account | None:
        """The account that was offered, unless that offer is out of date."""
        offer = self._switcher.offer_of(launch)
        if not offer or switching.is_under_way(self._switcher.switch_of(launch)):
            return None
        decision = await self._decide(launch)
        return decision.replacement if offers.offer_for(decision) == offer else None

    async def consider_news(self, launch: Launch) -> None:
        """Cheap while nothing has changed that could call for an offer or a switch."""
        pool = self._pool_of(launch)
        if not launch.account or not launch.cli or not (pool or launch.cut_short):
            return
        # Otherwise the order of the probes' answers would choose the account.
        members = self._fallbacks.reach(launch.account, pool) if launch.cut_short else []
        if any(map(self._prober.awaits_first_reading, members)):
            return
        switch = self._switcher.switch_of(launch)
        revisions = launch.revision, self._book.revision, pool, switch and switch.step
        if self._switcher.needs_assessing(launch, revisions):
            await self.consider(launch)

    async def consider(self, launch: Launch) -> None:
        if not launch.cli or switching.is_under_way(self._switcher.switch_of(launch)):
            return
        receipt, decision = launch.receipt, await self._decide(launch)
        if not decision.problem:
            return
        pool, mode = terms.pool_in_force(self._registry, receipt)
        may_move = not decision.problem.model or (pool is not None and pool.model_limits)
        situation = Situation(
            decision,
            automatic=mode == "auto" and may_move and receipt.movable and receipt.wrapped,
            turn=(launch.observation.session, launch.progress.started),
            cut_short=launch.cut_short,
            was_refused=launch.progress.failure in ("limit", "model_limit"),
            at_rest=self._inspector.is_at_rest(launch),
            busy=launch.activity == "busy",
        )
        match self._switcher.react(launch, situation):
            case "try_switch":
                self._runtime.spawn(self._switch_or_offer, launch, decision.problem)
            case "tell_offer" if decision.replacement:
                self._tell_offer(launch, decision.problem, decision.replacement)
            case "tell_no_room" if not self._pool_of(launch):
                self._tell_choices(launch, decision.problem)
            case "tell_no_room":
                self._tell_no_room(launch, decision.problem)

    def _pool_of(self, launch: Launch) -> Pool | None:
        """The pool within which this launch gets offers."""
        receipt = launch.receipt
        if receipt.kind != "terminal" or receipt.only:
            return None
        pool, mode = terms.pool_in_force(self._registry, receipt)
        return None if mode == "manual" else pool

    async def _decide(self, launch: Launch, excluded: tuple[str, ...] = ()) -> Decision:
        receipt, pool = launch.receipt, self._pool_of(launch)
        if not launch.account:
            return Decision()
        if not pool:
            return self._fallbacks.decide(launch.account, None, cwd=receipt.cwd)
        if session := launch.observation.session or receipt.session:
            excluded += tuple(await self._sessions.rejections(session))
        return self._fallbacks.decide(
            launch.account,
            pool,
            launch.model,
            receipt.cwd,
            in_terminal=True,
            excluded=excluded,
            offering=True,
        )

    async def _automatic_target(self, launch: Launch) -> Account | None:
        """The account that the session may switch to by itself, right now."""
        receipt, progress, now = launch.receipt, launch.progress, time.time()
        arrived_by = receipt.switch
        carried_on = arrived_by is not None and arrived_by.automatic and arrived_by.carry_on
        same_turn = carried_on and not progress.answered and progress.started <= 1
        background_work = await self._inspector.has_background_work(launch)
        if not offers.may_switch_itself(receipt.left, same_turn, background_work, now):
            return None
        recently_left = tuple(offers.recently_left(receipt.left, now))
        return (await self._decide(launch, recently_left)).replacement

    async def _switch_or_offer(self, launch: Launch, problem: Problem) -> None:
        receipt, reason = launch.receipt, describe(launch, problem)
        try:
            if target := await self._automatic_target(launch):
                await self._terminal.request(launch, target, reason, automatic=True)
                await self._terminal.drive(launch)
        except Refusal as refusal:
            self._events.emit("rollback", receipt, str(refusal), receipt.account)
            message = f"{reason}, and the session cannot go on by itself: {refusal}"
            self._notifier.notify(receipt, message)
        finally:
            self._switcher.end_automatic_try(launch)
        await self.consider(launch)

    def _tell_offer(self, launch: Launch, problem: Problem, target: Account) -> None:
        receipt, reason = launch.receipt, describe(launch, problem)
        # It is keyed by the dir and not the login, which for Codex may become known only later.
        once = f"offer:{receipt.key}:{problem.kind}:{offers.period_of(problem)}"
        self._events.emit("offer", receipt, reason, target.name, once)
        message = f"{reason}, and there is room on {target.name}. {how_to_accept(launch, target)}"
        self._notifier.notify(receipt, message)

    def _tell_choices(self, launch: Launch, problem: Problem) -> None:
        """Outside a pool no account is suggested, because only the user knows which may be used."""
        if launch.receipt.wrapped and not launch.receipt.only:
            how = f"To go on under another account, type: {launch.provider.switch_command} NAME"
            self._notifier.notify(launch.receipt, f"{describe(launch, problem)}. {how}")

    def _tell_no_room(self, launch: Launch, problem: Problem) -> None:
        assert launch.account
        receipt = launch.receipt
        states = self._fallbacks.states(launch.account, self._pool_of(launch))
        reason = wording.no_room(states, time.time(), zones.time_format(receipt.zone), launch.model)
        once = f"full:{receipt.id}:{offers.period_of(problem)}"
        first = fallback.first_to_reset(states, time.time(), launch.model)
        event = self._events.about("no_room", receipt, reason)
        self._events.publish(replace(event, resets_at=first.until if first else None), once)
        self._notifier.notify(receipt, reason)
