"""Answering a shim: the account, a fallback if one is due, and whether the shim stays as a parent."""

import os
import time

from msgspec.structs import replace

from controld import protocol, system
from controld.daemon import (
    choosing,
    monitor,
    moves,
    notices,
    placing,
    plans,
    processes,
    tracker,
    waiting,
)
from controld.daemon.choosing import Decision
from controld.daemon.core import Core
from controld.daemon.placing import Terms
from controld.model import Invocation, Receipt
from controld.protocol import Reply
from controld.providers import provider_named
from controld.providers.interface import Provider
from controld.store import receipts
from shim import Refusal


def earlier_launch(core: Core, request: protocol.LaunchRequest) -> Receipt | None:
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
    request: protocol.LaunchRequest,
    provider: Provider,
    call: Invocation,
    decision: Decision,
    terms: Terms,
    binary: str,
) -> Receipt:
    choice, account, env, now = decision.choice, decision.choice.account, request.env, time.time()
    wait = placing.patience(request) if terms.guarded else 0
    return Receipt(
        os.urandom(5).hex(), provider.name, choice.origin, request.pid, now, binary, call.kind, receipts.VERSION,
        birth=system.birth(request.pid),
        account=account.name if account else None,
        key=account.key if account else None,
        value=account.value if account and choice.origin != "environment" else env.get(provider.variable),
        why=choice.why,
        cwd=decision.cwd,
        tmux=notices.pane(env),
        session=call.new_session or (None if call.fork or call.kind == "command" else decision.session),
        resumes=call.resumes,
        model=call.model,
        chosen=choice.chosen,
        pool=terms.pool.name if terms.pool else None,
        mode=placing.own_mode(request),
        movable=terms.movable,
        only=choice.only,
        dropped=choice.drop,
        wrapped=terms.wrapped,
        deadline=now + wait if wait else None,
    )  # fmt: skip


def arguments(
    core: Core, request: protocol.LaunchRequest, decision: Decision, receipt: Receipt
) -> tuple[list[str], Receipt]:
    """The command line as the CLI gets it, and the receipt with the session that this gives it."""
    rewriting, args = provider_named(request.provider).arguments, request.args
    if decision.session and receipt.key and receipt.kind != "command":
        moved = bool(core.history.moves(receipt.provider, decision.session))
        if decision.rewrite or (moved and rewriting.parse(args, request.tty).latest):
            args = rewriting.by_id(args, decision.session)
        args = rewriting.consenting(args) if moved else args
    if not receipt.wrapped:
        return args, receipt
    args, session = rewriting.wrapped(args, rewriting.parse(args, request.tty))
    now = time.time()
    return args, replace(receipt, session=session or receipt.session, at=now, began=now)


async def settle(
    core: Core,
    request: protocol.LaunchRequest,
    call: Invocation,
    decision: Decision,
    terms: Terms,
    receipt: Receipt,
) -> Reply | tuple[Receipt, list[str]]:
    """The receipt for the account that the launch starts on, with what to say. Or the reply, if it does not start."""
    if not (account := decision.choice.account):
        return receipt, []
    trouble, other = placing.place(core, call, decision, terms, account)
    out_of_room = terms.guarded and trouble is not None and not other and trouble.kind == "spent"
    if (out_of_room or (other and call.resumes)) and not receipt.attempt:
        return plans.sleep(core, request, receipt, 0, [])
    if out_of_room:
        reach = (
            core.registry.members(terms.pool, account.provider)
            if terms.pool and terms.falls_back
            else [account]
        )
        await monitor.refresh(core, reach, waiting.FRESH)
        trouble, other = placing.place(core, call, decision, terms, account)
        if trouble and not other and trouble.kind == "spent":
            return waiting.no_room(core, request, receipt, reach, None)
    if not trouble or not other:
        return receipt, placing.remarks(
            core, call, decision, terms, account, trouble
        ) if trouble else []
    target = other.account
    if call.resumes and decision.session:
        try:
            await moves.check_and_move(core, account, target, decision.session)
        except Refusal as refusal:
            return receipt, [f"staying on {account.name}: {refusal}"]
    receipt = replace(plans.on(receipt, target), fallback=(account.name, trouble.text))
    return receipt, [f"starting on {target.name}: {trouble.text}"]


async def answer(
    core: Core, request: protocol.LaunchRequest, earlier: Receipt | None = None
) -> Reply:
    """At first it starts no process and waits for nothing. Where that would be needed, the parent is told to ask
    again, and then brings the `earlier` receipt."""
    provider, registry = provider_named(request.provider), core.registry
    core.used_at[provider.name] = time.time()
    outer = None if earlier else earlier_launch(core, request)
    passed = (*outer.passed, outer.binary) if outer else ()
    binary = plans.find_binary(core, request, list(passed))
    if outer and binary != outer.binary:
        core.launches[outer.id].receipt = receipt = replace(outer, binary=binary, passed=passed)
        return plans.execution(core, request, receipt)
    call = provider.arguments.parse(request.args, request.tty)
    decision = choosing.decide(
        core, provider, call, request, placing.may_guard(core, request, call)
    )
    terms = placing.terms_of(core, request, call, decision)
    account, note = decision.choice.account, decision.choice.note
    receipt = replace(new_receipt(request, provider, call, decision, terms, binary), passed=passed)
    if earlier:
        receipt = replace(
            receipt,
            id=earlier.id,
            attempt=earlier.attempt + 1,
            deadline=earlier.deadline,
            wrapped=True,
        )
    if account and receipt.value and not (account.adopted and account.key in registry.by_key):
        registry.adopt(provider, receipt.value if os.path.isabs(receipt.value) else account.real)
    settled = await settle(core, request, call, decision, terms, receipt)
    if isinstance(settled, dict):
        return settled
    receipt, say = settled
    if note and (decision.asked or registry.has_several(provider.name)):
        say = [note, *say]
    args, receipt = arguments(core, request, decision, receipt)
    return plans.start(core, request, receipt, args, say)
