"""controld: in the foreground, as the shims start it, or for one request."""

import argparse
import contextlib
import gc
import json
import logging
import logging.handlers
import os
import signal
import socket
import sys
import time

import trio

import shim.ask
from controld import protocol, system
from controld.daemon import clockwork, moves, routes, tracker
from controld.daemon.core import Core
from controld.daemon.server import Server
from controld.store import files, places
from controld.store.places import Places
from shim import FAILED, VERSION, Refusal, client, say, spawn

DRAIN = 10  # Seconds that answers in progress get at shutdown.
CLAIMED = (3, 4)  # Where a shim leaves the lock and the listening socket.


async def answer_once(core: Core) -> None:
    try:
        request = protocol.decode(sys.stdin.buffer.readline(8 * protocol.LONGEST))
        if isinstance(request, protocol.SwitchRequest) and core.nursery:
            core.spawn(clockwork.follow, core)
        reply = await routes.answer(core, request)
    except Refusal as refusal:
        reply = protocol.refused(refusal)
    sys.stdout.buffer.write(protocol.encode(reply))
    sys.stdout.flush()
    os._exit(0)  # The shim waits for this process, and a probe that still runs is safe without it.


def once(where: Places) -> None:
    async def in_event_loop() -> None:
        async with trio.open_nursery() as nursery:
            await answer_once(Core(where, nursery, resident=False))

    try:
        with socket.socket(socket.AF_UNIX) as trial:
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
    except PermissionError:
        # A CLI's sandbox forbids what trio needs to start. A launch waits for nothing, so it needs no event loop.
        answer_once(Core(where, None, resident=False)).send(None)
    else:
        trio.run(in_event_loop)


async def serve(where: Places, lock: int, listener: int) -> None:
    address, lock_path = f"{where['state']}/{client.SOCKET}", f"{where['state']}/{spawn.LOCK}"
    ours = system.inode(address), os.fstat(lock).st_ino
    async with trio.open_nursery() as nursery:
        core = Core(where, nursery, resident=True)
        server = Server(core, listener)

        async def on_signal() -> None:
            with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
                async for _ in signals:
                    server.stopping.set()

        nursery.start_soon(on_signal)
        core.refresh()
        tracker.scan(core)
        core.spawn(moves.recover, core)
        with contextlib.suppress(OSError):
            os.pwrite(lock, str(os.getpid()).encode(), 0)
        gc.freeze()
        gc.set_threshold(20_000)
        async with trio.open_nursery() as duties:
            duties.start_soon(server.accept)
            duties.start_soon(clockwork.follow, core)
            duties.start_soon(clockwork.watch_limits, core)
            # With its socket or its lock deleted, nobody can find this daemon. The next launch starts another.
            while (
                not server.stopping.is_set()
                and (system.inode(address), system.inode(lock_path)) == ours
            ):
                with trio.move_on_at(clockwork.next_beat()):
                    await server.stopping.wait()
            duties.cancel_scope.cancel()
        if system.inode(address) == ours[0]:
            files.remove(address)
        os.pwrite(lock, spawn.STOPPED, 0)
        os.close(lock)
        with trio.move_on_after(DRAIN):
            while server.answering:
                await trio.sleep(0.01)
        await trio.sleep(0.01)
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
    sys.setswitchinterval(0.001)  # A thread that indexes sessions must not keep a shim waiting.
    try:
        trio.run(serve, where, lock, listener)
    except Exception:
        logging.exception("controld failed")
        raise
