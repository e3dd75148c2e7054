"""An interactive bash, zsh or fish that reads its files, and is typed into as a user would."""

import itertools
import shutil

import pytest

from shim.shell import quoted

SHELLS = [pytest.param(name, marks=pytest.mark.needs(name)) for name in ("bash", "zsh", "fish")]
RC_FILES = {"bash": ".bashrc", "zsh": ".zshrc", "fish": ".config/fish/config.fish"}
NUMBERS = itertools.count()


def add_to_rc(world, shell, line):
    path = world.home / RC_FILES[shell]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as rc:
        rc.write(f"{line}\n")


def enable(world, shell, *options):
    """`ctl enable` as the user of this shell runs it. Afterwards only the shell finds the shims."""
    world.env["SHELL"] = shutil.which(shell)
    entries = world.env["PATH"].split(":")
    world.env["PATH"] = ":".join(path for path in entries if not path.endswith("/turnout/shims"))
    if shell == "fish":
        # Without this folder, fish starts Python to read every manual page.
        (world.home / ".local/share/fish/generated_completions").mkdir(parents=True, exist_ok=True)
    return world.ctl("enable", *options)


class Shell:
    def __init__(self, world, name, terminal=None, **options):
        self.world, self.name = world, name
        self.terminal = terminal or world.terminal(name, size=(50, 400), **options)

    def quote(self, word):
        return quoted(self.name, str(word))

    def run(self, line, timeout=90):
        """Types one line, and gives what it wrote to stdout and stderr."""
        output = self.world.root / f"typed-{next(NUMBERS)}"
        group = f"begin; {line}; end" if self.name == "fish" else f"{{ {line}; }}"
        self.terminal.press(f"{group} >{output} 2>&1 </dev/null; echo >{output}.done\r")
        self.terminal.until(output.with_suffix(".done").exists, timeout)
        return output.read_text(errors="surrogateescape")

    def environment(self, first="true"):
        """What a program gets that is started on the same line as `first`, right after it."""
        dump = self.world.root / "environment"
        self.run(f"{first}; env -0 >{dump}")
        entries = dump.read_text(errors="surrogateescape").split("\0")
        return dict(entry.split("=", 1) for entry in entries if entry)
