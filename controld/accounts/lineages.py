"""What a process inherits from the launch whose variables are in its environment.

Variables outlive a launch. If one of its tools starts a tmux server or an editor, every terminal
that the user opens there later has them too, although the launch did not start it.
"""

import contextlib
from collections.abc import Mapping

import psutil
from msgspec.structs import replace

from controld import protocol, system
from controld.model import Lineage

# A program that opens terminals sets one of these in them.
TERMINAL_VARIABLES = ("TMUX", "STY", "ZELLIJ_SESSION_NAME", "TERM_PROGRAM", "INSIDE_EMACS")


def started_by(lineage: Lineage, pid: int, birth: float | None, env: Mapping[str, str]) -> Lineage:
    """The lineage, with what tells later which processes this launch itself started."""
    terminal = {name: env[name] for name in TERMINAL_VARIABLES if env.get(name)}
    return replace(lineage, pid=pid, birth=birth, terminal=terminal)


def is_running(lineage: Lineage) -> bool:
    return system.birth(lineage.pid) == lineage.birth


def descends_from(lineage: Lineage, pid: int) -> bool:
    with contextlib.suppress(psutil.Error, ValueError, OverflowError):
        parents = [pid, *(parent.pid for parent in psutil.Process(pid).parents())]
        return lineage.pid in parents and is_running(lineage)
    return False


def is_detached(lineage: Lineage, env: Mapping[str, str], pid: int) -> bool:
    """Whether the process is in a terminal that some server opened, and not below the launch.

    A job that the launch put in the background is not below it either, but has no new terminal.
    """
    if not lineage.pid:
        return False
    elsewhere = any(
        env.get(name) and env[name] != lineage.terminal.get(name) for name in TERMINAL_VARIABLES
    )
    return elsewhere and not descends_from(lineage, pid)


def inherited(env: Mapping[str, str], pid: int) -> Lineage:
    lineage = protocol.lineage(env)
    if not is_detached(lineage, env, pid):
        return lineage
    # While the launch runs, that terminal may be one that it opened. A binding wins either way.
    if is_running(lineage):
        return replace(lineage, chosen=False)
    return Lineage(values=lineage.values)
