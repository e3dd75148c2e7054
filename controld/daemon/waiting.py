"""A headless run for which no account has room: it sleeps until a reset, or ends with status 75."""

import time

from controld import protocol
from controld.daemon import plans
from controld.daemon.core import Core
from controld.model import Account, Receipt
from controld.protocol import Reply
from controld.rules import failover
from shim import NO_ROOM

FRESH = 20  # Seconds to wait for a fresh reading.
MARGIN = 2  # And after a reset, since the provider's clock is not ours.


def no_room(
    core: Core,
    request: protocol.LaunchRequest,
    receipt: Receipt,
    reach: list[Account],
    resume: str | None,
) -> Reply:
    """`resume`: the command that goes on with a run which has begun."""
    reason, reset = failover.no_room([core.member(account) for account in reach], time.time())
    if reset and receipt.deadline:
        if reset <= receipt.deadline:
            core.emit("wait", receipt, reason, once=f"wait:{receipt.id}:{receipt.attempt}")
            return plans.sleep(core, request, receipt, reset + MARGIN, [f"{reason}: waiting"])
        reason += ", which is beyond TURNOUT_WAIT"
    core.emit("end" if resume else "skip", receipt, reason, once=f"end:{receipt.id}")
    remedy = f"To go on with this run then: {resume}" if resume else "Nothing was run."
    return plans.leave(NO_ROOM, f"{reason}. {remedy}")
