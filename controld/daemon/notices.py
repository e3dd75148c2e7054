"""Telling the user something without drawing over the CLI's screen."""

import contextlib
import os
import subprocess
from collections.abc import Mapping

import trio

from controld.daemon.core import Core, Launch
from controld.model import Receipt
from shim import printable, search

PANE_OPTION = "@turnout_account"


def pane(env: Mapping[str, str]) -> tuple[str, str] | None:
    """The socket of the caller's tmux server, and its pane."""
    server, name = env.get("TMUX", "").rsplit(",", 2)[0], env.get("TMUX_PANE")
    return (server, name) if server and name else None


async def tmux(core: Core, receipt: Receipt, command: list[str], *words: str) -> None:
    if not receipt.tmux:
        return
    program = search.find(
        "tmux", [(core.probe_env or {}).get("PATH", ""), core.registry.install.value.path]
    )
    # To tmux, a word that ends in a semicolon ends the command.
    texts = [word[:-1] + "\\;" if word.endswith(";") else word for word in words]
    argv = [program, "-u", "-S", receipt.tmux[0], *command, "-t", receipt.tmux[1], *texts]
    with trio.move_on_after(5):
        await trio.run_process(
            argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False
        )


def label_pane(core: Core, receipt: Receipt, name: str | None) -> None:
    if (
        receipt.tmux
        and receipt.kind == "terminal"
        and core.resident
        and core.registry.has_several(receipt.provider)
    ):
        core.spawn(
            tmux,
            core,
            receipt,
            ["set-option", "-p" if name else "-pu"],
            PANE_OPTION,
            *filter(None, [name]),
        )


def notify(core: Core, launch: Launch, message: str) -> None:
    receipt, text = launch.receipt, f"turnout: {printable(message)}"
    if receipt.tmux:
        literal = text.replace("#", "##").replace("%", "%%")
        core.spawn(tmux, core, receipt, ["display-message", "-d", "8000"], literal)
    elif receipt.tty:
        with contextlib.suppress(OSError):
            terminal = os.open(receipt.tty, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK)
            try:
                os.write(
                    terminal, f"\x1b]9;{text}\x07\x07".encode()
                )  # A desktop notification, and the bell.
            finally:
                os.close(terminal)


def notify_once(core: Core, launch: Launch, topic: str, message: str) -> None:
    if launch.first_time(topic):
        notify(core, launch, message)
