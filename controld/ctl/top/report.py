"""The third tab: `ctl report`, with keys that change its fields and its period."""

import functools
import time
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from controld.ctl import connection
from controld.ctl.commands.report import progress_line
from controld.ctl.top.tab import Label, Tab
from controld.ctl.top.widgets import Rows, hint
from controld.ledger import progress
from controld.protocol import Reply
from controld.views import tokens

GROUPINGS = (
    "account,project",
    "project,account",
    "account,model",
    "day",
    "month,account",
    "account,session",
)
PERIODS = {"30 days": 30, "7 days": 7, "24 hours": 1, "90 days": 90, "all time": None}
INTERVAL = 30


class ReportTab(Tab):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("b", "next_grouping"),
        Binding("p", "next_period"),
        Binding("r", "load"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.text = Rows("report")
        self.groupings, self.periods = list(GROUPINGS), list(PERIODS)  # The first is in force.
        self.reply: Reply | None = None
        self.asked = 0

    def compose(self) -> ComposeResult:
        yield self.text

    def on_mount(self) -> None:
        self.waiting = self.set_interval(0.2, self.show_progress)
        self.set_interval(INTERVAL, self.action_load)

    def enter(self) -> None:
        self.text.focus()
        self.action_load()

    def hints(self) -> list[Label]:
        screen = self.canvas()
        grouping = hint(screen, "b", f"by {self.groupings[0].replace(',', ' and ')}")
        return [grouping, hint(screen, "p", self.periods[0]), hint(screen, "r", "refresh")]

    def show_progress(self) -> None:
        fraction = progress.current(connection.places()["state"])
        if fraction is not None:
            self.text.show_text(progress_line(fraction))

    def action_load(self) -> None:
        if self.display:
            self.asked += 1
            days = PERIODS[self.periods[0]]
            since = time.time() - days * 86400 if days else None
            then = functools.partial(self.take, self.asked)
            self.ask(then, "tokens", by=self.groupings[0].split(","), since=since)

    def take(self, number: int, reply: Reply) -> None:
        if number == self.asked:  # Any other answers a question that was replaced.
            self.waiting.pause()
            self.reply = reply
            self.draw()

    def draw(self) -> None:
        if self.reply:
            self.text.show_text(tokens.draw(self.canvas(), self.reply))

    def rotate(self, choices: list[str]) -> None:
        choices.append(choices.pop(0))
        self.text.scroll_home(animate=False)
        self.post_message(self.Changed())
        self.action_load()

    def action_next_grouping(self) -> None:
        self.rotate(self.groupings)

    def action_next_period(self) -> None:
        self.rotate(self.periods)
