"""controld: in the foreground, as the shims start it, or for one request."""

import argparse
import contextlib
import gc
import json
import logging
import logging.handlers
import os
import shutil
import signal
import socket
import sys
import time

import trio

import shim.ask
from controld import protocol, system
from controld.daemon import inheritance, polling
from controld.daemon.api.server import Server
from controld.daemon.app import App
from controld.daemon.runtime import Runtime
from controld.model import Event
from controld.store import files, places
from controld.store.places import Places
from shim import FAILED, VERSION, Refusal, client, say, spawn

DRAIN = 10  # Seconds that answers in progress get at shutdown.
CLAIMED = (3, 4)  # The descriptors at which a shim leaves the lock and the listening socket.
# Seconds for which a busy thread may keep the loop waiting, each time that it makes a system call.
THREAD_SWITCH = 0.0001


async def answer_once(runtime: Runtime) -> None:
    app = App(runtime)
    try:
        request = protocol.decode(sys.stdin.buffer.readline(8 * protocol.LONGEST))
    except Refusal as refusal:
        sys.stdout.buffer.write(protocol.encode(protocol.refused(refusal)))
    else:
        if isinstance(request, protocol.SwitchRequest):
            runtime.spawn(app.poller.follow_launches)
        shutil.copyfileobj(await app.router.answer(request), sys.stdout.buffer)
    sys.stdout.flush()
    app.history.database.try_flush(0.2)
    os._exit(0)  # The shim waits for this process, and a probe that still runs is safe without it.


def once(where: Places) -> None:
    async def in_event_loop() -> None:
        async with trio.open_nursery() as nursery:
            await answer_once(Runtime(where, nursery, resident=False))

    try:
        with socket.socket(socket.AF_UNIX) as trial:
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
    except PermissionError:
        # A CLI's sandbox forbids what trio needs to start. A launch can be answered without it.
        answer_once(Runtime(where, None, resident=False)).send(None)
    else:
        trio.run(in_event_loop)


async def stop_on_signal(server: Server) -> None:
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        async for _ in signals:
            server.stopping.set()


async def serve(where: Places, lock: int, listener: int, warning: str | None) -> None:
    address, lock_path = f"{where['state']}/{client.SOCKET}", f"{where['state']}/{spawn.LOCK}"
    socket_inode, lock_inode = system.inode(address), os.fstat(lock).st_ino

    def can_be_found() -> bool:
        """With its socket or its lock deleted, the next launch would start a second daemon."""
        return (system.inode(address), system.inode(lock_path)) == (socket_inode, lock_inode)

    async with trio.open_nursery() as nursery:
        runtime = Runtime(where, nursery, resident=True)
        app = App(runtime)
        server = Server(runtime, app.router, app.event_reports, listener)
        nursery.start_soon(stop_on_signal, server)
        app.poller.refresh_config()
        with contextlib.suppress(Refusal):  # Each request is told of a store of a newer format.
            if warning:
                app.events.publish(Event(time.time(), "fault", reason=warning))
            app.launches.read_receipts()
        runtime.spawn(app.mover.recover)
        with contextlib.suppress(OSError):
            os.pwrite(lock, str(os.getpid()).encode(), 0)
        gc.freeze()
        gc.set_threshold(20_000)
        async with trio.open_nursery() as duties:
            for duty in server.accept, *app.duties:
                duties.start_soon(duty)
            while not server.stopping.is_set() and can_be_found():
                with trio.move_on_at(polling.next_slow_tick()):
                    await server.stopping.wait()
            duties.cancel_scope.cancel()
        if system.inode(address) == socket_inode:
            files.remove(address)
        if server.stopped_by_user:  # Otherwise a waiting parent would start the daemon again.
            with contextlib.suppress(OSError):
                os.pwrite(lock, spawn.STOPPED, 0)
        os.close(lock)
        with trio.move_on_after(DRAIN):
            while server.answering:
                await trio.sleep(0.01)
        await trio.sleep(0.01)  # The reply to `stop` is still on its way.
        app.history.database.try_flush(1)
        nursery.cancel_scope.cancel()


def take_over(where: Places, replace: bool) -> tuple[int, int]:
    deadline = time.monotonic() + (DRAIN if replace else 0)
    while not (claimed := spawn.claim(where["state"])):
        if time.monotonic() >= deadline:
            raise Refusal(
                "controld is running already. Stop it with `ctl daemon stop`, or add --replace.",
                FAILED,
            )
        with contextlib.suppress(OSError, ValueError):
            next(shim.ask.replies(where, client.request("stop", {}), start=False))
        time.sleep(0.05)
    return claimed


def main() -> None:
    parser = argparse.ArgumentParser(
        "controld", description="turnout's daemon. The shims start it when they need it."
    )
    parser.add_argument("--version", action="version", version=VERSION)
    parser.add_argument(
        "--once", action="store_true", help="answer one request from stdin, and exit"
    )
    parser.add_argument(
        "--replace", action="store_true", help="take over from a daemon that is running"
    )
    parser.add_argument("--places", type=json.loads, help=argparse.SUPPRESS)
    parser.add_argument("--claimed", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    where: Places = options.places or places.locate()
    os.umask(0o077)
    os.chdir("/")
    log = logging.handlers.RotatingFileHandler(
        f"{where['state']}/{spawn.LOG}",
        maxBytes=1 << 20,
        backupCount=1,
        delay=True,
        errors="replace",
    )
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", handlers=[log])
    logging.raiseExceptions = False
    if options.once:
        return once(where)
    try:
        lock, listener = CLAIMED if options.claimed else take_over(where, options.replace)
    except (Refusal, OSError) as error:
        say(str(error))
        sys.exit(FAILED)
    for descriptor in lock, listener:
        os.set_inheritable(descriptor, False)
    # Limits that were set for a service, or for the foreground, are meant for the daemon.
    warning = inheritance.shed() if options.claimed else None
    sys.setswitchinterval(THREAD_SWITCH)
    try:
        trio.run(serve, where, lock, listener, warning)
    except Exception:
        logging.exception("controld failed")
        raise
