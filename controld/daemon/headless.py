"""A wrapped headless run whose attempt has ended: resume it elsewhere, wait, or let it end. It is never rerun."""

import time

from msgspec.structs import replace

from controld import protocol
from controld.daemon import monitor, moves, plans, refusals, tracker, waiting
from controld.daemon.core import Core, Launch
from controld.model import Account, Switch
from controld.protocol import Reply
from controld.rules import failover, limits
from controld.rules.switching import CONTINUE
from controld.text import quote
from shim import Refusal

RETRY = 60  # Seconds to sleep after a reset that turned out not to have happened.


async def cut_short(core: Core, launch: Launch, account: Account) -> bool:
    """Only proof moves a run. Where the CLI spoke of a limit and gave no figures, a probe decides."""
    if launch.progress.failure != "limit":
        return False
    if any(
        limits.full(window) and window.at >= launch.progress.since
        for window in core.usage(account).windows
    ):
        return True
    await monitor.refresh(core, [account], waiting.FRESH)
    return limits.spent(core.usage(account), time.time())[0]


async def turned_down(
    core: Core, launch: Launch, account: Account, switch: Switch, session: str
) -> Reply | None:
    """The end of a run that the provider would not resume on this account. That is final."""
    progress, receipt = launch.progress, launch.receipt
    source = core.registry.by_key.get(switch.source)
    if not source or progress.answered or (progress.started and progress.failure != "rejected"):
        return None
    reason = progress.reason or f"{launch.provider.label} did not resume the session there"
    if progress.started:
        refusals.note(core, receipt, session, reason)
    else:
        reason = await refusals.explain(core, receipt, account) or reason
    core.emit("rollback", receipt, reason, source.name)
    await moves.undo(core, source, account, session)
    return plans.leave(
        None, f"{account.name} refused the session, which stays on {source.name}: {reason}"
    )


async def go_on(
    core: Core, request: protocol.NextRequest, launch: Launch, account: Account, session: str
) -> Reply:
    receipt, now = launch.receipt, time.time()
    pool, mode = core.pool_of(receipt)
    pool = pool if mode == "auto" and receipt.movable else None
    reach = core.registry.members(pool, receipt.provider) if pool else [account]
    # A reset gives every account a new chance.
    tried = () if receipt.asleep else (*receipt.tried, account.key)
    receipt, say = replace(receipt, session=session, tried=tried), []
    for fresh in False, True:
        if fresh:
            await monitor.refresh(
                core, [each for each in reach if each.key not in tried], waiting.FRESH
            )
        tracker.catch_up(core, reach)
        current = core.member(account)
        trouble = failover.trouble(current, None, None, now)
        if receipt.asleep and not trouble:
            core.emit(
                "resume",
                receipt,
                "its limit has reset",
                once=f"resume:{receipt.id}:{receipt.attempt}",
            )
            return plans.resume(core, request, launch, plans.next_attempt(receipt), True, [])
        members = core.members(pool, receipt.provider, receipt.cwd) if pool else []
        while pool and (
            other := failover.replacement(
                current, members, pool.threshold, receipt.model, now, tried
            )
        ):
            target, reason = (
                other.account,
                trouble.text if trouble else f"{account.name} met a limit",
            )
            try:
                await moves.check_and_move(core, account, target, session)
            except Refusal as refusal:
                tried = (*tried, target.key)
                say.append(f"not resuming on {target.name}: {refusal}")
                continue
            switch = Switch(account.key, target.key, "starting", automatic=True, session=session)
            successor = replace(plans.next_attempt(receipt, target), switch=switch, tried=tried)
            plan = plans.resume(
                core,
                request,
                launch,
                successor,
                True,
                [*say, f"resuming on {target.name}: {reason}"],
            )
            core.emit(
                "switch", receipt, reason, target.name, f"switch:{receipt.id}:{receipt.attempt}"
            )
            return plan
    if now + RETRY < (receipt.deadline or 0) and not failover.trouble(
        core.member(account), None, None, now
    ):
        return plans.sleep(core, request, plans.next_attempt(receipt), now + RETRY, say)
    command = " ".join(
        map(quote, [receipt.provider, *launch.provider.arguments.resume(session, CONTINUE)])
    )
    plan = waiting.no_room(core, request, plans.next_attempt(receipt), reach, command)
    return plan | {"say": [*say, *plan["say"]]}


async def after(core: Core, request: protocol.NextRequest, launch: Launch) -> Reply:
    account, receipt, session = launch.account, launch.receipt, launch.live.session
    if (
        request.status == 0
        or request.ended
        or (request.status or 0) < 0
        or not account
        or not session
    ):
        return plans.leave()
    if receipt.switch and (
        plan := await turned_down(core, launch, account, receipt.switch, session)
    ):
        return plan
    if not launch.live.transcript or not (receipt.asleep or await cut_short(core, launch, account)):
        return plans.leave()
    try:
        return await go_on(core, request, launch, account, session)
    except Refusal as refusal:
        return plans.leave(None if request.status else refusal.status, f"not resuming: {refusal}")
