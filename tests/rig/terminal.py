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
# Long enough for a machine that is heavily loaded. Only a test that fails waits this long.
PATIENCE = 60
MARK = "¤"  # No CLI draws this by itself.


def within(timeout, condition):
    """The first true value of `condition()`, or its last false one."""
    deadline, pause = time.monotonic() + timeout, 0.02
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(pause * 1.2, 0.2)  # Polling must not starve what it waits for.
    return value


def eventually(condition, timeout=PATIENCE, explain=lambda: ""):
    """The first true value of `condition()`."""
    value = within(timeout, condition)
    assert value, f"not within {timeout} s\n{explain()}"
    return value


def wait_for_keys(terminal):
    """Waits until a CLI that has just started shows what is typed, and leaves its input empty.

    Its screen does not tell: it may be its predecessor's, and keys that come early are dropped.
    A dialog shows nothing that is typed, so this gives up without an error.
    """
    terminal.until(lambda: not terminal.modes[3] & termios.ECHO)
    for typed in range(1, 21):
        terminal.press(MARK)
        if within(1, lambda: MARK in terminal.text):
            terminal.press("\x7f" * typed)
            terminal.until(lambda: MARK not in terminal.text)
            return


def enter(terminal, line):
    """Types a line and Return.

    Both CLIs take a Return that they read with the text for part of a paste, so it follows the
    echo. A secret has none, and gets its Return late.
    """

    def echoes():
        # A line may wrap anywhere.
        return "".join(terminal.text.split()).count("".join(line.split())[-8:])

    before = echoes()
    terminal.press(line)
    within(15, lambda: echoes() > before)
    time.sleep(0.3)  # Codex's paste lasts a little longer. Load can only lengthen this pause.
    terminal.press("\r")


class Terminal:
    def __init__(self, argv, env, cwd, size=(50, 140)):
        self.screen = pyte.Screen(size[1], size[0])
        self.stream, self.raw, self.lock = pyte.ByteStream(self.screen), b"", threading.Lock()
        self.child = pexpect.spawn(
            argv[0], list(argv[1:]), env=env, cwd=str(cwd), dimensions=size, use_poll=True
        )
        self.child.delaybeforesend = None
        self.open, self.drawn = True, None
        self.reader = threading.Thread(target=self.read, daemon=True)
        self.reader.start()

    def read(self):
        with contextlib.suppress(pexpect.EOF, OSError, ValueError):
            while self.open:
                with contextlib.suppress(pexpect.TIMEOUT):
                    data = self.child.read_nonblocking(65536, 0.05)
                    with self.lock:
                        self.raw += data
                        self.drawn = None
                        self.stream.feed(UNKNOWN_TO_PYTE.sub(b"", data))
                    for question, answer in ANSWERS.items():
                        if question in data:
                            self.child.send(answer)

    @property
    def text(self):
        with self.lock:
            if self.drawn is None:
                self.drawn = "\n".join(line.rstrip() for line in self.screen.display).rstrip()
            return self.drawn

    @property
    def modes(self):
        return termios.tcgetattr(self.child.child_fd)

    def until(self, condition, timeout=PATIENCE):
        return eventually(condition, timeout, lambda: self.text)

    def expect(self, pattern, timeout=PATIENCE):
        return self.until(lambda: re.search(pattern, self.text), timeout)

    def press(self, keys):
        self.child.send(keys)

    def enter(self, line):
        enter(self, line)

    def wait(self):
        """The exit status, or minus the signal."""
        self.reader.join(PATIENCE)
        assert not self.reader.is_alive(), self.text
        self.child.wait()
        return (
            self.child.exitstatus if self.child.signalstatus is None else -self.child.signalstatus
        )

    def close(self):
        self.open = False
        self.reader.join()
        self.child.close(force=True)
