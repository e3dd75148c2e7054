"""What the tabs have in common."""

import functools
import threading
from collections.abc import Callable, Sequence

from textual.message import Message
from textual.widget import Widget

from controld import colours
from controld.ctl import connection, output
from controld.ctl.top.widgets import MARGINS, Menu, Row
from controld.protocol import Reply
from controld.views import overview
from controld.views.screen import Screen
from shim import Refusal

Label = tuple[str, str | None]


class Tab(Widget):
    class Changed(Message):
        """The tab's hints or its summary are out of date."""

    class Said(Message):
        def __init__(self, text: str, colour: int | None) -> None:
            super().__init__()
            self.text, self.colour = text, colour

    def canvas(self, margins: int = MARGINS) -> Screen:
        return Screen(max(self.app.size.width - margins, 20), output.screen.coloured)

    def enter(self) -> None:
        """The tab has come into view."""

    def draw(self) -> None:
        """Draws what it has again, for the present width."""

    def hints(self) -> list[Label]:
        return []

    def say(self, text: str, colour: int | None = None) -> None:
        self.post_message(self.Said(text, colour))

    def ask(self, then: Callable[[Reply], object], op: str, **fields: object) -> threading.Thread:
        """Asks the daemon in a thread. Unlike Textual's workers, it does not delay quitting."""

        def wait() -> None:
            try:
                self.call_later(then, connection.ask(op, **fields))
            except Refusal as refusal:
                self.say(str(refusal), colours.RED)

        thread = threading.Thread(target=wait, daemon=True)
        thread.start()
        return thread

    def pick_account(
        self,
        title: str,
        accounts: list[Reply],
        then: Callable[[Reply], object],
        more: Sequence[Row] = (),
    ) -> None:
        if not accounts and not more:
            self.say("There is no other account. To add one, see: ctl add --help", colours.YELLOW)
            return
        screen = self.canvas(Menu.MARGINS)
        screen.columns = min(screen.columns, overview.WIDE - 1)
        layout = overview.Layout(screen, accounts)
        rows = [
            Row(layout.account(account), number, functools.partial(then, account))
            for number, account in enumerate(accounts)
        ]
        self.app.push_screen(Menu(title, [*rows, *more]))
