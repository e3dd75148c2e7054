"""A waiting parent asks what follows its CLI's end, or its sleep. It brings all that must be known."""

from controld import protocol
from controld.daemon import headless, launcher, leavings, plans, successors, tracker
from controld.daemon.core import Core, Launch
from controld.protocol import Reply
from controld.providers import flags, provider_named


def session_of(request: protocol.NextRequest, launch: Launch) -> str | None:
    """The session of the attempt, where that is known for sure."""
    if printed := flags.session_id(request.session):
        return printed
    if launch.switch and launch.switch.step == "stopping" and launch.switch.session:
        return launch.switch.session
    return launch.receipt.session if launch.receipt.asleep and launch.receipt.began else None


async def close(core: Core, launch: Launch, session: str | None, status: int | None) -> None:
    leavings.harvest(core, launch, session)
    tracker.finish(core, launch, status)


async def answer(core: Core, request: protocol.NextRequest) -> Reply:
    receipt, terminal = request.receipt, request.receipt.kind == "terminal"
    provider_named(receipt.provider)  # Refuses a receipt that no shim of ours wrote.
    launch = tracker.adopt(core, receipt)
    launch.switch = core.receipts.switch(receipt.id, receipt.attempt) or launch.switch
    launch.deciding, session = True, session_of(request, launch)
    plain_end = request.status is not None and (
        not launch.switch if terminal else request.status == 0
    )
    if plain_end and core.resident:  # The caller need not wait for the books to be closed.
        core.spawn(close, core, launch, session, request.status)
        return plans.leave()
    leavings.harvest(core, launch, session)
    if receipt.began is None:
        reply = await launcher.answer(core, request, receipt)
    else:
        reply = await (successors if terminal else headless).after(core, request, launch)
    if "exit" in reply:
        tracker.finish(core, core.launches.get(receipt.id, launch), request.status)
    return reply
