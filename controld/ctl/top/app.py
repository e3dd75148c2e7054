"""The frame around the tabs: their titles, the message, the hints and the help."""

import asyncio
import functools
import gc
import signal
import textwrap
from typing import TYPE_CHECKING, ClassVar

import wcwidth
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.reactive import Reactive
from textual.timer import Timer

from controld.ctl.top.accounts import AccountsTab
from controld.ctl.top.tab import Label, Tab
from controld.ctl.top.widgets import Bar, Menu, Row, Rows, hint
from controld.protocol import Reply
from shim import printable

if TYPE_CHECKING:
    from controld.ctl.top.sessions import SessionsTab

TITLES = ("Accounts", "Sessions", "Report")
MESSAGE_SECONDS = 20
HELP = {
    "Everywhere": {
        "Tab, 1 2 3": "go to another tab",
        "↑ ↓, j k": "select or scroll; also PgUp, PgDn and the wheel",
        "click": "select a row; click it again to choose it",
        "?, F1": "show this help",
        "q, Ctrl+C": "quit",
    },
    "Accounts": {
        "s, Enter": "switch the selected launch to another account",
        "a": "accept the offer that the bottom line shows",
        "r": "ask the CLIs for their limits now",
        "/": "filter; Esc clears the filter",
    },
    "Sessions": {
        "any text": "search titles and ids; Esc clears the search",
        "Enter": "resume, move or hand off the selected session",
    },
    "Report": {"b": "change the fields", "p": "change the period"},
}


class Top(App[list[str]]):
    """It exits with the arguments of a `ctl` command that needs the terminal, or with None."""

    # The terminal's own background and text colour are kept, so light and dark themes both work.
    CSS = """
    * { scrollbar-size: 0 1; scrollbar-color: ansi_bright_black; }
    * { scrollbar-background: ansi_default; }
    Rows { overflow-x: hidden; }
    Bar { height: 1; }
    Tab { height: 1fr; }
    #titles { margin-bottom: 1; }
    #accounts { margin-bottom: 1; height: auto; max-height: 70%; }
    #card, #message { height: auto; }
    #events, #sessions, #report { height: 1fr; }
    #events { scrollbar-size: 0 0; }
    Input.-textual-compact { padding: 0 2 1 2; height: 2; }
    Input > .input--cursor { color: ansi_default; background: ansi_default; text-style: reverse; }
    Menu { align: center middle; }
    #menu { border: round ansi_default; max-width: 100%; max-height: 100%; }
    """
    theme = Reactive("ansi-dark")  # Setting it later would have the styles parsed twice.
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    AUTO_FOCUS = "Rows"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q", "quit"),
        Binding("ctrl+c", "quit", priority=True),
        Binding("ctrl+z", "suspend_process", priority=True),
        Binding("question_mark,f1", "help"),
        Binding("tab", "step(1)", priority=True),
        Binding("shift+tab", "step(-1)", priority=True),
        # With priority, a tab is open before the keys that follow are passed to it.
        Binding("1", "open(0)", priority=True),
        Binding("2", "open(1)", priority=True),
        Binding("3", "open(2)", priority=True),
    ]

    def __init__(self, data: Reply, search: str | None = None) -> None:
        """With `search`, it opens on the sessions."""
        super().__init__(ansi_color=True)
        self.first = AccountsTab(data)
        self.sessions: SessionsTab | None = None
        self.tabs: dict[int, Tab] = {0: self.first}
        self.current = 0
        self.search = search
        self.titles, self.bottom = Bar("titles"), Bar("hints")
        self.message = Rows("message", focusable=False)
        self.clearing: Timer | None = None

    def compose(self) -> ComposeResult:
        self.on_tab_changed()
        yield from (self.titles, self.first, self.message, self.bottom)

    async def on_mount(self) -> None:
        # Without these the terminal would be left in raw mode.
        for number in signal.SIGTERM, signal.SIGHUP:
            leave = functools.partial(self.exit, return_code=128 + number)
            asyncio.get_running_loop().add_signal_handler(number, leave)
        # After Ctrl+Z and fg the screen is blank, and Textual would draw only what changes.
        self.app_resume_signal.subscribe(self, lambda _: self.screen.refresh(layout=True))
        await self.action_open(0 if self.search is None else 1)

    def on_ready(self) -> None:
        """`ctl top` switches garbage collection off until now, for an earlier first frame."""
        gc.freeze()
        gc.enable()

    def new_tab(self, number: int) -> Tab:
        """These are loaded when they are opened, so that the first frame comes sooner."""
        if number == 1:
            from controld.ctl.top.sessions import SessionsTab

            self.sessions = SessionsTab(lambda: self.first.accounts, self.search or "")
            return self.sessions
        from controld.ctl.top.report import ReportTab

        return ReportTab()

    async def action_open(self, number: int) -> None:
        if isinstance(self.screen, Menu):
            return
        if number not in self.tabs:
            self.tabs[number] = self.new_tab(number)
            await self.mount(self.tabs[number], before=self.message)
        self.current = number
        self.message.show([])
        for each, tab in self.tabs.items():
            tab.display = each == number
        self.tabs[number].enter()
        self.on_tab_changed()

    async def action_step(self, steps: int) -> None:
        await self.action_open((self.current + steps) % len(TITLES))

    def on_resize(self) -> None:
        for tab in self.tabs.values():
            tab.call_later(tab.draw)

    def on_tab_changed(self) -> None:
        screen = self.first.canvas()
        labels: list[Label] = []
        for number, title in enumerate(TITLES):
            is_open = number == self.current
            text = screen.paint(f"[{title}]", bold=True) if is_open else screen.dim(f" {title} ")
            labels.append((screen.dim(str(number + 1)) + text, f"open({number})"))
        room = screen.columns - sum(wcwidth.width(text) + 2 for text, _ in labels)
        self.titles.show_labels([*labels, (screen.dim(self.first.summary().rjust(room)), None)])
        if self.tabs[self.current] is self.sessions:  # There, letters go to the search.
            last = [hint(screen, "F1", "help"), hint(screen, "Ctrl+C", "quit")]
        else:
            last = [hint(screen, "?", "help", "question_mark"), hint(screen, "q", "quit")]
        self.bottom.show_labels([*self.tabs[self.current].hints(), *last])

    def on_tab_said(self, said: Tab.Said) -> None:
        screen = self.first.canvas()
        lines = textwrap.wrap(printable(said.text), screen.columns, break_on_hyphens=False)
        self.message.show([Row(screen.paint(line, said.colour)) for line in lines])
        if self.clearing:
            self.clearing.stop()
        self.clearing = self.set_timer(MESSAGE_SECONDS, lambda: self.message.show([]))

    def action_help(self) -> None:
        screen = self.first.canvas()
        rows = []
        for section, keys in HELP.items():
            rows += [Row(""), Row(screen.paint(section, bold=True))]
            rows += [Row(f"  {key:12}{screen.dim(meaning)}") for key, meaning in keys.items()]
        self.push_screen(Menu("Keys", rows[1:]))
