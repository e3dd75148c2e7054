"""Watch limits, launches and events live, most urgent first.

Keys: r asks the CLIs now, / filters, a accepts the offer that is shown, j and k scroll, q quits."""

import argparse
import contextlib
import os
import select
import signal
import sys
import termios
import time
import tty
from collections.abc import Iterator

import wcwidth

from controld import colours
from controld.ctl import connection, options, output
from controld.ctl.commands import overview
from controld.ctl.output import screen
from controld.protocol import Reply
from controld.text import fold
from controld.views import tables, usage
from shim import Refusal

REDRAW = 1.0
EVENTS = 8
ENTER, LEAVE = "\x1b[?1049h\x1b[?25l\x1b[?7l", "\x1b[?7h\x1b[?25h\x1b[?1049l"
SCROLLS = {"j": 1, "\x1b[B": 1, "k": -1, "\x1b[A": -1, "\x1b[6~": 10, "\x1b[5~": -10}

configure = options.with_json


class View:
    def __init__(self) -> None:
        self.filter, self.typing, self.offset, self.message = "", False, 0, ""
        self.data: dict[str, list[Reply]] = {"accounts": [], "launches": [], "events": []}
        self.offer: Reply | None = None

    def fetch(self, refresh: bool = False) -> None:
        try:
            limits = connection.ask("usage", wait=False, samples=True, refresh=refresh)
            self.data = limits | connection.ask("ps") | connection.ask("history", limit=100)
        except Refusal as refusal:
            self.message = str(refusal)

    def matching(self, rows: list[Reply]) -> list[Reply]:
        keys = ("provider", "name", "account", "to", "email", "pool")
        return [
            row
            for row in rows
            if fold(self.filter) in fold(" ".join(row.get(key) or "" for key in keys))
        ]

    def footer(self) -> str:
        if self.typing:
            return f"filter: {screen.paint(self.filter)}▏"
        filtering = f"filter: {self.filter}" if self.filter else "filter"
        keys = {"r": "refresh", "/": filtering, "j k": "scroll", "q": "quit"}
        hints = "  ".join(
            f"{screen.paint(key, bold=True)} {screen.dim(what)}" for key, what in keys.items()
        )
        if offer := self.offer:
            hints = (
                screen.paint(f"a switch {offer['id']} to {offer['offer']}", colours.ORANGE, True)
                + f"  {hints}"
            )
        return f"{hints}  {screen.paint(self.message, colours.YELLOW)}"

    def frame(self) -> list[str]:
        screen.columns, height = os.get_terminal_size(1)
        accounts = sorted(self.matching(usage.in_use(self.data["accounts"])), key=usage.urgency)
        launches = sorted(self.matching(self.data["launches"]), key=lambda row: not row["offer"])
        self.offer = launches[0] if launches and launches[0]["offer"] else None
        body = [*usage.cards(screen, accounts), "", *tables.launches(screen, launches).split("\n")]
        if events := self.matching(self.data["events"])[-EVENTS:]:
            body += ["", *tables.events(screen, events[::-1]).split("\n")]
        self.offset = max(min(self.offset, len(body) - height + 2), 0)
        spent = sum(row["spent"] for row in accounts)
        counts = f"{len(accounts)} accounts · {spent} spent · {len(launches)} running"
        title = f" {screen.paint('turnout', bold=True)}  {screen.dim(counts)}"
        title = wcwidth.ljust(title, screen.columns - 10) + screen.dim(time.strftime("%H:%M:%S"))
        shown = body[self.offset :][: max(height - 2, 0)]
        return [title, *shown, *[""] * (height - 2 - len(shown)), f" {self.footer()}"]

    def accept(self, offer: Reply) -> None:
        try:
            self.message = connection.ask("switch", launch=offer["id"], when_idle=True)["switches"][
                0
            ]["message"]
        except Refusal as refusal:
            self.message = str(refusal)

    def press(self, key: str) -> bool:
        """Whether to go on."""
        self.message = ""
        if key == "\x1b":
            self.filter, self.typing = "", False
        elif self.typing:
            self.typing = key not in "\r\n"
            if key in "\x7f\b":
                self.filter = self.filter[:-1]
            elif key.isprintable():
                self.filter += key
        elif key == "/":
            self.filter, self.typing = "", True
        elif key == "r":
            self.message = "asking the CLIs"
            self.fetch(refresh=True)
        elif key == "a" and self.offer:
            self.accept(self.offer)
        else:
            self.offset += SCROLLS.get(key, 0)
            return key != "q"
        return True


@contextlib.contextmanager
def full_screen() -> Iterator[None]:
    modes = termios.tcgetattr(0)

    def enter() -> None:
        tty.setcbreak(0)
        os.write(1, ENTER.encode())

    def leave() -> None:
        with contextlib.suppress(OSError, termios.error):
            os.write(1, LEAVE.encode())
            termios.tcsetattr(0, termios.TCSANOW, modes)

    def suspend(*_: object) -> None:
        leave()
        os.kill(os.getpid(), signal.SIGSTOP)
        enter()

    signal.signal(signal.SIGTSTP, suspend)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        enter()
        yield
    finally:
        leave()


def watch(view: View) -> None:
    while True:
        view.fetch()
        deadline = time.monotonic() + REDRAW
        while (left := deadline - time.monotonic()) > 0:
            print(
                "\x1b[H" + "\n".join(f"\x1b[2K{line}" for line in view.frame()), end="", flush=True
            )
            if select.select([0], [], [], left)[0]:
                keys = os.read(0, 256).decode(errors="ignore")
                if not keys or not all(
                    map(view.press, [keys] if keys.startswith("\x1b") else keys)
                ):
                    return


def run(args: argparse.Namespace) -> None:
    if args.json or not output.interactive():
        overview.run(args)
    else:
        with full_screen(), contextlib.suppress(KeyboardInterrupt):
            watch(View())
