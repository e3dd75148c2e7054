"""The socket. Whatever goes wrong on a connection costs only that connection."""

import contextlib
import functools
import logging
import math
import os
import socket
import struct
import sys
from collections.abc import Awaitable, Callable
from typing import IO

import trio

import shim
from controld import protocol, system
from controld.daemon.api.history import HistoryReports
from controld.daemon.api.router import Router, may_be_slow
from controld.daemon.runtime import Runtime
from shim import FAILED, VERSION, Refusal, client

STALL = 10  # Seconds that a client may take to send a request or to read a reply.
PULSE = client.PATIENCE / 3
CHUNK = 1 << 18
SOL_LOCAL, LOCAL_PEERCRED = 0, 1


def peer(connection: socket.socket) -> tuple[int, int | None]:
    """Its uid, and on Linux its pid as we see it, which differs from its own in a container."""
    if sys.platform == "linux":
        pid, uid, _ = struct.unpack(
            "iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        )
        return uid, pid
    xucred = connection.getsockopt(SOL_LOCAL, LOCAL_PEERCRED, 76)
    return struct.unpack_from("II", xucred)[1], None


def release_order(release: str) -> list[int]:
    return [int(part) if part.isdecimal() and len(part) < 10 else 0 for part in release.split(".")]


class Connection:
    """A plain non-blocking socket. A trio stream would give up its turn at every call."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket, self.pending = connection, bytearray()
        connection.setblocking(False)

    async def receive(self, deadline: float) -> bytes:
        while True:
            try:
                return self.socket.recv(1 << 16)
            except BlockingIOError:
                with trio.fail_at(deadline):
                    await trio.lowlevel.wait_readable(self.socket)

    async def line(self) -> bytes | None:
        deadline, end = trio.current_time() + STALL, self.pending.find(b"\n")
        while end < 0 and len(self.pending) <= protocol.LONGEST:
            searched, chunk = len(self.pending), await self.receive(deadline)
            if not chunk:
                return None
            self.pending += chunk
            end = self.pending.find(b"\n", searched)
        if not 0 <= end <= protocol.LONGEST:
            raise Refusal(f"the request is longer than {protocol.LONGEST >> 20} MiB.", FAILED)
        line = bytes(self.pending[:end])
        del self.pending[: end + 1]
        return line

    async def send(self, data: bytes) -> None:
        left = memoryview(data)
        while left:
            try:
                left = left[self.socket.send(left) :]
            except BlockingIOError:
                with trio.fail_after(STALL):
                    await trio.lowlevel.wait_writable(self.socket)

    async def with_pulse(self, work: Callable[[], Awaitable[IO[bytes]]]) -> IO[bytes]:
        """Keeps the client waiting. Nothing is done for one that has given up already."""

        async def pulse() -> None:
            with contextlib.suppress(OSError, trio.TooSlowError):
                while True:
                    await trio.sleep(PULSE)
                    await self.send(b"\n")

        await self.send(b"\n")
        async with trio.open_nursery() as nursery:
            nursery.start_soon(pulse)
            reply = await work()
            nursery.cancel_scope.cancel()
        return reply


class Server:
    def __init__(
        self, runtime: Runtime, router: Router, events: HistoryReports, listener: int
    ) -> None:
        self._runtime, self._router, self._events = runtime, router, events
        self.stopping, self.stopped_by_user = trio.Event(), False
        self.answering = 0  # How many answers are in progress.
        self._listener = socket.socket(fileno=listener)
        self._listener.setblocking(False)
        self._code_stamp = system.stamp(shim.__file__)

    def is_superseded(self, request: protocol.Request) -> bool:
        """Whether turnout has been upgraded or reinstalled since this daemon started."""
        release = request.release or VERSION
        is_newer = release != VERSION and release_order(release) > release_order(VERSION)
        return is_newer or system.stamp(shim.__file__) != self._code_stamp

    async def stream_events(self, connection: Connection, request: protocol.EventsRequest) -> None:
        async def until_closed(scope: trio.CancelScope) -> None:
            with contextlib.suppress(OSError, trio.TooSlowError):
                while await connection.receive(math.inf):
                    pass
                while True:  # It may only have closed its writing side.
                    connection.socket.send(b"")
                    await trio.sleep(STALL)
            scope.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(until_closed, nursery.cancel_scope)
            with contextlib.suppress(OSError, trio.TooSlowError):
                await self._events.stream(request, connection.send)
            nursery.cancel_scope.cancel()

    async def reply(self, connection: Connection, request: protocol.Request) -> None:
        work = functools.partial(self._router.answer, request)
        self.answering += 1
        try:
            needs_pulse = request.pulse and may_be_slow(request)
            with await (connection.with_pulse(work) if needs_pulse else work()) as reply:
                while chunk := reply.read(CHUNK):
                    await connection.send(chunk)
                    if len(chunk) == CHUNK:
                        await trio.lowlevel.checkpoint()
        finally:
            self.answering -= 1

    async def converse(self, connection: Connection) -> None:
        uid, pid = peer(connection.socket)
        if uid != os.getuid():
            raise Refusal("this daemon belongs to another user.", FAILED)
        while (line := await connection.line()) is not None:
            request = protocol.decode(line)
            request.pid = request.pid if pid is None else pid
            self.stopped_by_user |= isinstance(request, protocol.StopRequest)
            if isinstance(request, protocol.StopRequest) or self.is_superseded(request):
                self.stopping.set()
                await connection.send(protocol.encode({"retired": True, "pid": os.getpid()}))
                return
            # A client of another release would not believe the answer, so nothing is done for it.
            if request.release not in (None, VERSION):
                raise Refusal(f"this daemon is release {VERSION}.", FAILED)
            if isinstance(request, protocol.EventsRequest):
                await self.stream_events(connection, request)
                return
            await self.reply(connection, request)
            # Our own clients ask once. Waiting for them to hang up would compete with their exec.
            if request.release:
                return
            await trio.lowlevel.checkpoint()

    async def serve_connection(self, accepted: socket.socket) -> None:
        connection = Connection(accepted)
        with accepted, contextlib.suppress(OSError, trio.TooSlowError):
            try:
                await self.converse(connection)
            except Refusal as refusal:
                await connection.send(protocol.encode(protocol.refused(refusal)))

    async def accept(self) -> None:
        with self._listener:
            while True:
                try:
                    await trio.lowlevel.wait_readable(self._listener)
                    accepted, _ = self._listener.accept()
                except BlockingIOError:
                    continue
                except OSError as error:
                    # Most likely we are out of descriptors. Stalled clients will be gone soon.
                    logging.warning("accept: %s", error)
                    await trio.sleep(0.1)
                else:
                    self._runtime.spawn(self.serve_connection, accepted)
