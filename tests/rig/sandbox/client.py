"""Asks a sandbox's server for something. Run as a script, this is the `mock` command inside."""

import contextlib
import json
import os
import select
import signal
import socket
import sys
import termios
import tty

SOCKET = "control.sock"


def send(root, request, descriptors=()):
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(f"{root}/{SOCKET}")
    except OSError as error:
        sys.exit(f"sandbox: it is still starting, or has ended ({error.strerror}).")
    socket.send_fds(connection, [b" "], descriptors)
    connection.sendall(json.dumps(request).encode() + b"\n")
    return connection


def finish(connection):
    """Prints the reply, and gives its exit status."""
    with connection, connection.makefile() as replies:
        line = replies.readline()
    if not line:
        sys.exit("sandbox: it ended before the command did.")
    reply = json.loads(line)
    if reply["text"]:
        print(reply["text"], file=sys.stderr if reply["status"] else sys.stdout)
    return reply["status"]


def ask(root, op, **fields):
    return finish(send(root, {"op": op} | fields))


def run(root, argv):
    """Runs a command in the sandbox on this process's streams, and gives its exit status."""
    request = {"op": "run", "argv": argv, "terminal": os.isatty(0) and os.isatty(1)}
    if not request["terminal"]:
        return finish(send(root, request, [0, 1, 2]))
    # A terminal can control only one session, so the command gets a new one.
    ours, theirs = os.openpty()

    def copy_size(*_):
        termios.tcsetwinsize(ours, termios.tcgetwinsize(0))

    copy_size()
    signal.signal(signal.SIGWINCH, copy_size)
    connection = send(root, request, [theirs, theirs, theirs if os.isatty(2) else 2])
    modes = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSADRAIN)
    try:
        relay(ours, connection)
    finally:
        with contextlib.suppress(termios.error):  # The window may have been closed.
            termios.tcsetattr(0, termios.TCSADRAIN, modes)
    return finish(connection)


def relay(terminal, connection):
    """Copies keys in and output out, until the command has ended and its output is shown."""
    os.set_blocking(terminal, False)
    keys = b""
    while True:
        readable, writable, _ = select.select(
            [0, terminal, connection], [terminal] if keys else [], []
        )
        if writable:
            keys = keys[os.write(terminal, keys) :]
        if terminal in readable:
            sys.stdout.buffer.write(os.read(terminal, 65536))
            sys.stdout.flush()
        elif connection in readable:
            return
        if 0 in readable:
            typed = os.read(0, 65536)
            if not typed:
                sys.exit(128 + signal.SIGHUP)
            keys += typed


if __name__ == "__main__":
    sys.exit(ask(sys.argv[1], "mock", words=sys.argv[2:]))
