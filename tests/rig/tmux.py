"""A tmux server of the world's own, driven as a person would."""

import os
import re
import termios

from .terminal import PATIENCE, enter, eventually
from .world import PROMPT


class Tmux:
    """It has the methods of `Terminal` that tests need."""

    def __init__(self, world, size=(50, 200), session=None):
        """Opens a session. Given the name of one that is open, it takes that up."""
        self.world = world
        self.target = ["-t", f"={session}:"] if session else []
        if session and world.run("tmux", "has-session", *self.target).returncode == 0:
            return
        options = ["-y", str(size[0]), "-x", str(size[1]), *(["-s", session] if session else [])]
        shell = f"PS1='{PROMPT} ' exec bash --norc --noprofile"
        self("-f", "/dev/null", "new-session", "-d", *options, shell)
        self.expect(PROMPT)

    def __call__(self, *argv):
        done = self.world.run("tmux", "-u", *argv)
        assert done.returncode == 0, done
        return done.stdout.rstrip()

    def format(self, text):
        return self("display-message", *self.target, "-p", text)

    @property
    def text(self):
        return self("capture-pane", *self.target, "-pJ")

    @property
    def modes(self):
        pane = os.open(self.format("#{pane_tty}"), os.O_RDONLY | os.O_NOCTTY)
        try:
            return termios.tcgetattr(pane)
        finally:
            os.close(pane)

    def until(self, condition, timeout=PATIENCE):
        return eventually(condition, timeout, lambda: self.text)

    def expect(self, pattern, timeout=PATIENCE):
        return self.until(lambda: re.search(pattern, self.text), timeout)

    def send_keys(self, *arguments):
        self("send-keys", *self.target, *arguments)

    def press(self, keys):
        data = keys.encode()
        for start in range(0, len(data), 500):  # tmux refuses a long command.
            self.send_keys("-H", *(f"{byte:x}" for byte in data[start : start + 500]))

    def enter(self, line):
        enter(self, line)
