"""A headless run for which no account has room: it sleeps until a reset, or ends with status 75."""

import time

from controld.daemon import zones
from controld.daemon.events import EventBus
from controld.daemon.placement.plans import Planner, exit_plan
from controld.model import Receipt
from controld.protocol import LaunchRequest, Reply
from controld.rules import fallback, wording
from controld.rules.fallback import AccountState
from shim import NO_ROOM

MARGIN = 2  # Seconds to sleep past a reset, because the provider's clock is not ours.


def wait_or_give_up(
    planner: Planner,
    events: EventBus,
    request: LaunchRequest,
    receipt: Receipt,
    states: list[AccountState],
    resume_command: str | None = None,
) -> Reply:
    """`resume_command` goes on with a run that has begun."""
    now = time.time()
    reason = wording.no_room(states, now, zones.time_format(receipt.zone))
    first = fallback.first_to_reset(states, now)
    if first and first.until and receipt.deadline:
        if first.until <= receipt.deadline:
            events.emit("wait", receipt, reason, once=f"wait:{receipt.id}:{receipt.attempt}")
            return planner.sleep(request, receipt, first.until + MARGIN, [f"{reason}: waiting"])
        reason += ", which is beyond TURNOUT_WAIT"
    events.emit("end" if resume_command else "skip", receipt, reason, once=f"end:{receipt.id}")
    if resume_command:
        return exit_plan(NO_ROOM, f"{reason}. To go on with this run then: {resume_command}")
    return exit_plan(NO_ROOM, f"{reason}. Nothing was run.")
