"""Builds a sandbox's world, and carries out requests in it until it is told to stop."""

import contextlib
import fcntl
import json
import os
import re
import select
import shlex
import shutil
import signal
import socket
import socketserver
import subprocess
import sys
import termios
import threading

from ..tmux import Tmux
from ..world import PROVIDERS, World
from . import Failure, client
from .steering import steer


def furnish(world, accounts, bare):
    names = [name for name in dict.fromkeys(accounts) if name != "main"]
    if bare:
        for provider in PROVIDERS:
            for name in "main", *names:
                world.sign_in(provider, name)
    else:
        world.enable(*names)
    command = shlex.join([sys.executable, "-IS", client.__file__, str(world.root)])
    (world.bin / "mock").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    (world.bin / "mock").chmod(0o755)
    (world.home / ".bashrc").write_text("PS1='sandbox \\w> '\n")
    if shutil.which("git", path=world.env["PATH"]):
        world.run("git", "init")  # Outside a repository, `codex exec` needs a flag.


class Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, world):
        super().__init__(str(world.root / client.SOCKET), Request)
        self.world = world
        self.stopping = threading.Event()
        self.tmux_lock = threading.Lock()

    def tmux(self, session):
        """The tmux session of this name, which is opened if need be."""
        if not shutil.which("tmux", path=self.world.env["PATH"]):
            raise Failure("this needs tmux. Install it.")
        with self.tmux_lock:
            return Tmux(self.world, size=(50, 140), session=session)


class Request(socketserver.StreamRequestHandler):
    """Each `do_` method gives the reply's exit status and text."""

    def handle(self):
        _, self.streams, _, _ = socket.recv_fds(self.connection, 1, 3)
        fields = json.loads(self.rfile.readline())
        op = fields.pop("op")
        try:
            status, text = getattr(self, f"do_{op}")(**fields)
        except (Failure, AssertionError) as failure:
            status, text = 1, f"sandbox: {failure}"
        with contextlib.suppress(OSError):  # The client may have been interrupted.
            self.wfile.write(json.dumps({"status": status, "text": text}).encode() + b"\n")
        if op == "stop":
            self.server.stopping.set()

    def do_run(self, argv, terminal):
        def take_terminal():
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)

        try:
            process = self.server.world.start(
                *argv,
                **dict(zip(("stdin", "stdout", "stderr"), self.streams, strict=True)),
                start_new_session=True,
                preexec_fn=take_terminal if terminal else None,
            )
        except OSError as error:
            return 127, f"sandbox: {argv[0]}: {error.strerror}"
        finally:
            for stream in self.streams:
                os.close(stream)
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                status = process.wait(0.2)
                return (status if status >= 0 else 128 - status), ""
            client_has_left = select.select([self.connection], [], [], 0)[0]
            if client_has_left:
                os.killpg(process.pid, signal.SIGHUP)
                return process.wait(), ""

    def do_mock(self, words):
        return steer(self.server.world.mock, words)

    def do_type(self, terminal, line):
        self.server.tmux(terminal).enter(line)
        return 0, ""

    def do_keys(self, terminal, keys):
        self.server.tmux(terminal).send_keys(*keys)
        return 0, ""

    def do_screen(self, terminal, pattern, timeout):
        try:
            return 0, self.server.tmux(terminal).expect(pattern, timeout).string
        except re.error as error:
            raise Failure(f"{pattern!r} is no regular expression: {error}") from None

    def do_stop(self):
        return 0, ""


def main(root, accounts, bare):
    # A shell ignores these in a background job, and every command here would inherit that.
    for number in signal.SIGINT, signal.SIGQUIT:
        signal.signal(number, signal.SIG_DFL)
    world = World(root=root)
    try:
        furnish(world, accounts, bare)
        server = Server(world)

        def stop_with_the_keeper():
            os.read(0, 1)
            server.stopping.set()

        for task in server.serve_forever, stop_with_the_keeper:
            threading.Thread(target=task, daemon=True).start()
        print("ready", flush=True)
        server.stopping.wait()
    finally:
        world.close()


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
