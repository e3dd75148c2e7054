"""Getting each request to its handler, and turning whatever goes wrong into a reply."""

import contextlib
import io
import logging
import os
from collections.abc import Awaitable, Callable, Mapping
from typing import IO, Any

from controld import protocol
from controld.accounts.registry import Registry
from controld.daemon.api import replies
from controld.daemon.api.replies import Answer
from controld.daemon.runtime import Runtime
from controld.daemon.usage.prober import Prober
from controld.protocol import Reply, Request
from controld.providers import PROVIDERS
from controld.store.history import History
from controld.text import obstacle, rfc3339, tilde
from shim import FAILED, Refusal, spawn

Routes = Mapping[type[Request], Callable[[Any], Awaitable[Answer | IO[bytes]]]]
NEED_EVENT_LOOP = (protocol.MoveRequest, protocol.SwitchRequest, protocol.AlertRequest)
# These are answered from the last good config while config.toml is broken.
WORK_WITH_BROKEN_CONFIG = (protocol.StatusRequest, protocol.PsRequest, protocol.HistoryRequest)
# These come with the environment of a CLI, tmux or any shell, which probes should not use.
FROM_INSIDE = (protocol.HookRequest, protocol.StatuslineRequest, protocol.ShellRequest)


def may_be_slow(request: Request) -> bool:
    if isinstance(request, protocol.NextRequest):
        return request.status != 0
    if isinstance(request, protocol.LaunchRequest) and not request.patient:
        provider = PROVIDERS.get(request.provider)
        return provider is not None and provider.arguments.parse(request.args, False).resumes
    return not isinstance(request, protocol.ShellRequest)


async def status(runtime: Runtime, request: protocol.StatusRequest) -> Reply:
    pid = os.getpid() if runtime.resident else None
    return {"running": runtime.resident, "pid": pid, "started_at": rfc3339(runtime.started_at)}


class Router:
    def __init__(
        self, runtime: Runtime, registry: Registry, history: History, prober: Prober, routes: Routes
    ) -> None:
        self._runtime, self._registry, self._history = runtime, registry, history
        self._prober, self.routes = prober, routes

    async def answer(self, request: Request) -> IO[bytes]:
        """The line to send."""
        try:
            self._prepare(request)
            answer = await self.routes[type(request)](request)
            if not isinstance(answer, dict | replies.Rows):  # It is the line already.
                return answer
            return await replies.encoded(self._runtime, request, answer)
        except Refusal as error:
            refusal = error
        except OSError as error:
            refusal = Refusal(obstacle(error))
        except Exception as error:
            logging.exception(type(request).__name__)
            log = f"{tilde(self._runtime.places['state'])}/{spawn.LOG}"
            cause = f"controld failed ({type(error).__name__}): see {log}."
            refusal = Refusal(f"{cause} TURNOUT_OFF=1 runs the CLI without turnout.")
        return io.BytesIO(protocol.encode(protocol.refused(refusal)))

    def _prepare(self, request: Request) -> None:
        if type(request) not in self.routes:
            raise Refusal("that needs a running daemon. Start it with: ctl daemon start", FAILED)
        if isinstance(request, NEED_EVENT_LOOP) and not self._runtime.has_event_loop:
            remedy = "Run it in a terminal of your own."
            raise Refusal(f"that cannot be done inside this sandbox. {remedy}", FAILED)
        is_running_launch = isinstance(request, protocol.NextRequest)
        had_good_config = bool(self._registry.accounts)
        if isinstance(request, WORK_WITH_BROKEN_CONFIG) or (is_running_launch and had_good_config):
            with contextlib.suppress(Refusal):
                self._registry.refresh()
        else:
            self._registry.refresh()
        if not is_running_launch and not isinstance(request, protocol.StatusRequest):
            self._history.check_format()
        if not isinstance(request, FROM_INSIDE):
            self._prober.note_caller(request.env)
