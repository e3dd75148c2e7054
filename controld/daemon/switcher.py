"""Switching a terminal session, one step at a time: checking, stopping its CLI, and confirming the successor.

Every step that must outlive the daemon is on disk before it is taken, and the waiting parent asks whichever daemon
there is for the next one.
"""

import os
import time

from msgspec.structs import replace

from controld.daemon import choosing, evidence, monitor, moves, notices, processes, refusals
from controld.daemon.core import Core, Launch
from controld.model import Account, Switch
from controld.rules import limits, switching
from controld.rules.switching import advance
from controld.text import quote
from shim import Refusal

DIALOG = 4  # Seconds after which a successor that does not hold its session is taken to be asking something.
DROPPED = 1.5  # Seconds after which a prompt that has not begun a turn is taken to be lost.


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
    inherited = (
        launch.receipt.switch is not None
        and launch.receipt.switch.carry_on
        and not launch.progress.started
    )
    return inherited or launch.progress.failure in ("limit", "model_limit")


def at_rest(core: Core, launch: Launch) -> bool:
    out = limited(launch) or bool(
        launch.account and limits.spent(core.usage(launch.account), time.time())[0]
    )
    resting = switching.at_rest(launch.activity, launch.live.dialog, out)
    # A launch that was put in the background with Ctrl-Z could not give its terminal to a successor.
    return resting and launch.cli is not None and not processes.suspended(launch.cli[0])


def under_way(launch: Launch) -> bool:
    return launch.switch is not None and launch.switch.step not in ("confirmed", "rolled_back")


def background(launch: Launch, asker: int = 0) -> bool:
    """Whether stopping its CLI would kill a shell command."""
    return launch.live.background or bool(
        launch.cli and processes.runs_tool(launch.receipt, launch.cli[0], asker)
    )


def spoken(launch: Launch) -> str | None:
    """The session, if there is anything in it to take along."""
    path = launch.live.transcript
    empty = not path or not os.path.exists(path) or launch.provider.transcript.summary(path).hidden
    return None if empty else launch.live.session


def object_to(core: Core, launch: Launch, target: Account, force: bool, with_shell: bool) -> None:
    assert launch.account
    cwd = launch.receipt.cwd
    choosing.permit(core, target, cwd, {})
    members = core.member(launch.account, cwd), core.member(target, cwd)
    if objection := switching.objection(*members, launch.model, with_shell, force, time.time()):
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
        raise Refusal(
            f"only {launch.account.name} is allowed for this launch ({launch.receipt.only})."
        )
    if launch.switch and launch.switch.step in ("stopping", "copying", "starting"):
        raise Refusal("a switch of this launch is under way. See: ctl ps")
    switch = Switch(launch.account.key, target.key, automatic=automatic, force=force, reason=reason)
    working = (
        launch.progress.in_turn or launch.activity == "busy"
    )  # Then its commands may well end with the turn.
    object_to(core, launch, target, force, not working and background(launch, asker))
    if session := spoken(launch):
        if before := await refusals.standing(core, target, session):
            raise Refusal(
                f"{launch.provider.label} refuses this session on {target.name}: {before}"
            )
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
        core.emit(
            "switch",
            source,
            switch.reason,
            receipt.account,
            f"switch:{receipt.id}:{receipt.attempt}",
        )
        notices.notify(core, launch, f"now on {receipt.account}: {switch.reason}")


def await_session(core: Core, launch: Launch, switch: Switch) -> None:
    live = launch.live
    if (
        launch.cli
        and live.session
        and switch.session in (None, live.session)
        and live.activity != "waiting"
    ):
        succeed(core, launch, switch)
    elif time.time() - launch.receipt.at > DIALOG:
        notices.notify_once(core, launch, "dialog", asking(launch, launch.receipt.account))


def asking(launch: Launch, name: str | None) -> str:
    return f"{launch.provider.label} is asking something before it goes on as {name}"


def await_answer(core: Core, launch: Launch, switch: Switch) -> None:
    """The successor holds the session. Its service may yet reject that, and its CLI may lose the prompt."""
    progress, now = launch.progress, time.time()
    if progress.failure == "rejected" and progress.started <= 1 and at_rest(core, launch):
        stop(core, launch, advance(switch, "rejected", progress.reason))
        return
    if (
        launch.live.dialog and switch.carry_on and launch.first_time("menu")
    ):  # This account may be out as well.
        core.spawn(monitor.probe, core, launch.account)
    if progress.started or not (switch.carry_on and launch.provider.drops_prompt):
        return
    launch.held_at = launch.held_at or now
    if now - launch.held_at > DROPPED * 2**switch.nudges and at_rest(core, launch):
        if switch.nudges < switching.NUDGES:
            stop(core, launch, advance(switch, "dropped"))
        else:
            message = (
                f'{launch.provider.label} did not take up the work: type "{switching.CONTINUE}"'
            )
            notices.notify_once(core, launch, "dropped", message)


def drive(core: Core, launch: Launch) -> None:
    """Takes the next step, if one is due."""
    if not (switch := launch.switch) or launch.receipt.kind != "terminal":
        return
    match switch.step:
        case "checked" if at_rest(core, launch):
            begin(core, launch, switch)
        case "stopping" if "stopped" not in launch.told and at_rest(core, launch):
            stop(core, launch, switch)  # The daemon that began this died before it sent the signal.
        case "starting":
            await_session(core, launch, switch)
        case "confirmed" if launch.cli and not launch.progress.answered:
            await_answer(core, launch, switch)


def command_after_quitting(launch: Launch, target: Account, session: str | None) -> str:
    name = quote(target.full_name)
    return f"ctl move {session} {name} --resume" if session else f"ctl run {name} {target.provider}"


def cancel(core: Core, launch: Launch) -> bool:
    if not launch.switch or launch.switch.step != "checked":
        return False
    keep(core, launch, None)
    return True
