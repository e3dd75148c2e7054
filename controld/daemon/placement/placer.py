"""Answering a shim: the account, a fallback if one is due, and whether it stays as the parent."""

import os
import time

from msgspec import Struct
from msgspec.structs import replace

from controld import system
from controld.accounts import logins
from controld.accounts.registry import Registry
from controld.daemon import zones
from controld.daemon.events import EventBus
from controld.daemon.launches import notifier, processes
from controld.daemon.launches.launch import Launch
from controld.daemon.launches.table import LaunchTable
from controld.daemon.placement import plans, terms, waiting
from controld.daemon.placement.choosing import Chooser, Selected
from controld.daemon.placement.fallbacks import Fallbacks
from controld.daemon.placement.plans import Planner
from controld.daemon.placement.terms import Terms
from controld.daemon.sessions.index import SessionIndex
from controld.daemon.sessions.mover import Mover
from controld.daemon.usage.prober import FRESH_READING, Prober
from controld.model import Account, Invocation, Pool, Receipt
from controld.protocol import LaunchRequest, Reply
from controld.providers import PROVIDERS, provider_named
from controld.providers.interface import Provider
from controld.rules import fallback, wording
from controld.rules.fallback import Decision, Problem
from controld.spelling import quote
from controld.store import receipts
from controld.text import rfc3339
from shim import Refusal, marks


class Placement(Struct, frozen=True):
    """A launch request, with what the rules have made of it."""

    request: LaunchRequest
    provider: Provider
    call: Invocation
    selected: Selected
    terms: Terms
    usual_dir: str | None  # The value of the provider's variable for the standard account.

    @property
    def fallback_pool(self) -> Pool | None:
        return self.terms.pool if self.terms.falls_back else None

    def describe(self, problem: Problem) -> str:
        return wording.sentence(problem, zones.time_format(self.request.env.get("TZ")))


def config_dir(placement: Placement) -> str | None:
    """The value for the provider's variable."""
    choice, variable = placement.selected.choice, placement.provider.variable
    owner = choice.account or choice.host
    callers = placement.request.env.get(variable)
    if placement.selected.callers_dir:
        return callers
    if owner:
        return owner.value
    # No account is involved, so the CLI gets what it would have had without the shell hook.
    return placement.usual_dir if marks.set_by_hook(placement.request.env, variable) else callers


def new_receipt(placement: Placement, binary: str) -> Receipt:
    request, call, choice = placement.request, placement.call, placement.selected.choice
    account, env, now = choice.account, request.env, time.time()
    wait = terms.requested_wait(env) if placement.terms.guarded else 0
    continues_session = not call.fork and call.kind != "command"
    return Receipt(
        id=os.urandom(5).hex(),
        provider=placement.provider.name,
        origin=choice.origin,
        pid=request.pid,
        at=now,
        binary=binary,
        kind=call.kind,
        version=receipts.VERSION,
        birth=system.birth(request.pid),
        account=account.name if account else None,
        key=account.key if account else None,
        value=config_dir(placement),
        why=choice.why,
        cwd=placement.selected.cwd,
        tmux=notifier.tmux_pane(env),
        zone=env.get("TZ"),
        session=call.new_session or (placement.selected.session if continues_session else None),
        resumes=call.resumes,
        model=call.model,
        chosen=choice.chosen,
        pool=placement.terms.pool.name if placement.terms.pool else None,
        mode=terms.requested_mode(env),
        movable=placement.terms.movable,
        only=choice.only if choice.pinned else None,
        dropped=choice.drop,
        wrapped=placement.terms.wrapped,
        deadline=now + wait if wait else None,
        label=terms.label(env),
    )


def has_no_room(placement: Placement, decision: Decision) -> bool:
    """Whether a guarded run would be refused wherever it started."""
    spent = decision.problem is not None and decision.problem.kind == "spent"
    return placement.terms.guarded and spent and not decision.replacement


class Placer:
    def __init__(
        self,
        registry: Registry,
        chooser: Chooser,
        fallbacks: Fallbacks,
        planner: Planner,
        launches: LaunchTable,
        sessions: SessionIndex,
        mover: Mover,
        prober: Prober,
        events: EventBus,
    ) -> None:
        self._registry, self._chooser, self._fallbacks = registry, chooser, fallbacks
        self._planner, self._launches, self._sessions = planner, launches, sessions
        self._mover, self._prober, self._events = mover, prober, events

    async def place(self, request: LaunchRequest, call: Invocation) -> Placement:
        """Applies the rules, and changes nothing."""
        provider, env = provider_named(request.provider), request.env
        needs_id = terms.may_be_guarded(self._registry, env, call)
        selected = await self._chooser.select(provider, call, request, request.args, needs_id)
        own_terms = terms.terms_of(self._registry, env, call, selected)
        usual_dir = self._registry.install.value.standard.get(provider.name)
        return Placement(request, provider, call, selected, own_terms, usual_dir)

    async def decide(self, placement: Placement, account: Account) -> Decision:
        """Whether to start on another account. Refuses one on which nothing may run."""
        call, cwd, pool = placement.call, placement.selected.cwd, placement.fallback_pool
        may_hint = not self._registry.records.value.hinted
        if pool or placement.terms.guarded or may_hint:
            await self._launches.catch_up([account])
        in_terminal = call.kind == "terminal"
        decision = self._fallbacks.decide(account, pool, call.model, cwd, in_terminal)
        if decision.problem and pool:
            await self._launches.catch_up(self._fallbacks.reach(account, pool))
            decision = self._fallbacks.decide(account, pool, call.model, cwd, in_terminal)
        if not decision.problem or decision.problem.kind != "fault":
            return decision
        # Only a launch that named the pool itself leaves the choice of the member to us.
        if decision.replacement and placement.selected.choice.origin == "named":
            return decision
        if call.kind == "command" and logins.sign_in_state(self._registry, account).changed:
            return Decision()  # The subcommand may be the one that restores the right login.
        raise Refusal(placement.describe(decision.problem))

    def room(self, placement: Placement, account: Account) -> Reply:
        """Whether a launch that starts on this account would have room, and until when not."""
        states = self._fallbacks.states(account, placement.fallback_pool)
        own, now = self._fallbacks.states(account, None)[0], time.time()
        problem = fallback.problem_of(own, now)
        if not problem:
            known = own.usage.read_at is not None
            return {"room": True if known else None, "no_room": None, "no_room_until": None}
        first = fallback.first_to_reset(states, now)
        reason = placement.describe(problem)
        if len(states) > 1:
            reason = wording.no_room(
                states, now, zones.time_format(placement.request.env.get("TZ"))
            )
        until = rfc3339(first.until if first else None)
        return {"room": False, "no_room": reason, "no_room_until": until}

    async def answer(
        self, request: LaunchRequest, earlier: Receipt | None = None, sent_to: Account | None = None
    ) -> Reply:
        """A shim's first request waits for no probe and no move.

        Where one is needed, the shim is told to ask again, and then brings the `earlier` receipt
        or says that it is `patient`. `sent_to` is the account that the user sent a waiting job to.
        """
        provider = provider_named(request.provider)
        self._prober.note_use(provider.name)
        outer = None if earlier else self._launch_that_was_handed_back(request)
        passed = (*outer.receipt.passed, outer.receipt.binary) if outer else ()
        binary = self._planner.find_binary(request, list(passed))
        if outer and binary != outer.receipt.binary:
            receipt = replace(outer.receipt, binary=binary, passed=passed)
            self._launches.change_binary(outer, receipt)
            return self._planner.execute(request, receipt)
        placement = await self.place(request, provider.arguments.parse(request.args, request.tty))
        receipt = replace(new_receipt(placement, binary), passed=passed)
        if earlier:
            receipt = replace(receipt, id=earlier.id, attempt=earlier.attempt + 1)
            receipt = replace(receipt, deadline=earlier.deadline, wrapped=True)
        account = placement.selected.choice.account
        if not account:
            return await self._start(placement, receipt, [])
        if await self._replaced_logins(placement, account):
            if not request.patient and not earlier:
                return {"again": True}
            await self.check_logins(placement, account)
        self._note_use_of(provider, account, receipt)
        return await self._start_where_there_is_room(placement, receipt, account, sent_to)

    def _has_unchecked_login(self, account: Account) -> bool:
        """Whether its credential file has changed since the last probe."""
        if not self._registry.record_of(account).login:
            return False
        if not logins.needs_check(self._registry, account):
            return False
        # A probe that failed since then would only fail again.
        written_at = system.modified(PROVIDERS[account.provider].profile.credential(account))
        return (self._prober.state_of(account).last_at or 0) < written_at

    async def _replaced_logins(self, placement: Placement, account: Account) -> list[Account]:
        """Of the accounts that the launch may get, those with an unchecked login."""
        call, pool = placement.call, placement.fallback_pool
        if call.kind == "command" or not self._registry.has_several(account.provider):
            return []
        if pool and not self._has_unchecked_login(account):
            await self._launches.catch_up([account])
            if not self._fallbacks.decide(
                account, pool, call.model, placement.selected.cwd
            ).problem:
                return []  # The launch stays on this account, so the other members do not matter.
        return list(filter(self._has_unchecked_login, self._fallbacks.reach(account, pool)))

    async def check_logins(self, placement: Placement, account: Account) -> None:
        """Only the CLI can tell whether a new credential file holds the same login."""
        await self._prober.refresh(await self._replaced_logins(placement, account), FRESH_READING)

    def _launch_that_was_handed_back(self, request: LaunchRequest) -> Launch | None:
        """The launch that ran another tool's shim, if this request is that shim calling ours."""
        launch_id = request.env.get(processes.LAUNCH_VARIABLE, "")
        if not launch_id.isalnum() or request.binary:
            return None
        self._launches.read_receipts()
        launch = self._launches.get(launch_id)
        if not launch or launch.receipt.provider != request.provider:
            return None
        if launch.cli and launch.cli.native:
            return None
        handed_back = processes.handed_back(launch.receipt, request.pid, request.args)
        return launch if handed_back else None

    def _note_use_of(self, provider: Provider, account: Account, receipt: Receipt) -> None:
        if receipt.value and not (account.adopted and account.key in self._registry.by_key):
            value = receipt.value if os.path.isabs(receipt.value) else account.real
            self._registry.adopt(provider, value)
        logins.remember_first_login(self._registry, account)

    async def _start_where_there_is_room(
        self, placement: Placement, receipt: Receipt, account: Account, sent_to: Account | None
    ) -> Reply:
        request, pool = placement.request, placement.fallback_pool
        decision = await self.decide(placement, account)
        if sent_to:
            decision = Decision(decision.problem or Problem("spent", account.name), sent_to)
        needs_move = decision.replacement is not None and placement.call.resumes
        if (needs_move or has_no_room(placement, decision)) and not receipt.attempt:
            return self._planner.sleep(request, receipt, 0, [])
        if has_no_room(placement, decision):
            await self._prober.refresh(self._fallbacks.reach(account, pool), FRESH_READING)
            decision = await self.decide(placement, account)
        if has_no_room(placement, decision):
            states = self._fallbacks.states(account, pool)
            return waiting.wait_or_give_up(self._planner, self._events, request, receipt, states)
        problem, target = decision.problem, decision.replacement
        if not problem or not target:
            say = self._warnings(placement, account, problem) if problem else []
            return await self._start(placement, receipt, say)
        if placement.call.resumes and (session := placement.selected.session):
            try:
                await self._mover.check_unattended(account, target, session)
                await self._mover.move(account, target, session)
            except Refusal as refusal:
                say = [f"staying on {account.name}: {refusal}"]
                return await self._start(placement, receipt, say)
        reason = placement.describe(problem)
        receipt = replace(plans.on_account(receipt, target), fallback=(account.name, reason))
        logins.remember_first_login(self._registry, target)
        return await self._start(placement, receipt, [f"starting on {target.name}: {reason}"])

    def _warnings(self, placement: Placement, account: Account, problem: Problem) -> list[str]:
        """For a launch that starts in spite of a problem. Refuses one that surely cannot work."""
        registry, selected, text = self._registry, placement.selected, placement.describe(problem)
        several = registry.has_several(account.provider)
        is_headless = placement.call.kind == "headless"
        if problem.kind == "sign_in" and is_headless and (selected.deliberate or several):
            namesakes = [name for name in PROVIDERS if registry.named(name, account.name)]
            name = account.full_name if len(namesakes) > 1 else account.name
            if logins.sign_in_state(registry, account, selected.cwd).signed_in is False:
                raise Refusal(f"{text} ({selected.choice.why}). Run: ctl login {quote(name)}")
        if pool := placement.fallback_pool:
            cause = f"{text}, and pool {pool.name} has no room"
            return [f"starting on {account.name} all the same: {cause}"]
        could_pool = several and account.key not in registry.pools
        is_news = placement.call.kind != "command" and not registry.records.value.hinted
        if problem.kind == "spent" and could_pool and is_news:
            with registry.records.change(needed=False) as records:
                records.hinted = True
            hint = "To let launches fall back to another of your accounts, see: ctl pool --help"
            return [f"{text}. {hint}"]
        return []

    async def _start(self, placement: Placement, receipt: Receipt, say: list[str]) -> Reply:
        request, selected = placement.request, placement.selected
        note = selected.choice.note
        if note and (selected.deliberate or self._registry.has_several(receipt.provider)):
            say = [note, *say]
        args = await self._with_session_named(placement, receipt)
        if receipt.wrapped:
            arguments = placement.provider.arguments
            args, session = arguments.wrapped(
                args, arguments.parse(args, request.tty), receipt.pool is not None
            )
            now = time.time()
            receipt = replace(receipt, session=session or receipt.session, at=now, began=now)
        return self._planner.start(request, receipt, args, say)

    async def _with_session_named(self, placement: Placement, receipt: Receipt) -> list[str]:
        """The arguments, such that the CLI resumes the session that the rules had in mind."""
        args, session = placement.request.args, placement.selected.session
        if not session or not receipt.key or receipt.kind == "command":
            return args
        arguments = placement.provider.arguments
        several = self._registry.has_several(receipt.provider)
        moved = several and bool(await self._sessions.moves(receipt.provider, session))
        if placement.call.latest and (placement.selected.must_name_session or moved):
            args = arguments.by_id(args, session)
        return arguments.consenting(args) if moved else args
