"""Answering a shim: the account, a fallback if one is due, and whether the shim stays as a parent."""

import os
import time
from typing import cast, get_args

from msgspec import Struct
from msgspec.structs import replace

from controld import protocol, system
from controld.daemon import choosing, monitor, moves, plans, processes, tracker, waiting
from controld.daemon.choosing import Decision
from controld.daemon.core import Core
from controld.model import Account, Call, Mode, Pool, Receipt
from controld.protocol import Reply
from controld.providers import provider_named
from controld.providers.interface import Provider
from controld.rules import failover
from controld.rules.failover import Member, Trouble
from controld.store import receipts
from controld.words import duration, fold, quote
from shim import Refusal


class Terms(Struct, frozen=True):
    """How far a launch may go from the account that was selected for it."""

    pool: Pool | None = None
    falls_back: bool = False
    guarded: bool = False  # A headless run that turnout sees through a limit.
    wrapped: bool = False


def own_mode(request: protocol.Launch) -> Mode | None:
    mode = fold(request.env.get("TURNOUT_MODE", "").strip())
    if mode and mode not in get_args(Mode):
        raise Refusal(f'TURNOUT_MODE is "{mode}". Set it to one of: {", ".join(get_args(Mode))}.')
    return cast(Mode, mode) or None


def patience(request: protocol.Launch) -> float:
    text = request.env.get("TURNOUT_WAIT", "").strip()
    return duration(text, "TURNOUT_WAIT") if text else 0


def terms_of(core: Core, request: protocol.Launch, call: Call, decision: Decision) -> Terms:
    choice, asked_mode, wait = decision.choice, own_mode(request), patience(request)
    if not choice.account or call.kind == "command":
        return Terms()
    pool = core.registry.pools.get(choice.account.key)
    pool = pool if pool and len(pool.members[request.provider]) > 1 else None
    mode = asked_mode or (pool.mode if pool else "manual")
    free = bool(pool) and not choice.chosen and not choice.only
    guarded = call.kind == "headless" and call.restartable and bool(wait or (mode == "auto" and (free or asked_mode)))
    wrapped = guarded or (call.kind == "terminal" and call.restartable and bool(pool))
    # On an account without the session, a resume would fail or silently start another.
    falls_back = (
        free and mode != "manual" and (not call.resumes or (mode == "auto" and wrapped and bool(decision.session)))
    )
    return Terms(pool, falls_back, guarded, wrapped)


def place(
    core: Core, call: Call, decision: Decision, terms: Terms, account: Account
) -> tuple[Trouble | None, Member | None]:
    """What is wrong with the selected account, and the member to start on instead."""
    pool, cwd, now = terms.pool, decision.cwd, time.time()
    if terms.falls_back or terms.guarded or not core.registry.memory.value.hinted:
        tracker.catch_up(core, [account])
    member = core.member(account, cwd)
    trouble = failover.trouble(member, pool.threshold if pool and terms.falls_back else None, call.model, now)
    if trouble and trouble.kind == "fault" and not (terms.falls_back and decision.choice.origin == "named"):
        if call.kind == "command" and member.standing.changed:
            return None, None
        raise Refusal(trouble.text)
    if not trouble or not pool or not terms.falls_back:
        return trouble, None
    tracker.catch_up(core, core.registry.members(pool, account.provider))
    members = core.members(pool, account.provider, cwd, call.kind == "terminal")
    return trouble, failover.replacement(member, members, pool.threshold, call.model, now)


def remarks(core: Core, call: Call, decision: Decision, terms: Terms, account: Account, trouble: Trouble) -> list[str]:
    """For a launch that starts on an account in trouble. Refuses one that surely cannot work."""
    noisy = decision.asked or core.registry.several(account.provider)
    if trouble.kind == "fault":
        raise Refusal(trouble.text)
    if (
        trouble.kind == "sign_in"
        and call.kind == "headless"
        and noisy
        and core.member(account, decision.cwd).standing.signed_in is False
    ):
        raise Refusal(f"{trouble.text} ({decision.choice.why}). Run: ctl login {quote(login_name(core, account))}")
    if terms.pool and terms.falls_back:
        return [f"starting on {account.name} all the same: {trouble.text}, and pool {terms.pool.name} has no room"]
    unpooled = account.key not in core.registry.pools and core.registry.several(account.provider)
    if trouble.kind == "spent" and call.kind != "command" and unpooled and not core.registry.memory.value.hinted:
        with core.registry.memory.change(needed=False) as memory:
            memory.hinted = True
        return [f"{trouble.text}. To let launches fall back to another of your accounts, see: ctl pool --help"]
    return []


def login_name(core: Core, account: Account) -> str:
    namesakes = sum(fold(account.name) in accounts for accounts in core.registry.accounts.values())
    return f"{account.provider}:{account.name}" if namesakes > 1 else account.name


def earlier_launch(core: Core, request: protocol.Launch) -> Receipt | None:
    """The launch that ran another tool's shim, if this request is that shim calling ours."""
    if not (name := request.env.get(processes.LAUNCH, "")).isalnum():
        return None
    tracker.scan(core)
    launch = core.launches.get(name)
    if not launch or launch.native or launch.receipt.provider != request.provider or request.binary:
        return None
    receipt = core.receipts.read(name, launch.receipt.attempt) or launch.receipt
    return receipt if processes.handed_back(receipt, request.pid, request.args) else None


def new_receipt(
    request: protocol.Launch, provider: Provider, call: Call, decision: Decision, terms: Terms, binary: str
) -> Receipt:
    choice, account, env, now = decision.choice, decision.choice.account, request.env, time.time()
    server, pane = env.get("TMUX", "").rsplit(",", 2)[0], env.get("TMUX_PANE")
    wait = patience(request) if terms.guarded else 0
    return Receipt(
        os.urandom(5).hex(), provider.name, choice.origin, request.pid, now, binary, call.kind, receipts.VERSION,
        birth=system.birth(request.pid),
        account=account.name if account else None,
        key=account.key if account else None,
        value=account.value if account and choice.origin != "environment" else env.get(provider.variable),
        why=choice.why,
        cwd=decision.cwd,
        tmux=(server, pane) if server and pane else None,
        session=call.new_session or (None if call.fork or call.kind == "command" else decision.session),
        resumes=call.resumes,
        model=call.model,
        chosen=choice.chosen,
        pool=terms.pool.name if terms.pool else None,
        mode=own_mode(request),
        movable=bool(terms.pool) and not choice.chosen and not choice.only,
        only=choice.only,
        dropped=choice.drop,
        wrapped=terms.wrapped,
        deadline=now + wait if wait else None,
    )  # fmt: skip


def arguments(core: Core, request: protocol.Launch, decision: Decision, receipt: Receipt) -> tuple[list[str], Receipt]:
    """The command line as the CLI gets it, and the receipt with the session that this gives it."""
    rewriting, args = provider_named(request.provider).arguments, request.args
    if decision.session and receipt.key and receipt.kind != "command":
        moved = bool(core.history.moves(f"{receipt.provider}:{decision.session}"))
        if decision.rewrite or (moved and rewriting.parse(args, request.tty).latest):
            args = rewriting.by_id(args, decision.session)
        args = rewriting.consenting(args) if moved else args
    if not receipt.wrapped:
        return args, receipt
    args, session = rewriting.wrapped(args, rewriting.parse(args, request.tty))
    return args, replace(receipt, session=session or receipt.session, at=(now := time.time()), began=now)


async def settle(
    core: Core, request: protocol.Launch, call: Call, decision: Decision, terms: Terms, receipt: Receipt
) -> Reply | tuple[Receipt, list[str]]:
    """The receipt for the account that the launch starts on, with what to say. Or the reply, if it does not start."""
    if not (account := decision.choice.account):
        return receipt, []
    trouble, other = place(core, call, decision, terms, account)
    out_of_room = terms.guarded and trouble is not None and not other and trouble.kind == "spent"
    if (out_of_room or (other and call.resumes)) and not receipt.attempt:
        return plans.sleep(core, request, receipt, 0, [])
    if out_of_room:
        reach = core.registry.members(terms.pool, account.provider) if terms.pool and terms.falls_back else [account]
        await monitor.refresh(core, reach, waiting.FRESH)
        trouble, other = place(core, call, decision, terms, account)
        if trouble and not other and trouble.kind == "spent":
            return waiting.no_room(core, request, receipt, reach, None)
    if not trouble or not other:
        return receipt, remarks(core, call, decision, terms, account, trouble) if trouble else []
    target = other.account
    if call.resumes and decision.session:
        try:
            await moves.check_and_move(core, account, target, decision.session)
        except Refusal as refusal:
            return receipt, [f"staying on {account.name}: {refusal}"]
    receipt = replace(plans.on(receipt, target), fallback=(account.name, trouble.text))
    return receipt, [f"starting on {target.name}: {trouble.text}"]


async def answer(core: Core, request: protocol.Launch, earlier: Receipt | None = None) -> Reply:
    """At first it starts no process and waits for nothing. Where that would be needed, the parent is told to ask
    again, and then brings the `earlier` receipt."""
    provider, registry = provider_named(request.provider), core.registry
    core.used_at[provider.name] = time.time()
    outer = None if earlier else earlier_launch(core, request)
    passed = (*outer.passed, outer.binary) if outer else ()
    binary = plans.find_binary(core, request, list(passed))
    if outer and binary != outer.binary:
        core.launches[outer.id].receipt = receipt = replace(outer, binary=binary, passed=passed)
        return plans.run(core, request, receipt, None, []) | {"wrap": None}
    call = provider.arguments.parse(request.args, request.tty)
    maybe_guarded = call.kind == "headless" and bool(patience(request) or own_mode(request) or registry.pools)
    decision = choosing.decide(core, provider, call, request.env, request.cwd, maybe_guarded)
    terms, account, note = terms_of(core, request, call, decision), decision.choice.account, decision.choice.note
    receipt = replace(new_receipt(request, provider, call, decision, terms, binary), passed=passed)
    if earlier:
        receipt = replace(receipt, id=earlier.id, attempt=earlier.attempt + 1, deadline=earlier.deadline, wrapped=True)
    if account and receipt.value and not (account.adopted and account.key in registry.by_key):
        registry.adopt(provider, receipt.value if os.path.isabs(receipt.value) else account.real)
    if isinstance(settled := await settle(core, request, call, decision, terms, receipt), dict):
        return settled
    args, receipt = arguments(core, request, decision, settled[0])
    noted = [note] if note and (decision.asked or registry.several(provider.name)) else []
    return plans.start(core, request, receipt, args, noted + settled[1])
