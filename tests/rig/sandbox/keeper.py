"""Starts a sandbox, holds its name, and removes whatever it leaves.

A name is a file that its keeper locks for life, so an unlocked one belongs to a dead sandbox.
"""

import contextlib
import fcntl
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from ..cleanup import remove_world
from ..world import new_root
from . import Failure

RIG = Path(__file__).parent.parent
NAMES = Path(os.environ.get("TURNOUT_SANDBOXES", RIG / ".sandboxes"))


@contextlib.contextmanager
def names_locked():
    NAMES.mkdir(exist_ok=True)
    with (NAMES / ".gitignore").open("w") as lock:
        lock.write("*\n")
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def is_held(path):
    with path.open() as record:
        try:
            fcntl.flock(record, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def running():
    """The record of each live sandbox, by name. What dead ones left is removed on the way."""
    found = {}
    with names_locked():
        for path in sorted(NAMES.glob("*.json")):
            text = path.read_text()
            if is_held(path):
                found[path.stem] = json.loads(text)
                continue
            if text:
                remove_world(json.loads(text)["root"])
            path.unlink()
    return found


def root_of(name):
    sandboxes = running()
    if name not in sandboxes:
        raise Failure(f'none is called "{name}". Start it with: bin/sandbox start {name}')
    return sandboxes[name]["root"]


def wait_until_gone(name):
    deadline = time.monotonic() + 60
    while record := running().get(name):
        if time.monotonic() > deadline:
            raise Failure(f"{name} does not stop. End it with: kill {record['pid']}")
        time.sleep(0.05)


@contextlib.contextmanager
def claim(name):
    """A new root directory, known by this name until it is removed."""
    running()
    path = NAMES / f"{name}.json"
    with contextlib.ExitStack() as stack:
        with names_locked():
            if path.exists():
                raise Failure(f"{name} is up already. End it with: bin/sandbox stop {name}")
            record = stack.enter_context(path.open("w"))
            fcntl.flock(record, fcntl.LOCK_EX)
            root = os.path.realpath(new_root())
            print(json.dumps({"root": root, "pid": os.getpid()}), file=record, flush=True)
        try:
            yield root
        finally:
            remove_world(root)
            with names_locked():
                path.unlink(missing_ok=True)


@contextlib.contextmanager
def keep(name, accounts, bare):
    """The root and the server of a sandbox that is ready, and that ends with the block."""
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with claim(name) as root, open(f"{root}/server.log", "a+") as log:
        isolated = [sys.executable, "-I", RIG / "isolate.py"]
        options = json.dumps({"root": root, "accounts": accounts, "bare": bare})
        # The server ends when its input does, which is so even if this process is killed.
        server = subprocess.Popen(
            [*isolated, sys.executable, "-E", "-m", "tests.rig.sandbox.server", options],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd=RIG.parent.parent,
            start_new_session=True,
        )
        try:
            ready = server.stdout.readline()
            log.seek(0)
            print(log.read(), end="", file=sys.stderr, flush=True)
            if not ready:
                raise Failure("it did not start, for the reason above.")
            yield root, server
        finally:
            if server.poll() is None:
                os.killpg(server.pid, signal.SIGKILL)
                server.wait()


def keep_in_background(name, accounts, bare):
    """Leaves a keeper behind, and gives the root once the sandbox is ready."""
    reading, writing = os.pipe()
    if os.fork():
        os.close(writing)
        with open(reading) as news:
            return news.read() or sys.exit(1)  # The keeper has said why.
    os.setsid()
    with keep(name, accounts, bare) as (root, server):
        # A caller that reads our output would otherwise wait for as long as the sandbox is up.
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in 0, 1, 2:
            os.dup2(nowhere, stream)
        with open(writing, "w") as news:
            news.write(root)
        server.wait()
    sys.exit()
