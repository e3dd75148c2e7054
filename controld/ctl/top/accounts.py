"""The first tab: accounts with their launches, the selected account's card, and recent events."""

import threading
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from controld import colours
from controld.ctl import connection
from controld.ctl.top.tab import Label, Tab
from controld.ctl.top.widgets import Row, Rows, hint
from controld.protocol import Reply
from controld.spelling import fold
from controld.views import overview, tables, usage
from shim import Refusal

if TYPE_CHECKING:
    from textual.widgets import Input

INTERVAL = 1.0
EVENTS = 100
SEARCHED = ("provider", "name", "account", "to", "email", "pool")


def fetch() -> Reply:
    present = connection.ask("overview", wait=False, samples=True)
    return present | connection.ask("history", limit=EVENTS)


class AccountsTab(Tab):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("s", "switch"),
        Binding("a", "accept"),
        Binding("r", "read_limits"),
        Binding("slash", "filter", priority=True),
        Binding("escape", "clear_filter"),
    ]

    def __init__(self, data: Reply) -> None:
        super().__init__()
        self.data = data
        self.filter = ""
        self.box: Input | None = None
        self.table = Rows("accounts")
        self.card = Rows("card", focusable=False)
        self.events = Rows("events", focusable=False)
        self.drawn_events: tuple[int, list[Reply]] | None = None
        self.closed = threading.Event()

    def compose(self) -> ComposeResult:
        self.draw()
        yield from (self.table, self.card, self.events)

    def on_mount(self) -> None:
        threading.Thread(target=self.poll, daemon=True).start()

    def on_unmount(self) -> None:
        self.closed.set()

    def enter(self) -> None:
        self.table.focus()

    def poll(self) -> None:
        while not self.closed.wait(INTERVAL):
            try:
                self.call_later(self.take, fetch())
            except Refusal as refusal:
                self.say(str(refusal), colours.RED)

    def take(self, data: Reply) -> None:
        self.data = data
        self.draw()

    def matching(self, rows: list[Reply]) -> list[Reply]:
        wanted = fold(self.filter)
        return [r for r in rows if wanted in fold(" ".join(r.get(key) or "" for key in SEARCHED))]

    @property
    def accounts(self) -> list[Reply]:
        return usage.in_use(self.data["accounts"])

    def launches(self, shown: list[Reply]) -> list[Reply]:
        names = {(account["provider"], account["name"]) for account in shown}
        return [
            launch
            for launch in self.data["launches"]
            if (launch["provider"], launch["account"]) in names or self.matching([launch])
        ]

    def draw(self) -> None:
        screen = self.canvas()
        accounts = sorted(self.matching(self.accounts), key=usage.urgency)
        rows = []
        for text, account, launch in overview.rows(screen, accounts, self.launches(accounts)):
            key = launch["id"] if launch else account and (account["provider"], account["name"])
            rows.append(Row(text, key, (account, launch)))
        self.table.show(rows or [Row("No account matches. Esc clears the filter.")])
        self.on_rows_moved()
        events = self.matching(self.data["events"])
        if (screen.columns, events) != self.drawn_events:
            self.drawn_events = screen.columns, events
            lines = tables.events(screen, events[::-1]).split("\n")
            self.events.show([Row(overview.fitted(screen, line)) for line in lines])

    def on_rows_moved(self) -> None:
        account, _ = self.table.selected or (None, None)
        self.card.show_text("\n".join(usage.cards(self.canvas(), [account])) if account else "")
        self.post_message(self.Changed())

    def summary(self) -> str:
        accounts = self.matching(self.accounts)
        spent = sum(account["spent"] for account in accounts)
        counted = "1 account" if len(accounts) == 1 else f"{len(accounts)} accounts"
        return f"{counted} · {spent} spent · {len(self.launches(accounts))} running"

    def offered(self) -> Reply | None:
        """The launch whose offer `a` accepts: the selected one, or else the first that has one."""
        shown = [row.value for row in self.table.rows if row.key]
        candidates = [self.table.selected, *shown] if shown else []
        return next((launch for _, launch in candidates if launch and launch["offer"]), None)

    def hints(self) -> list[Label]:
        screen = self.canvas()
        labels: list[Label] = []
        if launch := self.offered():
            text = f"a switch {launch['id']} to {launch['offer']}"
            labels.append((screen.paint(text, colours.ORANGE, bold=True), "simulate_key('a')"))
        labels += [hint(screen, "s", "switch"), hint(screen, "r", "refresh")]
        return [*labels, hint(screen, "/", "filter", "slash")]

    def on_rows_chosen(self) -> None:
        self.action_switch()

    def action_switch(self) -> None:
        account, launch = self.table.selected or (None, None)
        if not launch:
            own = [row.value[1] for row in self.table.rows if row.key and row.value[0] is account]
            own = list(filter(None, own))
            if len(own) != 1:
                self.say("Select a launch to switch. Launches are listed below their accounts.")
                return
            (launch,) = own
        others = [
            other
            for other in self.accounts
            if other["provider"] == launch["provider"] and other["name"] != launch["account"]
        ]
        others.sort(key=usage.urgency, reverse=True)  # The one with the most room first.
        others.sort(key=lambda other: not other["windows"])
        more = []
        if launch["switching_to"]:
            text = self.canvas().paint(f"Cancel the switch to {launch['switching_to']}")
            more.append(Row(text, "cancel", lambda: self.switch(launch, cancel=True)))
        self.pick_account(
            f"Switch {launch['id']} to",
            others,
            lambda target: self.switch(launch, account=f"{target['provider']}:{target['name']}"),
            more,
        )

    def action_accept(self) -> None:
        if launch := self.offered():
            self.switch(launch)

    def switch(self, launch: Reply, **fields: object) -> None:
        def report(reply: Reply) -> None:
            (result,) = reply["switches"]
            colour = colours.RED if result["state"] == "refused" else colours.GREEN
            self.say(f"{launch['id']}: {result['message']}", colour)

        self.say(f"{launch['id']}: asking for the switch…")
        self.ask(report, "switch", launch=launch["id"], when_idle=True, **fields)

    def action_read_limits(self) -> None:
        self.say("Asking the CLIs…")
        self.ask(lambda _: self.say("The CLIs have answered."), "usage", refresh=True)

    async def action_filter(self) -> None:
        from textual.widgets import Input  # Loading it would delay the first frame.

        if not self.box:
            self.box = Input(placeholder="Filter by account, provider, email or pool", compact=True)
            self.box.cursor_blink = False
            await self.mount(self.box, before=self.table)
        self.screen.set_focus(self.box)

    def action_clear_filter(self) -> None:
        if self.box:
            self.box.remove()
        self.box, self.filter = None, ""
        self.table.focus()
        self.draw()

    def on_input_changed(self, message: "Input.Changed") -> None:
        self.filter = message.value
        self.draw()

    def on_input_submitted(self) -> None:
        self.table.focus()
