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

LAUNCH_VARIABLE = "TURNOUT_LAUNCH"
GONE = (psutil.Error, OSError, ValueError, OverflowError)
SCRIPT_HOSTS = ("node", "nodejs", "bun")


class Cli(NamedTuple):
    """A process that runs a launch's CLI."""

    pid: int
    birth: float
    native: bool  # It surely is the real one, and not just the file that the shim ran.
    right_dir: bool  # It has the config dir that the receipt names.


class ProcessTree:
    """Read at most once, however many launches ask. That takes long, so use it in a thread."""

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


def is_alive(receipt: Receipt) -> bool:
    if receipt.birth is not None and system.birth(receipt.pid) == receipt.birth:
        return True
    # A start time that differs is no proof on its own. A parent that still has its CLI is alive.
    with contextlib.suppress(*GONE):
        if receipt.child and (child := psutil.Process(receipt.child)).ppid() == receipt.pid:
            return child.environ().get(LAUNCH_VARIABLE) == receipt.id
    return False


def inspect(receipt: Receipt, pid: int) -> Cli | None:
    """None unless this process belongs to the launch, and runs its CLI."""
    provider = PROVIDERS[receipt.provider]
    try:
        process = psutil.Process(pid)
        executable, command_line = process.exe(), process.cmdline()
        native = provider.is_cli(executable, command_line)
        if not native:
            is_binary = executable == os.path.realpath(receipt.binary)
            if not is_binary and receipt.binary not in command_line[:4]:
                return None
            if os.path.basename(executable) in SCRIPT_HOSTS:  # npm's launcher is not yet the CLI.
                return None
        env = process.environ()
    except GONE:
        return None
    birth = system.birth(pid)
    if not birth or env.get(LAUNCH_VARIABLE) != receipt.id:
        return None
    return Cli(pid, birth, native, right_dir=env.get(provider.variable) == receipt.value)


def find_cli(receipt: Receipt, tree: ProcessTree) -> Cli | None:
    root = receipt.child or receipt.pid
    own = inspect(receipt, root)
    if own and own.native:
        return own
    # A parent that could not write its receipt has not told us its child.
    unknown_child = not own and receipt.wrapped and not receipt.child
    for pid in tree.below(root):
        found = inspect(receipt, pid)
        if found and (found.native or unknown_child):
            return found
    return own


def find_orphan(receipt: Receipt) -> Cli | None:
    """The CLI of a wrapped launch, if the process tree proves that its parent is gone."""
    cli = find_cli(receipt, ProcessTree())
    if cli and cli.right_dir and receipt.pid not in with_ancestors(cli.pid):
        return cli
    return None


def is_running(cli: Cli) -> bool:
    return system.birth(cli.pid) == cli.birth


def terminate(cli: Cli) -> bool:
    """SIGTERM, and never SIGKILL, which would lose the last turn."""
    if not is_running(cli):
        return False
    with contextlib.suppress(ProcessLookupError):
        os.kill(cli.pid, signal.SIGTERM)
        # A stopped process must run to take the signal. Any other would only redraw its screen.
        if is_suspended(cli.pid):
            os.kill(cli.pid, signal.SIGCONT)
    return True


def is_suspended(pid: int) -> bool:
    with contextlib.suppress(*GONE):
        return psutil.Process(pid).status() == psutil.STATUS_STOPPED
    return False


def lost_its_directory(pid: int) -> bool:
    with contextlib.suppress(*GONE):
        return not os.path.isdir(psutil.Process(pid).cwd())
    return False


def with_ancestors(pid: int) -> list[int]:
    with contextlib.suppress(*GONE):
        return [pid, *(parent.pid for parent in psutil.Process(pid).parents())]
    return [pid]


def runs_tool(receipt: Receipt, cli: int, asker: int = 0, session: str | None = None) -> bool:
    """Whether a shell command runs under the CLI, other than the one that is asking.

    Under a shared server, only the commands of `session` count.
    """
    provider = PROVIDERS[receipt.provider]
    asking, tree = with_ancestors(asker) if asker else [], ProcessTree()
    for child in tree.children.get(cli, ()):
        if child in asking:
            continue
        for pid in child, *tree.below(child):
            with contextlib.suppress(*GONE):
                process = psutil.Process(pid)
                env = process.environ()
                is_ours = session in (None, env.get(provider.session_variable))
                if is_ours and provider.is_tool(process.cmdline(), env):
                    return True
    return False


def handed_back(receipt: Receipt, pid: int, args: Sequence[str]) -> bool:
    """Whether this launch ran another tool's shim, which now calls ours as process `pid`.

    The real CLI may start itself through the shim too, which is a launch of its own.
    """
    root, provider = receipt.child or receipt.pid, PROVIDERS[receipt.provider]
    with contextlib.suppress(*GONE):
        process = psutil.Process(pid)
        while process.pid != root:
            parent = process.parent()
            if not parent or provider.is_cli(parent.exe(), parent.cmdline()):
                return False
            process = parent
        line = process.cmdline()
        program = line.index(receipt.binary) if receipt.binary in line[:4] else 0
        return pid == root or receipt.wrapped or set(line[program + 1 :]) <= set(args)
    return False
