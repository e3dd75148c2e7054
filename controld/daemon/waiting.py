"""A headless run for which no account has room: it sleeps until a reset, or ends with status 75."""

import time

from controld import protocol
from controld.daemon import plans
from controld.daemon.core import Core
from controld.model import Account, Receipt
from controld.protocol import Reply
from controld.rules import failover
from controld.words import clock
from shim import NO_ROOM

FRESH = 20  # Seconds to wait for a fresh reading.
MARGIN = 2  # And after a reset, since the provider's clock is not ours.


def no_room(core: Core, request: protocol.Launch, receipt: Receipt, reach: list[Account], resume: str | None) -> Reply:
    """`resume`: the command that goes on with a run which has begun."""
    now = time.time()
    reset = failover.earliest_reset([core.member(account) for account in reach], now)
    reason = f"{reach[0].name} is spent" if len(reach) == 1 else "no account has room"
    if reset:
        reason += f" until {clock(reset[0], now)}" + (
            f", when {reset[1].account.name} resets" if len(reach) > 1 else ""
        )
        if receipt.deadline and reset[0] <= receipt.deadline:
            core.emit("wait", receipt, reason, once=f"wait:{receipt.id}:{receipt.attempt}")
            return plans.sleep(core, request, receipt, reset[0] + MARGIN, [f"{reason}: waiting"])
        reason += ", which is beyond TURNOUT_WAIT" if receipt.deadline else ""
    core.emit("end" if resume else "skip", receipt, reason, once=f"end:{receipt.id}")
    return plans.leave(
        NO_ROOM, f"{reason}. " + (f"To go on with this run then: {resume}" if resume else "Nothing was run.")
    )
