"""Runs the token ledger's processes, so that the daemon itself loads and reads nothing for it."""

import contextlib
import math
import subprocess
import tempfile
from typing import IO

import msgspec
import trio

from controld import protocol
from controld.daemon.events import EventBus
from controld.daemon.runtime import Runtime
from controld.model import Event
from controld.text import tilde
from shim import FAILED, Refusal, spawn

LINGER = 3600  # Seconds after the last report that the worker stays, ready for the next one.
FIRST_UPDATE = 120  # Seconds after the daemon's start.
LONGEST_PAUSE = 3600
# After a launch ends, the ledger is updated this soon, but not more often than SHORTEST_PAUSE.
AFTER_A_LAUNCH = 15
SHORTEST_PAUSE = 300
IN_MEMORY = 1 << 20


class LedgerKeeper:
    """Passes reports to a worker, and has the ledger updated before transcripts are deleted."""

    def __init__(self, runtime: Runtime, events: EventBus) -> None:
        self._runtime = runtime
        places = runtime.places
        module = "controld.ledger.worker"
        self._command = [places["python"], "-EPXutf8", "-m", module, protocol.dumps(places)]
        self._worker: trio.Process | None = None
        self._turn = trio.Lock()
        self._asked_at = -math.inf
        self._launch_ended = trio.Event()
        events.subscribe(self._hear)

    def _hear(self, event: Event) -> None:
        if event.kind == "end" and not event.subcommand:
            self._launch_ended.set()

    async def answer(self, request: protocol.TokensRequest) -> IO[bytes]:
        """The worker's reply is passed on unread, so that a long one costs the daemon nothing."""
        if not self._runtime.resident:
            raise Refusal("that needs a running daemon. Start it with: ctl daemon start", FAILED)
        question = msgspec.structs.asdict(request) | {"env": None, "zone": request.env.get("TZ")}
        async with self._turn:
            self._asked_at = trio.current_time()
            try:
                return await self._exchange(protocol.dumps(question).encode() + b"\n")
            except BaseException:
                await self._dismiss()  # Its next line would answer the wrong question.
                raise

    async def _exchange(self, question: bytes) -> IO[bytes]:
        if not self._worker or self._worker.poll() is not None:
            await self._dismiss()
            self._worker = await trio.lowlevel.open_process(
                self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
        assert self._worker.stdin and self._worker.stdout
        state = self._runtime.places["state"]
        with contextlib.ExitStack() as on_failure, contextlib.suppress(trio.BrokenResourceError):
            reply = on_failure.enter_context(tempfile.SpooledTemporaryFile(IN_MEMORY, dir=state))
            await self._worker.stdin.send_all(question)
            async for chunk in self._worker.stdout:
                reply.write(chunk)
                if chunk.endswith(b"\n"):
                    reply.seek(0)
                    on_failure.pop_all()
                    return reply
        raise Refusal(
            f"the ledger's worker ended early: see {tilde(state)}/{spawn.LOG}. "
            "Nothing was lost, so try again.",
            FAILED,
        )

    async def _dismiss(self) -> None:
        worker, self._worker = self._worker, None
        if worker and worker.stdio:
            worker.kill()
            with trio.CancelScope(shield=True):
                await worker.stdio.aclose()
                await worker.wait()

    async def keep_current(self) -> None:
        pause = FIRST_UPDATE
        while True:
            with trio.move_on_after(pause):
                await self._launch_ended.wait()
                await trio.sleep(AFTER_A_LAUNCH)
            self._launch_ended = trio.Event()
            with contextlib.suppress(OSError):  # The next update makes up for it.
                await trio.run_process([*self._command, "--update"], check=False)
            if trio.current_time() > self._asked_at + LINGER and not self._turn.locked():
                await self._dismiss()
            await trio.sleep(SHORTEST_PAUSE)
            pause = LONGEST_PAUSE - SHORTEST_PAUSE
