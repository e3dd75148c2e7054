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
from typing import Any

from controld import paint
from controld.ctl import gauges, link, show
from controld.ctl.commands import glance, history, ps
from controld.words import fold
from shim import Refusal

REDRAW = 1.0
EVENTS = 8
ENTER, LEAVE = "\x1b[?1049h\x1b[?25l\x1b[?7l", "\x1b[?7h\x1b[?25h\x1b[?1049l"
SCROLLS = {"j": 1, "\x1b[B": 1, "k": -1, "\x1b[A": -1, "\x1b[6~": 10, "\x1b[5~": -10}
Row = dict[str, Any]

configure = show.with_json


class View:
    def __init__(self) -> None:
        self.filter, self.typing, self.offset, self.message = "", False, 0, ""
        self.data: dict[str, list[Row]] = {"accounts": [], "launches": [], "events": []}
        self.offer: Row | None = None

    def fetch(self, refresh: bool = False) -> None:
        try:
            usage = link.ask("usage", wait=False, samples=True, refresh=refresh)
            self.data = usage | link.ask("ps") | link.ask("history", limit=100)
        except Refusal as refusal:
            self.message = str(refusal)

    def matching(self, rows: list[Row]) -> list[Row]:
        keys = ("provider", "name", "account", "to", "email", "pool")
        return [row for row in rows if fold(self.filter) in fold(" ".join(row.get(key) or "" for key in keys))]

    def footer(self) -> str:
        if self.typing:
            return f"filter: {show.paint(self.filter)}▏"
        keys = {
            "r": "refresh",
            "/": f"filter: {self.filter}" if self.filter else "filter",
            "j k": "scroll",
            "q": "quit",
        }
        hints = "  ".join(f"{show.paint(key, bold=True)} {show.dim(what)}" for key, what in keys.items())
        if offer := self.offer:
            hints = show.paint(f"a switch {offer['id']} to {offer['offer']}", paint.ORANGE, True) + f"  {hints}"
        return f"{hints}  {show.paint(self.message, paint.YELLOW)}"

    def frame(self, columns: int, height: int) -> list[str]:
        accounts = sorted(self.matching(gauges.in_use(self.data["accounts"])), key=gauges.urgency)
        launches = sorted(self.matching(self.data["launches"]), key=lambda row: not row["offer"])
        self.offer = launches[0] if launches and launches[0]["offer"] else None
        body = [*gauges.cards(accounts, columns), "", *ps.render({"launches": launches}).split("\n")]
        if events := self.matching(self.data["events"])[-EVENTS:]:
            body += ["", *history.render({"events": events[::-1]}).split("\n")]
        self.offset = max(min(self.offset, len(body) - height + 2), 0)
        spent = sum(row["spent"] for row in accounts)
        counts = f"{len(accounts)} accounts · {spent} spent · {len(launches)} running"
        title = gauges.pad(f" {show.paint('turnout', bold=True)}  {show.dim(counts)}", columns - 10) + show.dim(
            time.strftime("%H:%M:%S")
        )
        shown = body[self.offset :][: max(height - 2, 0)]
        return [title, *shown, *[""] * (height - 2 - len(shown)), f" {self.footer()}"]

    def accept(self, offer: Row) -> None:
        try:
            self.message = link.ask("switch", launch=offer["id"], when_idle=True)["switches"][0]["message"]
        except Refusal as refusal:
            self.message = str(refusal)

    def press(self, key: str) -> bool:
        """Whether to go on."""
        self.message = ""
        if key == "\x1b":
            self.filter, self.typing = "", False
        elif self.typing:
            self.typing = key not in "\r\n"
            self.filter = self.filter[:-1] if key in "\x7f\b" else self.filter + key * key.isprintable()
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


def run(args: argparse.Namespace) -> None:
    if args.json or not show.interactive():
        return glance.run(args)
    view = View()
    with full_screen(), contextlib.suppress(KeyboardInterrupt):
        while True:
            view.fetch()
            deadline = time.monotonic() + REDRAW
            while (left := deadline - time.monotonic()) > 0:
                print(
                    "\x1b[H" + "\n".join(f"\x1b[2K{line}" for line in view.frame(*os.get_terminal_size(1))),
                    end="",
                    flush=True,
                )
                if select.select([0], [], [], left)[0]:
                    keys = os.read(0, 256).decode(errors="ignore")
                    if not keys or not all(map(view.press, [keys] if keys.startswith("\x1b") else keys)):
                        return None
    return None
