"""What a terminal session is told, or does by itself, when its account runs low or out."""

import time

from controld.daemon import notices, refusals, switcher
from controld.daemon.core import Core, Launch
from controld.model import Account
from controld.rules import failover
from controld.rules.failover import Problem
from controld.text import quote
from shim import Refusal


def period(trouble: Problem) -> int:
    """Which reset it is. Probes and transcripts give the same one a little differently."""
    return round((trouble.until or 0) / 600)


def assess(
    core: Core, launch: Launch, barred: list[str] | None = None
) -> tuple[Problem, Account | None] | None:
    """Why this launch should leave its account now, and for which."""
    receipt, now = launch.receipt, time.time()
    pool, mode = core.pool_of(receipt)
    if (
        not launch.account
        or not pool
        or mode == "manual"
        or receipt.only
        or receipt.kind != "terminal"
    ):
        return None
    current = core.member(launch.account, receipt.cwd)
    trouble = failover.trouble(current, pool.threshold, None, now)
    if not trouble or trouble.kind not in ("spent", "threshold"):
        return None
    members = core.members(pool, receipt.provider, receipt.cwd, ask_trust=True)
    session = launch.live.session or receipt.session
    refused = [
        m.account.key for m in members if session and refusals.noted(core, m.account, session)
    ]
    other = failover.replacement(
        current, members, pool.threshold, launch.model, now, refused + (barred or [])
    )
    return trouble, other.account if other else None


def standing_offer(core: Core, launch: Launch) -> Account | None:
    """The account that was offered, while the offer is not out of date."""
    found = launch.offer and not switcher.under_way(launch) and assess(core, launch)
    return (
        found[1]
        if found and found[1] and (found[1].key, period(found[0])) == launch.offer
        else None
    )


def accepting(launch: Launch, target: Account) -> str:
    if launch.receipt.wrapped:
        return f"{launch.provider.switch_command} {quote(target.name)}"
    return f"quit, then: {switcher.command_after_quitting(launch, target, launch.live.session)}"


def offer(core: Core, launch: Launch, trouble: Problem, target: Account) -> None:
    launch.offer = target.key, period(trouble)
    # By its dir and not its login, which for Codex may become known only later.
    topic = f"offer:{launch.receipt.key}:{trouble.kind}:{period(trouble)}"
    core.emit("offer", launch.receipt, trouble.text, target.name, topic)
    message = f"{trouble.text}, and there is room on {target.name}. {accepting(launch, target)}"
    notices.notify_once(core, launch, topic, message)


def no_room(core: Core, launch: Launch, trouble: Problem) -> None:
    pool = core.pool_of(launch.receipt)[0]
    reason, _ = failover.no_room(
        core.members(pool, launch.receipt.provider, None) if pool else [], time.time()
    )
    topic = f"full:{launch.receipt.id}:{period(trouble)}"
    core.emit("no_room", launch.receipt, reason, once=topic)
    notices.notify_once(core, launch, topic, reason)


async def switch_or_offer(core: Core, launch: Launch, trouble: Problem, target: Account) -> None:
    try:
        await switcher.request(core, launch, target, trouble.text, automatic=True)
        switcher.drive(core, launch)
    except Refusal as refusal:
        core.emit("rollback", launch.receipt, str(refusal), launch.receipt.account)
        notices.notify(
            core, launch, f"{trouble.text}, and the session cannot go on by itself: {refusal}"
        )
    finally:
        launch.deciding = False


def onward(core: Core, launch: Launch) -> Account | None:
    """The account that it may switch to by itself, right now."""
    receipt, progress, now = launch.receipt, launch.progress, time.time()
    carried_on = receipt.switch is not None and receipt.switch.automatic and receipt.switch.carry_on
    same_turn = carried_on and not progress.answered and progress.started <= 1
    found = assess(core, launch, failover.recently_left(receipt.left, now))
    if (
        found
        and found[1]
        and failover.may_switch_itself(receipt.left, same_turn, switcher.background(launch), now)
    ):
        return found[1]
    return None


def react(core: Core, launch: Launch) -> None:
    receipt, progress = launch.receipt, launch.progress
    if (
        not launch.cli
        or launch.deciding
        or switcher.under_way(launch)
        or not (found := assess(core, launch))
    ):
        return
    trouble, target = found
    if not target:
        if trouble.kind == "spent" and switcher.limited(launch):
            no_room(core, launch, trouble)
        return
    automatic = core.pool_of(receipt)[1] == "auto" and receipt.movable and receipt.wrapped
    turn = f"turn {launch.live.session} {progress.started}"
    # Only the session that was refused moves.
    if (
        automatic
        and trouble.kind == "spent"
        and progress.failure == "limit"
        and turn not in launch.told
    ):
        if not switcher.at_rest(core, launch):
            return
        launch.told.add(turn)
        if successor := onward(core, launch):
            launch.deciding = True
            core.spawn(switch_or_offer, core, launch, trouble, successor)
            return
    if not automatic or trouble.kind != "spent" or launch.activity != "busy":
        offer(core, launch, trouble, target)
