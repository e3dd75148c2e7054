"""Which function answers which request."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any

from controld import protocol, system
from controld.daemon import (
    figures,
    hooks,
    launcher,
    library,
    monitor,
    parents,
    reports,
    statusline,
    switches,
)
from controld.daemon.core import Core
from controld.protocol import Reply
from controld.text import obstacle, tilde
from shim import FAILED, Refusal, spawn

ROUTES: dict[type[protocol.Request], Callable[[Core, Any], Awaitable[Reply]]] = {
    protocol.LaunchRequest: launcher.answer,
    protocol.NextRequest: parents.answer,
    protocol.HookRequest: hooks.answer,
    protocol.StatuslineRequest: statusline.answer,
    protocol.WhichRequest: reports.which,
    protocol.ResolveRequest: reports.resolve,
    protocol.ListRequest: reports.accounts,
    protocol.PsRequest: reports.ps,
    protocol.UsageRequest: figures.answer,
    protocol.HistoryRequest: reports.history,
    protocol.StatusRequest: reports.status,
    protocol.SessionsRequest: library.listing,
    protocol.SessionRequest: library.one,
    protocol.MoveRequest: library.move,
    protocol.SwitchRequest: switches.answer,
}
# These need an event loop.
WAITING = (
    protocol.SessionsRequest,
    protocol.SessionRequest,
    protocol.MoveRequest,
    protocol.SwitchRequest,
)
# These must be answered while config.toml is broken: a running launch goes on with the last good one.
LENIENT = (
    protocol.NextRequest,
    protocol.StatusRequest,
    protocol.PsRequest,
    protocol.HistoryRequest,
)


def may_be_slow(request: protocol.Request) -> bool:
    return (
        request.status != 0
        if isinstance(request, protocol.NextRequest)
        else type(request) is not protocol.LaunchRequest
    )


def prepare(core: Core, request: protocol.Request) -> None:
    if type(request) not in ROUTES:
        raise Refusal("that needs a running daemon. Start it with: ctl daemon start", FAILED)
    if not core.nursery and isinstance(request, WAITING):
        raise Refusal(
            "that cannot be done inside this sandbox. Run it in a terminal of your own.", FAILED
        )
    if isinstance(request, LENIENT) and (
        core.registry.accounts or not isinstance(request, protocol.NextRequest)
    ):
        core.refresh()
    else:
        core.registry.refresh()
    if not isinstance(request, protocol.NextRequest | protocol.StatusRequest):
        core.history.check()
    # These two run with a CLI's or tmux's environment.
    if not isinstance(request, protocol.HookRequest | protocol.StatuslineRequest):
        monitor.heard_from(core, request.env)
    system.take_time_zone(request.env)


def drawn(request: protocol.ReportRequest, reply: Reply) -> Reply:
    from controld.views import replies  # Its libraries would slow every start.

    system.take_time_zone(request.env)  # Another caller may have come meanwhile.
    return {"text": replies.draw(request, reply)}


async def answer(core: Core, request: protocol.Request) -> Reply:
    try:
        prepare(core, request)
        reply = await ROUTES[type(request)](core, request)
        return (
            drawn(request, reply)
            if isinstance(request, protocol.ReportRequest) and request.columns
            else reply
        )
    except Refusal as refusal:
        return protocol.refused(refusal)
    except OSError as error:
        return protocol.refused(Refusal(obstacle(error)))
    except Exception as error:
        logging.exception("%s request", type(request).__name__)
        cause = f"controld failed ({type(error).__name__}): see {tilde(core.places['state'])}/{spawn.LOG}."
        return protocol.refused(Refusal(f"{cause} TURNOUT_OFF=1 goes without it."))
