"""Carrying a terminal session on under another account, one step at a time.

Every step that must outlive the daemon is on disk before it is taken, and the waiting parent asks whichever daemon
there is for the next one.
"""

import os
import signal
import time

from msgspec.structs import replace

from controld import protocol
from controld.daemon import choosing, evidence, monitor, moves, notices, plans, processes
from controld.daemon.core import Core, Launch
from controld.model import Account, Switch
from controld.protocol import Reply
from controld.rules import limits, switching
from controld.rules.switching import advance
from controld.words import quote
from shim import Refusal

DIALOG = 4  # Seconds after which a successor that does not hold its session is taken to be asking something.
DROPPED = 1.5  # Seconds after which a prompt that has not begun a turn is taken to be lost.
READING_TIME = 2  # Seconds for which the reason for a rollback shows before the CLI covers it.


def keep(core: Core, launch: Launch, switch: Switch | None, needed: bool = False) -> None:
    try:
        core.receipts.keep_switch(launch.receipt.id, launch.receipt.attempt, switch)
    except OSError as error:
        if needed:
            raise Refusal(
                f"cannot note the switch in {core.receipts.dir}: {error.strerror}. Nothing was stopped."
            ) from None
    launch.switch = switch
    core.wake.set()


def limited(launch: Launch) -> bool:
    """Whether a limit cut the last turn short: this attempt's, or the one before it that has not been taken up."""
    inherited = launch.receipt.switch is not None and launch.receipt.switch.carry_on and not launch.progress.started
    return inherited or launch.progress.failure in ("limit", "model_limit")


def at_rest(core: Core, launch: Launch) -> bool:
    out = limited(launch) or bool(launch.account and limits.spent(core.usage(launch.account), time.time())[0])
    resting = switching.at_rest(launch.activity, launch.live.dialog, out)
    # A launch that was put in the background with Ctrl-Z could not give its terminal to a successor.
    return resting and launch.cli is not None and not processes.suspended(launch.cli[0])


def under_way(launch: Launch) -> bool:
    return launch.switch is not None and launch.switch.step not in ("confirmed", "rolled_back")


def background(launch: Launch, asker: int = 0) -> bool:
    return launch.live.background or (
        launch.cli is not None and processes.runs_tool(launch.receipt, launch.cli[0], asker)
    )


def spoken(launch: Launch) -> str | None:
    """The session, if there is anything in it to take along."""
    path = launch.live.transcript
    return (
        launch.live.session
        if path and os.path.exists(path) and not launch.provider.transcript.summary(path).hidden
        else None
    )


def object_to(core: Core, launch: Launch, target: Account, force: bool, with_shell: bool) -> None:
    assert launch.account
    cwd, model = launch.receipt.cwd, launch.progress.model or launch.receipt.model
    choosing.permit(core, target, cwd, {})
    if objection := switching.objection(
        core.member(launch.account, cwd), core.member(target, cwd), model, with_shell, force, time.time()
    ):
        raise Refusal(objection)


async def request(
    core: Core,
    launch: Launch,
    target: Account,
    reason: str,
    automatic: bool = False,
    force: bool = False,
    asker: int = 0,
) -> None:
    """Checks everything that can be checked. The CLI is stopped as soon as it is at rest."""
    assert launch.account
    if launch.receipt.only:
        raise Refusal(f"only {launch.account.name} is allowed for this launch ({launch.receipt.only}).")
    if launch.switch and launch.switch.step in ("stopping", "copying", "starting"):
        raise Refusal("a switch of this launch is under way. See: ctl ps")
    switch = Switch(launch.account.key, target.key, automatic=automatic, force=force, reason=reason)
    object_to(
        core,
        launch,
        target,
        force,
        not launch.progress.in_turn and launch.activity != "busy" and background(launch, asker),
    )
    if session := spoken(launch):
        if before := await moves.refused_before(core, target, session):
            raise Refusal(f"{launch.provider.label} refuses this session on {target.name}: {before}")
        await moves.check(launch.account, target, session)
    keep(core, launch, advance(switch, "passed"), needed=True)
    launch.outcome, launch.news = None, True


def call_off(core: Core, launch: Launch, switch: Switch, reason: str) -> None:
    """Nothing has been stopped yet."""
    keep(core, launch, None)
    launch.outcome = reason
    core.emit("rollback", launch.receipt, reason, core.registry.name_of(switch.source))
    notices.notify(core, launch, f"not switched: {reason}")


def stop(core: Core, launch: Launch, switch: Switch) -> None:
    assert launch.cli
    keep(core, launch, switch, needed=True)
    launch.told.add("stopped")
    processes.terminate(launch.cli)


def begin(core: Core, launch: Launch, switch: Switch) -> None:
    evidence.observe(core, launch, afresh=True)
    if not at_rest(core, launch):
        return
    try:
        if not (target := core.registry.by_key.get(switch.target)):
            raise Refusal("the account to switch to is gone.")
        object_to(core, launch, target, switch.force, background(launch))
        stop(core, launch, replace(advance(switch, "idle"), session=launch.live.session))
    except Refusal as refusal:
        call_off(core, launch, switch, str(refusal))


def succeed(core: Core, launch: Launch, switch: Switch) -> None:
    receipt = launch.receipt
    keep(core, launch, advance(switch, "held"))
    launch.told.discard("dialog")
    launch.held_at = time.time()
    if not switch.nudges:
        source = replace(receipt, key=switch.source)
        core.emit("switch", source, switch.reason, receipt.account, f"switch:{receipt.id}:{receipt.attempt}")
        notices.notify(core, launch, f"now on {receipt.account}: {switch.reason}")


def drive(core: Core, launch: Launch) -> bool:
    """Takes the next step, if one is due. Whether there is more to come."""
    switch, progress, now = launch.switch, launch.progress, time.time()
    if not switch or launch.receipt.kind != "terminal" or switch.step == "rolled_back":
        return False
    if switch.step == "checked" and at_rest(core, launch):
        begin(core, launch, switch)
    elif switch.step == "stopping" and launch.cli and "stopped" not in launch.told and at_rest(core, launch):
        stop(core, launch, switch)  # The daemon that began this died before it sent the signal.
    elif switch.step == "starting":
        if (
            launch.cli
            and launch.live.session
            and switch.session in (None, launch.live.session)
            and launch.live.activity != "waiting"
        ):
            succeed(core, launch, switch)
        elif now - launch.receipt.at > DIALOG:
            notices.notify_once(
                core,
                launch,
                "dialog",
                f"{launch.provider.label} is asking something before it goes on as {launch.receipt.account}",
            )
    elif switch.step == "confirmed":
        if progress.answered or not launch.cli:
            return False
        if progress.failure == "rejected" and progress.started <= 1 and at_rest(core, launch):
            stop(core, launch, advance(switch, "rejected", progress.reason))
            return False
        if launch.live.dialog and switch.carry_on and "menu" not in launch.told:  # This account may be out as well.
            launch.told.add("menu")
            core.spawn(monitor.probe, core, launch.account)
        if progress.started or not (switch.carry_on and launch.provider.drops_prompt):
            return False
        launch.held_at = launch.held_at or now
        if now - launch.held_at > DROPPED * 2**switch.nudges and at_rest(core, launch):
            if switch.nudges >= switching.NUDGES:
                notices.notify_once(
                    core, launch, "dropped", f'{launch.provider.label} did not take up the work: type "Continue."'
                )
                return False
            stop(core, launch, advance(switch, "dropped"))
    return True


async def roll_back(core: Core, request: protocol.Next, launch: Launch, switch: Switch) -> Reply:
    receipt, source, target = (
        launch.receipt,
        core.registry.by_key.get(switch.source),
        core.registry.by_key.get(switch.target),
    )
    if not source:
        return plans.leave(None, f"the switch failed, and its first account is gone: {switch.reason}")
    if target and switch.session and receipt.key == target.key:
        await moves.undo(core, source, target, switch.session)
    core.emit(
        "rollback",
        replace(receipt, key=switch.target),
        switch.reason,
        source.name,
        f"rollback:{receipt.id}:{receipt.attempt}",
    )
    successor = replace(
        plans.next_attempt(receipt, source),
        session=switch.session,
        switch=switch,
        left=(*receipt.left, (switch.target, time.time())),
    )
    notices.notify(core, launch, message := f"back on {source.name}: {switch.reason}")
    return plans.resume(core, request, launch, successor, False, [message]) | {"wait": time.time() + READING_TIME}


async def carry_over(core: Core, request: protocol.Next, launch: Launch, switch: Switch) -> Reply:
    """The CLI has ended, so its transcript is whole."""
    assert launch.account
    receipt, now = launch.receipt, time.time()
    switch, target = advance(switch, "ended"), core.registry.by_key.get(switch.target)
    again = receipt.key == switch.target
    # Only now can a session be taken for empty: Claude is idle some time before its first turn is on disk.
    switch = replace(switch, session=spoken(launch))
    switch = replace(switch, carry_on=not launch.progress.started if again else limited(launch))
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
            left=(*receipt.left[-8:], (switch.source, now)) if switch.automatic and not again else receipt.left,
        )
        say = [] if again else [f"switching to {target.name}: {switch.reason}"]
        return plans.resume(core, request, launch, successor, switch.carry_on, say)
    except Refusal as refusal:
        return await roll_back(core, request, launch, advance(switch, "failed", str(refusal)))


async def after(core: Core, request: protocol.Next, launch: Launch) -> Reply:
    """A wrapped terminal session's CLI has ended."""
    switch, receipt, progress = launch.switch, launch.receipt, launch.progress
    if not switch or not launch.account or request.ended or request.status in (-signal.SIGHUP, 128 + signal.SIGHUP):
        return plans.leave()
    if switch.step == "stopping":
        return await carry_over(core, request, launch, switch)
    if switch.step == "rolled_back" and receipt.key == switch.target:
        if switch.session:
            core.emit("refusal", receipt, switch.reason, once=f"refusal:{switch.target}:{switch.session}")
        return await roll_back(core, request, launch, switch)
    if switch.step == "starting" and not progress.started:
        policy = await moves.refusal(core, launch.account)
        if policy:
            core.emit("refusal", receipt, policy, once=f"refusal:{switch.target}")
        reason = policy or f"{launch.provider.label} ended with status {request.status} before it had the session."
        return await roll_back(core, request, launch, advance(switch, "failed", reason))
    return plans.leave()


def command_after_quitting(launch: Launch, target: Account, session: str | None) -> str:
    name = quote(f"{target.provider}:{target.name}")
    return f"ctl move {session} {name} --resume" if session else f"ctl run {name} {target.provider}"


def cancel(core: Core, launch: Launch) -> bool:
    if not launch.switch or launch.switch.step != "checked":
        return False

    keep(core, launch, None)
    return True
