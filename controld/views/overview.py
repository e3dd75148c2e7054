"""One row an account, with its launches below it. Plain `ctl` and `ctl top` both show these."""

import wcwidth

from controld import colours
from controld.protocol import Reply
from controld.text import span
from controld.views import tables, usage
from controld.views.screen import Screen, place

LONGEST_NAME = 18
WINDOWS = 2  # The card has the others.
LONGEST_LABEL = 5
WIDE = 120  # From this many columns on, there is room for every reset and for the email.
RESET_WIDTH = len("23h 59m")


def fitted(screen: Screen, line: str) -> str:
    if wcwidth.width(line) <= screen.columns:
        return line.rstrip()
    return wcwidth.clip(line, 0, max(screen.columns - 1, 1)) + screen.dim("…")


def main_windows(account: Reply) -> list[Reply]:
    return [window for window in account["windows"] if window["account_wide"]][:WINDOWS]


def status(screen: Screen, account: Reply) -> str:
    """The one thing that matters most about an account, in a few words."""
    found = usage.problem(screen, account)
    # Where only a refresh failed, the age of the figures says more than the error's first words.
    if found and not (account["windows"] and found[1] == colours.YELLOW):
        text, colour = found
        return screen.paint(text, colour, bold=colour == colours.RED)
    if found or account["stale"]:
        age = f", read {span(account['age'])} ago" if account["age"] is not None else ""
        return screen.paint(f"stale{age}", colours.YELLOW)
    for window in account["windows"]:
        if (window["used_percent"] or 0) >= 100:
            return screen.paint(f"{window['name']} is full", colours.ORANGE)
    warning = usage.forecast(screen, account)
    if warning:
        return screen.paint(warning.partition(",")[0], colours.ORANGE)
    resetting = [window for window in main_windows(account) if window["resets_in"] is not None]
    if not resetting or screen.columns >= WIDE:
        return ""
    fullest = max(resetting, key=lambda window: window["used_percent"] or 0)
    return screen.dim(f"{fullest['name']} {usage.reset_note(fullest)}")


class Layout:
    """Draws rows whose columns line up for these accounts."""

    def __init__(self, screen: Screen, accounts: list[Reply]) -> None:
        self.screen = screen
        self.wide = screen.columns >= WIDE
        names = [usage.clip(account["name"], LONGEST_NAME) for account in accounts]
        self.name_width = max(map(wcwidth.width, names), default=0) + len(" *")
        labels = [window["name"] for account in accounts for window in main_windows(account)]
        self.label_width = min(max(map(len, labels), default=2), LONGEST_LABEL)
        for_text = self.name_width + WINDOWS * self.label_width + (105 if self.wide else 46)
        self.bar_width = min(
            max((screen.columns - for_text) // WINDOWS, 10 if self.wide else 4), 24
        )

    def window(self, window: Reply) -> str:
        screen, percent = self.screen, window["used_percent"]
        label = wcwidth.ljust(usage.clip(window["name"], self.label_width), self.label_width)
        bar = usage.bar(screen, percent, self.bar_width)
        text = f"{screen.dim(label)} {bar} {usage.percentage(screen, percent)}"
        if self.wide:
            reset = f"↻ {span(window['resets_in'])}" if (window["resets_in"] or 0) > 0 else ""
            text += " " + screen.dim(reset.ljust(RESET_WIDTH + 2))
        return text

    def account(self, account: Reply) -> str:
        screen = self.screen
        name = screen.account(usage.clip(account["name"], LONGEST_NAME), account["colour"])
        if account["default"]:
            name += screen.dim(" *")
        cells = [
            screen.dim(f"{account['provider']:6}") + " " + wcwidth.ljust(name, self.name_width)
        ]
        windows = [self.window(window) for window in main_windows(account)]
        if windows:
            cells += windows + [" " * wcwidth.width(windows[0])] * (WINDOWS - len(windows))
        cells.append(status(screen, account))
        if self.wide:
            pool = account["pool"] and f"pool {account['pool']}"
            details = filter(None, [pool, account["plan"], account["email"]])
            cells[-1] = wcwidth.ljust(cells[-1], len("spent until Mon 00:00"))
            cells.append(screen.dim(" · ".join(details)))
        return fitted(screen, "  ".join(cells))

    def launch(self, launch: Reply) -> str:
        screen = self.screen
        age = screen.dim(span(launch["age"]).rjust(RESET_WIDTH))
        state = wcwidth.ljust(tables.launch_state(screen, launch), len("waiting"))
        cells = [screen.dim(f"  └ {launch['id']}"), age, state, place(launch["cwd"])]
        if launch["tmux_pane"]:
            cells.append(screen.dim(f"pane {launch['tmux_pane']}"))
        return fitted(screen, "  ".join(cells))


def rows(
    screen: Screen, accounts: list[Reply], launches: list[Reply]
) -> list[tuple[str, Reply | None, Reply | None]]:
    """Each row's text, with the account and the launch that it is about."""
    layout = Layout(screen, accounts)
    running: dict[tuple[str, str | None], list[Reply]] = {}
    for launch in launches:
        running.setdefault((launch["provider"], launch["account"]), []).append(launch)
    drawn: list[tuple[str, Reply | None, Reply | None]] = []
    for account in accounts:
        drawn.append((layout.account(account), account, None))
        own = running.pop((account["provider"], account["name"]), [])
        drawn += [(layout.launch(launch), account, launch) for launch in own]
    # These run on a key, or on an account that is no longer listed.
    for (provider, name), own in running.items():
        drawn.append((screen.dim(f"{provider:6} {name or '(no account)'}"), None, None))
        drawn += [(layout.launch(launch), None, launch) for launch in own]
    return drawn


def draw(screen: Screen, accounts: list[Reply], launches: list[Reply]) -> str:
    return "\n".join(text for text, _, _ in rows(screen, usage.in_use(accounts), launches))
