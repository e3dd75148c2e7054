"""Telling the user something without drawing over the CLI's screen."""

import contextlib
import os
import subprocess
from collections.abc import Mapping

import trio

from controld.accounts.registry import Registry
from controld.daemon.runtime import Runtime
from controld.daemon.usage.prober import Prober
from controld.model import Receipt
from shim import printable, search

PANE_OPTION = "@turnout_account"


def tmux_pane(env: Mapping[str, str]) -> tuple[str, str] | None:
    """The socket of the caller's tmux server, and its pane."""
    server, pane = env.get("TMUX", "").rsplit(",", 2)[0], env.get("TMUX_PANE")
    return (server, pane) if server and pane else None


class Notifier:
    def __init__(self, runtime: Runtime, registry: Registry, prober: Prober) -> None:
        self._runtime, self._registry, self._prober = runtime, registry, prober

    def label_pane(self, receipt: Receipt, name: str | None) -> None:
        """None removes the label."""
        if not receipt.tmux or receipt.kind != "terminal" or not self._runtime.resident:
            return
        if not self._registry.has_several(receipt.provider):
            return
        if name:
            self._runtime.spawn(self._tmux, receipt.tmux, ["set-option", "-p"], [PANE_OPTION, name])
        else:
            self._runtime.spawn(self._tmux, receipt.tmux, ["set-option", "-pu"], [PANE_OPTION])

    def notify(self, receipt: Receipt, message: str) -> None:
        text = f"turnout: {printable(message)}"
        if receipt.tmux:
            literal = text.replace("#", "##").replace("%", "%%")
            command = ["display-message", "-d", "8000"]
            self._runtime.spawn(self._tmux, receipt.tmux, command, [literal])
        elif receipt.tty:
            with contextlib.suppress(OSError):
                terminal = os.open(receipt.tty, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK)
                try:
                    # A desktop notification, and the bell.
                    os.write(terminal, f"\x1b]9;{text}\x07\x07".encode())
                finally:
                    os.close(terminal)

    async def _tmux(self, pane: tuple[str, str], command: list[str], words: list[str]) -> None:
        program = search.find("tmux", [self._prober.search_path()])
        # To tmux, a word that ends in a semicolon ends the command.
        escaped = [word[:-1] + "\\;" if word.endswith(";") else word for word in words]
        argv = [program, "-u", "-S", pane[0], *command, "-t", pane[1], *escaped]
        null = subprocess.DEVNULL
        with trio.move_on_after(5):
            await trio.run_process(argv, stdout=null, stderr=null, check=False)
