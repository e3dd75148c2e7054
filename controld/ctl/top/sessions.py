"""The second tab: search every account's sessions, then resume, move or hand off one."""

import functools
import threading
from collections.abc import Callable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input

from controld import colours
from controld.ctl.top.tab import Label, Tab
from controld.ctl.top.widgets import Menu, Row, Rows, hint
from controld.protocol import Reply
from controld.views import overview, tables, usage
from controld.views.screen import place

SHOWN = 200


class SessionsTab(Tab):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down", "move(1)"),
        Binding("up", "move(-1)"),
        Binding("pagedown", "move(10)"),
        Binding("pageup", "move(-10)"),
        Binding("escape", "clear"),
    ]

    def __init__(self, accounts: Callable[[], list[Reply]], search: str) -> None:
        super().__init__()
        self.accounts = accounts
        about = "Type to search titles and ids"
        self.box = Input(search, placeholder=about, compact=True, select_on_focus=False)
        self.box.cursor_blink = False
        self.table = Rows("sessions", focusable=False)
        self.found: Reply | None = None
        self.found_for: str | None = None
        self.searching: threading.Thread | None = None

    def compose(self) -> ComposeResult:
        yield from (self.box, self.table)

    def enter(self) -> None:
        self.screen.set_focus(self.box)
        self.search()

    def hints(self) -> list[Label]:
        screen = self.canvas()
        return [hint(screen, "Enter", "resume, move or hand off"), hint(screen, "Tab", "next tab")]

    def search(self) -> None:
        """One search runs at a time. What is typed meanwhile is searched for when it ends."""
        if not self.searching or not self.searching.is_alive():
            text = self.box.value
            then = functools.partial(self.take, text)
            self.searching = self.ask(then, "sessions", all=True, text=text, limit=SHOWN)

    def take(self, text: str, found: Reply) -> None:
        is_new = text != self.found_for
        self.found, self.found_for, self.searching = found, text, None
        self.draw(from_top=is_new)
        if text != self.box.value:
            self.search()

    def draw(self, from_top: bool = False) -> None:
        if self.found is None:
            return
        screen, sessions = self.canvas(), self.found["sessions"]
        # A long directory would push the title off the screen.
        shown = [
            each | {"cwd": usage.clip_middle(place(each["cwd"]), screen.columns // 4)}
            for each in sessions
        ]
        text = tables.sessions(screen, shown, len(sessions), everywhere=True)
        heading, *lines = (overview.fitted(screen, line) for line in text.split("\n"))
        rows = [Row(heading)]
        rows += [Row(line, each["id"], each) for line, each in zip(lines, sessions, strict=True)]
        if older := self.found["total"] - len(sessions):
            rows.append(Row(screen.dim(f"{older} older not shown. Type to search them too.")))
        self.table.show(rows, from_top)

    def on_input_changed(self) -> None:
        self.search()

    def on_input_submitted(self) -> None:
        if self.found_for == self.box.value:  # Or it would act on the results of an earlier search.
            self.table.action_choose()

    def action_move(self, steps: int) -> None:
        self.table.action_move(steps)

    def action_clear(self) -> None:
        self.box.value = ""

    def on_rows_chosen(self, message: Rows.Chosen) -> None:
        session: Reply = message.value
        screen = self.canvas()
        actions = {
            f"Resume it here, on {session['account']}": self.resume,
            "Move it to another account": self.move,
            "Hand it off to a fresh session": self.hand_off,
        }
        rows = [
            Row(screen.paint(text), text, functools.partial(action, session))
            for text, action in actions.items()
        ]
        self.app.push_screen(Menu(usage.clip(session["title"] or session["id"], 60), rows))

    def resume(self, session: Reply) -> None:
        self.app.exit(["resume", session["id"]])

    def move(self, session: Reply) -> None:
        def moved(reply: Reply) -> None:
            notes = "".join(f" Note: {note}" for note in reply["notes"])
            self.say(f"The session is now on {reply['account']}.{notes}", colours.GREEN)
            self.search()

        def move_to(account: Reply) -> None:
            self.say("Copying the session…")
            self.ask(moved, "move", session=session["id"], account=full_name(account))

        others = [
            account
            for account in self.accounts()
            if account["provider"] == session["provider"] and account["name"] != session["account"]
        ]
        self.pick_account("Move the session to", others, move_to)

    def hand_off(self, session: Reply) -> None:
        def elsewhere(account: Reply) -> tuple[bool, bool]:
            return account["provider"] != session["provider"], account["name"] != session["account"]

        self.pick_account(
            "Start the fresh session on",
            sorted(self.accounts(), key=elsewhere),
            lambda account: self.app.exit(["handoff", session["id"], full_name(account)]),
        )


def full_name(account: Reply) -> str:
    return f"{account['provider']}:{account['name']}"
