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

import trio

import shim
from controld import protocol, system
from controld.daemon import reports, routes
from controld.daemon.core import Core
from controld.model import Event
from controld.protocol import Reply
from shim import FAILED, VERSION, Refusal, client

STALL = 10  # Seconds that a client may take to send a request or to read a reply.
PULSE = client.PATIENCE / 3
SOL_LOCAL, LOCAL_PEERCRED = 0, 1


def peer(connection: socket.socket) -> tuple[int, int | None]:
    """Its uid, and on Linux its pid as we see it: inside a container, a process has another number for itself."""
    if sys.platform == "linux":
        pid, uid, _ = struct.unpack(
            "iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        )
        return uid, pid
    return struct.unpack_from("II", connection.getsockopt(SOL_LOCAL, LOCAL_PEERCRED, 76))[
        1
    ], None  # struct xucred


def release_order(release: str) -> list[int]:
    return [int(part) if part.isdecimal() and len(part) < 10 else 0 for part in release.split(".")]


class Connection:
    """On a plain non-blocking socket: a turn of the event loop for every call would slow each launch."""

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
        searched, deadline = 0, trio.current_time() + STALL
        while (end := self.pending.find(b"\n", searched)) < 0 and (
            searched := len(self.pending)
        ) <= protocol.LONGEST:
            if not (chunk := await self.receive(deadline)):
                return None
            self.pending += chunk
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

    async def pulsing(self, work: Callable[[], Awaitable[Reply]]) -> Reply:
        """Tells the client that its answer is on the way. One that has given up already gets nothing done for it."""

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
    def __init__(self, core: Core, listener: int) -> None:
        self.core, self.stopping, self.answering = core, trio.Event(), 0
        self.listener = socket.socket(fileno=listener)
        self.listener.setblocking(False)
        self.code = system.stamp(shim.__file__)

    def superseded(self, request: protocol.Request) -> bool:
        newer = request.release not in (None, VERSION) and release_order(
            request.release or ""
        ) > release_order(VERSION)
        return newer or system.stamp(shim.__file__) != self.code

    async def stream_events(self, connection: Connection) -> None:
        sender, receiver = trio.open_memory_channel[Event](1000)
        self.core.listeners.add(sender)

        async def until_closed(scope: trio.CancelScope) -> None:
            with contextlib.suppress(OSError, trio.TooSlowError):
                while await connection.receive(math.inf):
                    pass
                while True:  # It may only have closed its writing side.
                    connection.socket.send(b"")
                    await trio.sleep(STALL)
            scope.cancel()

        try:
            await connection.send(protocol.encode({"subscribed": True}))
            async with trio.open_nursery() as nursery:
                nursery.start_soon(until_closed, nursery.cancel_scope)
                with contextlib.suppress(OSError, trio.TooSlowError):
                    async for event in receiver:
                        await connection.send(protocol.encode(reports.event_row(event)))
                nursery.cancel_scope.cancel()
        finally:
            self.core.listeners.discard(sender)

    async def reply(self, connection: Connection, request: protocol.Request) -> None:
        work = functools.partial(routes.answer, self.core, request)
        self.answering += 1
        try:
            reply = await (
                connection.pulsing(work)
                if request.pulse and routes.may_be_slow(request)
                else work()
            )
            await connection.send(protocol.encode(reply))
        finally:
            self.answering -= 1

    async def converse(self, connection: Connection) -> None:
        uid, pid = peer(connection.socket)
        if uid != os.getuid():
            raise Refusal("this daemon belongs to another user.", FAILED)
        while (line := await connection.line()) is not None:
            request = protocol.decode(line)
            request.pid = request.pid if pid is None else pid
            if isinstance(request, protocol.StopRequest) or self.superseded(request):
                self.stopping.set()
                await connection.send(protocol.encode({"retired": True, "pid": os.getpid()}))
                return
            if request.release not in (
                None,
                VERSION,
            ):  # It would not believe the answer, so nothing is done for it.
                raise Refusal(f"this daemon is release {VERSION}.", FAILED)
            if isinstance(request, protocol.EventsRequest):
                await self.stream_events(connection)
                return
            await self.reply(connection, request)
            if (
                request.release
            ):  # Our own clients ask once. Waiting for their hang-up would compete with their exec.
                return
            await trio.lowlevel.checkpoint()

    async def attend(self, accepted: socket.socket) -> None:
        connection = Connection(accepted)
        with accepted, contextlib.suppress(OSError, trio.TooSlowError):
            try:
                await self.converse(connection)
            except Refusal as refusal:
                await connection.send(protocol.encode(protocol.refused(refusal)))

    async def accept(self) -> None:
        with self.listener:
            while True:
                try:
                    await trio.lowlevel.wait_readable(self.listener)
                    accepted, _ = self.listener.accept()
                except BlockingIOError:
                    continue
                except (
                    OSError
                ) as error:  # Out of descriptors, most likely. The stalled will be gone soon.
                    logging.warning("accept: %s", error)
                    await trio.sleep(0.1)
                else:
                    self.core.spawn(self.attend, accepted)
