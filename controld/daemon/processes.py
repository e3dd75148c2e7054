"""Checking a receipt against the processes that really run."""

import collections
import contextlib
import functools
import os
import signal
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import psutil

from controld import system
from controld.model import Receipt
from controld.providers import PROVIDERS

LAUNCH = "TURNOUT_LAUNCH"
GONE = (psutil.Error, OSError, ValueError, OverflowError)
SCRIPT_HOSTS = ("node", "nodejs", "bun")


class Cli(NamedTuple):
    pid: int
    native: bool  # It surely is the real one, and not just the file that the shim ran.
    right_dir: bool


class Family:
    """The process tree, read at most once however many launches ask."""

    @functools.cached_property
    def children(self) -> dict[int, list[int]]:
        children = collections.defaultdict(list)
        for pid in psutil.pids():
            with contextlib.suppress(*GONE):
                children[psutil.Process(pid).ppid()].append(pid)
        return children

    def below(self, pid: int) -> Iterator[int]:
        """Nearest first."""
        for parent in (queue := [pid]):
            young = [child for child in self.children.get(parent, ()) if child not in queue]
            queue += young
            yield from young


def alive(receipt: Receipt) -> bool:
    if receipt.birth is not None and system.birth(receipt.pid) == receipt.birth:
        return True
    # A start time that differs is no proof on its own. A parent that still has its CLI is alive.
    with contextlib.suppress(*GONE):
        if receipt.child and (child := psutil.Process(receipt.child)).ppid() == receipt.pid:
            return child.environ().get(LAUNCH) == receipt.id
    return False


def inspect(receipt: Receipt, pid: int) -> Cli | None:
    """None unless this process belongs to the launch, and runs its CLI."""
    provider = PROVIDERS[receipt.provider]
    try:
        process = psutil.Process(pid)
        executable, command_line = process.exe(), process.cmdline()
        native = provider.is_cli(executable, command_line)
        if not native:
            runs_it = receipt.binary in command_line[:4] or executable == os.path.realpath(
                receipt.binary
            )
            if (
                not runs_it or os.path.basename(executable) in SCRIPT_HOSTS
            ):  # npm's launcher is not yet the CLI.
                return None
        env = process.environ()
    except GONE:
        return None
    return (
        Cli(pid, native, env.get(provider.variable) == receipt.value)
        if env.get(LAUNCH) == receipt.id
        else None
    )


def find_cli(receipt: Receipt, family: Family) -> Cli | None:
    root = receipt.child or receipt.pid
    own = inspect(receipt, root)
    if own and own.native:
        return own
    unknown_child = (
        not own and receipt.wrapped and not receipt.child
    )  # Its parent could not write the receipt.
    for pid in family.below(root):
        if (found := inspect(receipt, pid)) and (found.native or unknown_child):
            return found
    return own


def terminate(cli: tuple[int, float]) -> bool:
    """SIGTERM, never SIGKILL, which would lose the last turn. A stopped process must run to take it."""
    if system.birth(cli[0]) != cli[1]:
        return False
    with contextlib.suppress(ProcessLookupError):
        os.kill(cli[0], signal.SIGTERM)
        if suspended(cli[0]):  # Only then: Claude redraws its screen on SIGCONT.
            os.kill(cli[0], signal.SIGCONT)
    return True


def suspended(pid: int) -> bool:
    with contextlib.suppress(*GONE):
        return psutil.Process(pid).status() == psutil.STATUS_STOPPED
    return False


def lineage(pid: int) -> list[int]:
    with contextlib.suppress(*GONE):
        return [pid, *(parent.pid for parent in psutil.Process(pid).parents())]
    return [pid]


def runs_tool(receipt: Receipt, cli: int, asker: int = 0) -> bool:
    """Whether a shell command runs under the CLI, other than the one that is asking."""
    own, family = lineage(asker) if asker else [], Family()
    for child in family.children.get(cli, ()):
        for pid in [child, *family.below(child)] if child not in own else []:
            with contextlib.suppress(*GONE):
                process = psutil.Process(pid)
                if PROVIDERS[receipt.provider].is_tool(process.cmdline(), process.environ()):
                    return True
    return False


def handed_back(receipt: Receipt, pid: int, args: Sequence[str]) -> bool:
    """Whether what this launch ran was another tool's shim, which now calls ours. The CLI may start itself too."""
    root = receipt.child or receipt.pid
    with contextlib.suppress(*GONE):
        process = psutil.Process(pid)
        while process.pid != root:
            if not (parent := process.parent()) or PROVIDERS[receipt.provider].is_cli(
                parent.exe(), parent.cmdline()
            ):
                return False
            process = parent
        line = process.cmdline()
        passed_on = (
            line[line.index(receipt.binary) + 1 :] if receipt.binary in line[:4] else line[1:]
        )
        return pid == root or receipt.wrapped or set(passed_on) <= set(args)
    return False
