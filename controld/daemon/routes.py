"""Which function answers which request."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any

from controld import protocol
from controld.daemon import (
    evidence,
    headless,
    hooks,
    launcher,
    library,
    monitor,
    plans,
    reports,
    switcher,
    switches,
    tracker,
)
from controld.daemon.core import Core
from controld.protocol import Reply
from controld.providers import flags, provider_named
from controld.words import tilde
from shim import FAILED, REFUSED, Refusal


async def next_step(core: Core, request: protocol.Next) -> Reply:
    """A waiting parent asks what follows its CLI's end, or its sleep. It brings all that must be known."""
    receipt = request.receipt
    provider_named(receipt.provider)
    launch = tracker.adopt(core, receipt)
    launch.switch = core.receipts.switch(receipt.id, receipt.attempt) or launch.switch
    stopped = launch.switch.session if launch.switch and launch.switch.step == "stopping" else None
    session = (
        flags.session_id(request.session) or stopped or (receipt.session if receipt.asleep and receipt.began else None)
    )
    launch.deciding = True
    plain_end = request.status is not None and (
        not launch.switch if receipt.kind == "terminal" else request.status == 0
    )

    async def close() -> None:
        evidence.harvest(core, launch, session)
        tracker.finish(core, launch, request.status)

    if plain_end and core.resident:  # The caller need not wait for the books to be closed.
        core.spawn(close)
        return plans.leave()
    evidence.harvest(core, launch, session)
    if receipt.began is None:
        reply = await launcher.answer(core, request, receipt)
    else:
        reply = await (switcher if receipt.kind == "terminal" else headless).after(core, request, launch)
    if "exit" in reply:
        tracker.finish(core, core.launches.get(receipt.id, launch), request.status)
    return reply


ROUTES: dict[type[protocol.Request], Callable[[Core, Any], Awaitable[Reply]]] = {
    protocol.Launch: launcher.answer,
    protocol.Next: next_step,
    protocol.Hook: hooks.hook,
    protocol.Statusline: hooks.statusline,
    protocol.Which: reports.which,
    protocol.List: reports.accounts,
    protocol.Ps: reports.ps,
    protocol.Usage: reports.usage,
    protocol.History: reports.history,
    protocol.Status: reports.status,
    protocol.Sessions: library.listing,
    protocol.Session: library.one,
    protocol.Move: library.move,
    protocol.Switch: switches.answer,
}
WAITING = (protocol.Sessions, protocol.Session, protocol.Move, protocol.Switch)
# These must be answered while config.toml is broken: a running launch goes on with the last good one.
LENIENT = (protocol.Next, protocol.Status, protocol.Ps, protocol.History)


def may_be_slow(request: protocol.Request) -> bool:
    return request.status != 0 if isinstance(request, protocol.Next) else type(request) is not protocol.Launch


async def answer(core: Core, request: protocol.Request) -> Reply:
    try:
        if type(request) not in ROUTES:
            raise Refusal("that needs a running daemon. Start it with: ctl daemon start", FAILED)
        if not core.nursery and isinstance(request, WAITING):
            raise Refusal("that cannot be done inside this sandbox. Run it in a terminal of your own.", FAILED)
        if isinstance(request, LENIENT) and (core.registry.accounts or not isinstance(request, protocol.Next)):
            core.refresh()
        else:
            core.registry.refresh()
        if not isinstance(request, protocol.Next | protocol.Status):
            core.history.check()
        if not isinstance(
            request, protocol.Hook | protocol.Statusline
        ):  # Those run with a CLI's or tmux's environment.
            monitor.heard_from(core, request.env)
        return await ROUTES[type(request)](core, request)
    except Refusal as refusal:
        return {"error": str(refusal), "status": refusal.status}
    except OSError as error:
        return {
            "error": f"{tilde(str(error.filename or 'a file'))}: {error.strerror}. Mend that, and try again.",
            "status": REFUSED,
        }
    except Exception as error:
        logging.exception("%s request", type(request).__name__)
        log = tilde(f"{core.places['state']}/controld.log")
        return {
            "error": f"controld failed ({type(error).__name__}): see {log}. TURNOUT_OFF=1 goes without it.",
            "status": REFUSED,
        }
