"""A program on a pseudo-terminal, with the screen that a person would see."""

import contextlib
import re
import termios
import threading
import time

import pexpect
import pyte

# What a terminal answers when asked for its cursor and its kind. Codex waits for both.
ANSWERS = {b"\x1b[6n": b"\x1b[1;1R", b"\x1b[c": b"\x1b[?62;c"}
UNKNOWN_TO_PYTE = re.compile(rb"\x1b\[[<>=?][0-9;]*[umqn]|\x1b_.*?\x1b\\")


def eventually(condition, timeout=20, explain=lambda: ""):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"not within {timeout} s\n{explain()}"
        time.sleep(0.02)
    return value


def enter(terminal, line):
    """Both CLIs take a Return that they read with the text for part of a paste, so it waits for the echo."""
    end, deadline = line[-8:], time.monotonic() + 5  # A secret has none.
    before = terminal.text.count(end)
    terminal.press(line)
    while terminal.text.count(end) <= before and time.monotonic() < deadline:
        time.sleep(0.02)
    time.sleep(0.3)
    terminal.press("\r")


class Terminal:
    def __init__(self, argv, env, cwd, size=(50, 140)):
        self.screen = pyte.Screen(size[1], size[0])
        self.stream, self.raw, self.lock = pyte.ByteStream(self.screen), b"", threading.Lock()
        self.child = pexpect.spawn(
            argv[0], list(argv[1:]), env=env, cwd=str(cwd), dimensions=size, use_poll=True
        )
        self.child.delaybeforesend = None
        self.open = True
        self.reader = threading.Thread(target=self.read, daemon=True)
        self.reader.start()

    def read(self):
        with contextlib.suppress(pexpect.EOF, OSError, ValueError):
            while self.open:
                with contextlib.suppress(pexpect.TIMEOUT):
                    data = self.child.read_nonblocking(65536, 0.05)
                    with self.lock:
                        self.raw += data
                        self.stream.feed(UNKNOWN_TO_PYTE.sub(b"", data))
                    for question, answer in ANSWERS.items():
                        if question in data:
                            self.child.send(answer)

    @property
    def text(self):
        with self.lock:
            return "\n".join(line.rstrip() for line in self.screen.display).rstrip()

    @property
    def modes(self):
        return termios.tcgetattr(self.child.child_fd)

    def until(self, condition, timeout=20):
        return eventually(condition, timeout, lambda: self.text)

    def expect(self, pattern, timeout=20):
        return self.until(lambda: re.search(pattern, self.text), timeout)

    def press(self, keys):
        self.child.send(keys)

    def enter(self, line):
        enter(self, line)

    def wait(self):
        """The exit status, or minus the signal."""
        self.reader.join(30)
        assert not self.reader.is_alive(), self.text
        self.child.wait()
        return (
            self.child.exitstatus if self.child.signalstatus is None else -self.child.signalstatus
        )

    def close(self):
        self.open = False
        self.reader.join()
        self.child.close(force=True)
