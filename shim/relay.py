"""Relaying a headless run's output, so that the caller sees one run however many attempts it takes.

The daemon says what to look for in each stream: see `Stream` in controld/model.py.
"""

import _thread
import posix
import select

from shim import client, say

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO

    from shim.client import Message

CHUNK = 1 << 16
IN_MEMORY = 1 << 22
SESSION_LENGTH = 36


def channel(target: int) -> tuple[int, int]:
    """Our end and the CLI's. A CLI prints differently to a pipe, so a terminal stays a terminal."""
    if not posix.isatty(target):
        return posix.pipe()
    import fcntl
    import termios

    ours, theirs = posix.openpty()
    modes = termios.tcgetattr(theirs)
    modes[1] &= ~termios.OPOST
    termios.tcsetattr(theirs, termios.TCSANOW, modes)
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, fcntl.ioctl(target, termios.TIOCGWINSZ, bytes(8)))
    return ours, theirs


class Relay:
    def __init__(self, rules: "Message", started: set[bytes]) -> None:
        self.target: int = rules["fd"]
        self.hold_all: bool = rules["hold_all"]
        self.holds, self.once = ([mark.encode() for mark in rules[key]] for key in ("hold", "once"))
        self.session_mark: bytes = rules["session_after"].encode()
        self.started, self.repeated = started, set(started)
        self.ours, self.theirs = channel(self.target)
        self.held, self.line, self.opening = bytearray(), bytearray(), b""
        self.spill: IO[bytes] | None = None
        self.broken = self.overlong = False
        self.done = _thread.allocate_lock()

    @property
    def session(self) -> str | None:
        rest = self.opening.partition(self.session_mark)[2] if self.session_mark else b""
        return client.text(rest.replace(b"\x1b[0m", b"").lstrip()[:SESSION_LENGTH]) or None

    def write(self, data: bytes | bytearray) -> None:
        done = 0
        while done < len(data) and not self.broken:
            try:
                done += posix.write(self.target, data[done : done + CHUNK])
            except BlockingIOError:
                select.select([], [self.target], [])
            except OSError as error:
                self.broken = True
                if not isinstance(error, BrokenPipeError):
                    say(f"cannot write the output: {error.strerror}.")

    def hold(self, data: bytes | bytearray) -> None:
        self.held += data
        if len(self.held) > IN_MEMORY:
            import tempfile

            try:
                self.spill = self.spill or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                while self.held:
                    del self.held[: self.spill.write(self.held)]
            except OSError:  # With no room to keep it, late is better than lost.
                self.release()

    def release(self) -> None:
        if self.spill:
            self.spill.seek(0)
            while data := self.spill.read(CHUNK):
                self.write(data)
            self.spill = None
        self.write(self.held)
        self.held.clear()

    def filter_lines(self, lines: bytearray) -> None:
        """Passes whole lines on. Drops a repeated start, and holds back what may report a limit."""
        if not any(mark in lines for mark in (*self.holds, *self.once)):
            self.release()
            self.write(lines)
            return
        for line in lines.splitlines(keepends=True):
            start = next((mark for mark in self.once if mark in line), None)
            if start in self.repeated:
                self.repeated.remove(start)
            elif any(mark in line for mark in self.holds):
                self.hold(line)
            else:
                if start:
                    self.started.add(start)
                self.release()
                self.write(line)

    def take(self, data: bytes) -> None:
        if len(self.opening) < CHUNK:
            self.opening += data
        if self.hold_all:
            self.hold(data)
        elif not self.holds:
            self.write(data)
        else:
            if self.overlong:
                rest, newline, data = data.partition(b"\n")
                self.write(rest + newline)
                self.overlong = not newline
            whole, newline, partial = data.rpartition(b"\n")
            if newline:
                self.filter_lines(self.line + whole + newline)
                self.line.clear()
            self.line += partial
            if len(self.line) > IN_MEMORY:
                self.release()
                self.write(self.line)
                self.line.clear()
                self.overlong = True

    def pump(self, cli_ended: int) -> None:
        """Ends when the CLI does. A process that the CLI left running may keep the pipe open."""
        try:
            left = IN_MEMORY
            while left > 0 and not self.broken:
                ready = select.select([self.ours, cli_ended], [], [])[0]
                if self.ours not in ready or not (data := posix.read(self.ours, CHUNK)):
                    break
                left -= len(data) if cli_ended in ready else 0
                self.take(data)
        except OSError:  # How a pseudo-terminal ends.
            pass
        finally:
            self.hold(self.line)
            posix.close(self.ours)
            self.done.release()


class Relays:
    """The streams of one attempt. What the one before it held back is dropped."""

    def __init__(self, streams: "list[Message]", before: "Relays | None") -> None:
        self.started: set[bytes] = before.started if before else set()
        # Closed standard descriptors are filled meanwhile, or a pipe would take their place.
        fillers = []
        while (filler := posix.open("/dev/null", posix.O_RDONLY)) <= 2:
            fillers.append(filler)
        self.relays = [
            Relay(rules, self.started) for rules in streams if rules["fd"] not in fillers
        ]
        # Where both streams go to one place, only one channel for both keeps their order.
        self.joined = None
        if len(self.relays) == 1 and not {1, 2} & set(fillers):
            (only,) = self.relays
            if not only.hold_all and not only.holds and posix.fstat(1)[1:3] == posix.fstat(2)[1:3]:
                self.joined = only
        self.ended = posix.pipe()
        for descriptor in *fillers, filler:
            posix.close(descriptor)
        self.resumed = before is not None

    @property
    def broken(self) -> bool:
        return any(relay.broken for relay in self.relays)

    @property
    def session(self) -> str | None:
        return next((relay.session for relay in self.relays if relay.session), None)

    def attach(self) -> None:
        """In the child. The first attempt had all of stdin, and the session has kept it."""
        for relay in self.relays:
            posix.dup2(relay.theirs, relay.target)
        if self.joined:
            posix.dup2(self.joined.theirs, 1)
            posix.dup2(self.joined.theirs, 2)
        if self.resumed:
            posix.dup2(posix.open("/dev/null", posix.O_RDONLY), 0)

    def start(self) -> None:
        for relay in self.relays:
            posix.close(relay.theirs)
            relay.done.acquire()
            _thread.start_new_thread(relay.pump, (self.ended[0],))

    def drain(self, hurry: bool) -> None:
        """`hurry`: the run was told to end, so a reader that has stalled must not keep it."""
        posix.close(self.ended[1])
        for relay in self.relays:
            relay.broken |= not relay.done.acquire(timeout=1 if hurry else -1)
        posix.close(self.ended[0])

    def release(self) -> None:
        for relay in self.relays:
            relay.release()
