"""A wrapped terminal session whose CLI has ended: start it on the target, or back where it was, or let it end."""

import signal
import time

from msgspec.structs import replace

from controld import protocol
from controld.daemon import moves, notices, plans, refusals, switcher
from controld.daemon.core import Core, Launch
from controld.model import Switch
from controld.protocol import Reply
from controld.rules.switching import advance
from shim import Refusal

READING_TIME = 2  # Seconds for which the reason for a rollback shows before the CLI covers it.


async def roll_back(
    core: Core, request: protocol.NextRequest, launch: Launch, switch: Switch
) -> Reply:
    receipt = launch.receipt
    source, target = map(core.registry.by_key.get, (switch.source, switch.target))
    if not source:
        return plans.leave(
            None, f"the switch failed, and its first account is gone: {switch.reason}"
        )
    if target and switch.session and receipt.key == target.key:
        await moves.undo(core, source, target, switch.session)
    once = f"rollback:{receipt.id}:{receipt.attempt}"
    core.emit("rollback", replace(receipt, key=switch.target), switch.reason, source.name, once)
    left = (*receipt.left, (switch.target, time.time()))
    successor = replace(
        plans.next_attempt(receipt, source), session=switch.session, switch=switch, left=left
    )
    message = f"back on {source.name}: {switch.reason}"
    notices.notify(core, launch, message)
    return plans.resume(core, request, launch, successor, False, [message]) | {
        "wait": time.time() + READING_TIME
    }


async def carry_over(
    core: Core, request: protocol.NextRequest, launch: Launch, switch: Switch
) -> Reply:
    """The CLI has ended, so its transcript is whole."""
    assert launch.account
    receipt, now = launch.receipt, time.time()
    target, again = core.registry.by_key.get(switch.target), receipt.key == switch.target
    carry_on = not launch.progress.started if again else switcher.limited(launch)
    # Only now can a session be taken for empty: Claude is idle some time before its first turn is on disk.
    switch = replace(advance(switch, "ended"), session=switcher.spoken(launch), carry_on=carry_on)
    try:
        if not target:
            raise Refusal("the account to switch to is gone.")
        if switch.session and not again:
            await moves.move(core, launch.account, target, switch.session)
        pool = core.registry.pools.get(target.key)
        successor = replace(
            plans.next_attempt(receipt, target),
            session=switch.session,
            switch=advance(switch, "copied"),
            chosen=receipt.chosen or not switch.automatic,
            pool=receipt.pool if pool and pool.name == receipt.pool else None,
            left=(*receipt.left[-8:], (switch.source, now))
            if switch.automatic and not again
            else receipt.left,
        )
        say = [] if again else [f"switching to {target.name}: {switch.reason}"]
        return plans.resume(core, request, launch, successor, switch.carry_on, say)
    except Refusal as refusal:
        return await roll_back(core, request, launch, advance(switch, "failed", str(refusal)))


async def after(core: Core, request: protocol.NextRequest, launch: Launch) -> Reply:
    switch, receipt, progress = launch.switch, launch.receipt, launch.progress
    if (
        not switch
        or not launch.account
        or request.ended
        or request.status in (-signal.SIGHUP, 128 + signal.SIGHUP)
    ):
        return plans.leave()
    if switch.step == "stopping":
        return await carry_over(core, request, launch, switch)
    if switch.step == "rolled_back" and receipt.key == switch.target:
        if switch.session:
            refusals.note(core, receipt, switch.session, switch.reason)
        return await roll_back(core, request, launch, switch)
    if switch.step == "starting" and not progress.started:
        policy = await refusals.explain(core, receipt, launch.account)
        reason = (
            policy
            or f"{launch.provider.label} ended with status {request.status} before it had the session."
        )
        return await roll_back(core, request, launch, advance(switch, "failed", reason))
    return plans.leave()
