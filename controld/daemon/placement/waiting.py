"""A headless run for which no account has room: it sleeps until one has, or ends with status 75."""

import time

from msgspec.structs import replace

from controld.daemon import zones
from controld.daemon.events import EventBus
from controld.daemon.placement.plans import Planner, exit_plan
from controld.model import EventKind, Receipt
from controld.protocol import LaunchRequest, NextRequest, Reply
from controld.rules import fallback, offers, wording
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
    reason = wording.no_room(states, now, zones.time_format(receipt.zone), receipt.model)
    first = fallback.first_to_reset(states, now, receipt.model)
    reset = first.until if first else None
    try_at = fallback.next_try(states, now, receipt.deadline or 0, receipt.model)
    if try_at:
        event = replace(events.about("wait", receipt, reason), resets_at=reset)
        events.publish(event, f"wait:{receipt.id}:{offers.period_of(first) if first else 0}")
        was_waiting = isinstance(request, NextRequest) and request.receipt.wake_at
        say = [] if was_waiting else [f"{reason}: waiting"]
        return planner.sleep(request, receipt, try_at + MARGIN, say)
    if receipt.deadline and reset:
        reason += ", which is beyond TURNOUT_WAIT"
    elif receipt.deadline and now >= receipt.deadline:
        reason += ", and TURNOUT_WAIT is over"
    kind: EventKind = "end" if resume_command else "skip"
    event = replace(events.about(kind, receipt, reason), resets_at=reset, status=NO_ROOM)
    events.publish(event, f"end:{receipt.id}")
    if resume_command:
        return exit_plan(NO_ROOM, f"{reason}. To go on with this run then: {resume_command}")
    return exit_plan(NO_ROOM, f"{reason}. Nothing was run.")
