"""A tmux server of the world's own, driven as a person would."""

import re

from .terminal import enter, eventually
from .world import PROMPT


class Tmux:
    """It has the methods of `Terminal` that tests need."""

    def __init__(self, world, size=(50, 200)):
        self.world = world
        shell = f"PS1='{PROMPT} ' exec bash --norc --noprofile"
        self("-f", "/dev/null", "new-session", "-d", "-y", str(size[0]), "-x", str(size[1]), shell)
        self.expect(PROMPT)

    def __call__(self, *argv):
        done = self.world.run("tmux", "-u", *argv)
        assert done.returncode == 0, done
        return done.stdout.rstrip()

    def format(self, text):
        return self("display-message", "-p", text)

    @property
    def text(self):
        return self("capture-pane", "-pJ")

    def until(self, condition, timeout=20):
        return eventually(condition, timeout, lambda: self.text)

    def expect(self, pattern, timeout=20):
        return self.until(lambda: re.search(pattern, self.text), timeout)

    def press(self, keys):
        self("send-keys", "-H", *(f"{byte:x}" for byte in keys.encode()))

    def enter(self, line):
        enter(self, line)
