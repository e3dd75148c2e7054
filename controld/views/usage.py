"""The limits of each account as a card with bars."""

import collections
import time

import wcwidth

from controld import colours
from controld.protocol import Reply
from controld.rules import wording
from controld.spelling import quote
from controld.text import clock, span
from controld.views.screen import Screen
from shim import printable

NARROWEST_CARD = 44
WIDEST_CARD = 110
NARROWEST_BESIDE_ANOTHER = 79
BORDERS = 4  # A card's two sides, each with a space inside it.
LONGEST_LABEL = 16
RESET_WIDTH = 18
ROOM_BESIDE_LABEL = 36  # Enough for the borders, a short bar, the percentage and the reset.
SPARKS = "▁▂▃▄▅▆▇█"


def clip(text: str, width: int) -> str:
    """Shortens text that is not yet painted to `width` cells."""
    text = printable(text)
    return text if wcwidth.width(text) <= width else wcwidth.clip(text, 0, width - 1) + "…"


def clip_middle(text: str, width: int) -> str:
    """Like `clip`, for a path, whose end says the most."""
    excess = wcwidth.width(text) - width
    if excess <= 0:
        return text
    head = width // 4
    return wcwidth.clip(text, 0, head) + "…" + wcwidth.clip(text, head + excess + 1, width + excess)


def bar(screen: Screen, percent: float | None, width: int) -> str:
    """The bar is full only at 100%, and empty only at 0%."""
    if percent is None:
        return screen.paint("·" * width, colours.TRACK)
    filled = min(round(percent * width / 100), width)
    if 0 < percent < 100:
        filled = min(max(filled, 1), width - 1)
    used, free = ("━", "─") if screen.coloured else ("█", "░")
    used_part = screen.paint(used * filled, colours.of_percent(percent))
    return used_part + screen.paint(free * (width - filled), colours.TRACK)


def spark(percent: float) -> str:
    return SPARKS[min(int(percent * len(SPARKS) / 100), len(SPARKS) - 1)]


def sparkline(screen: Screen, samples: list[float | None], width: int) -> str:
    """Each cell shows the highest of the percentages that it covers."""
    step = max(len(samples) // width, 1)
    marks = ""
    for start in range(0, len(samples), step):
        known = [sample for sample in samples[start : start + step] if sample is not None]
        marks += screen.paint(spark(max(known)), colours.of_percent(max(known))) if known else " "
    return marks


def reset_note(window: Reply) -> str:
    if window["resets_in"] is None:
        return window["detail"] or ""
    if window["resets_in"] <= 0:
        return "reset: checking"
    return f"resets in {span(window['resets_in'])}"


def percentage(screen: Screen, percent: float | None) -> str:
    if percent is None:
        return screen.dim("   ?")
    return screen.paint(f"{int(percent):3}%", colours.of_percent(percent), bold=True)


def window_line(screen: Screen, window: Reply, label_width: int, width: int) -> str:
    percent = window["used_percent"]
    label = wcwidth.ljust(clip(window["name"], label_width), label_width) + "  "
    if percent is None and window["resets_in"] is None:
        return label + clip(window["detail"] or "no data", width - label_width - 2)
    reset = wcwidth.ljust(clip(reset_note(window), RESET_WIDTH), RESET_WIDTH)
    figures = f" {percentage(screen, percent)}  {screen.dim(reset)}"
    if "samples" in window and width > 64:
        figures += f"  {sparkline(screen, window['samples'], 24 if width > 100 else 12)}"
    return label + bar(screen, percent, width - wcwidth.width(label + figures)) + figures


def forecast(screen: Screen, account: Reply) -> str | None:
    """Says when the first window will be full, if that is before it resets."""
    filling = [window for window in account["windows"] if window["full_in"]]
    if not filling or account["spent"]:
        return None
    first = min(filling, key=lambda window: window["full_in"])
    now = time.time()
    full_at = clock(now + first["full_in"], now, screen.zone)
    return f"{first['name']} is full at {full_at}, before its reset"


def problem(screen: Screen, account: Reply) -> tuple[str, int] | None:
    """Why the account cannot be used or has no figures, and the colour to say it in."""
    provider, name = account["provider"], account["name"]
    if account["fault"]:
        return "refused. See: ctl doctor", colours.RED
    if account["signed_in"] is False:
        return f"needs sign-in. Run: ctl login {quote(f'{provider}:{name}')}", colours.RED
    if account["spent"]:
        now = time.time()
        until = now + account["spent_for"] if account["spent_for"] else None
        return wording.spent(until, lambda moment: clock(moment, now, screen.zone)), colours.RED
    if not account["adopted"]:
        remedy = f"ctl add {provider} {quote(name)}"
        return f"only discovered. To read its limits: {remedy}", colours.GREY
    if account["error"]:
        what = "not refreshed" if account["windows"] else "no data"
        return f"{what}: {account['error']}", colours.YELLOW
    return None if account["windows"] else ("no data", colours.GREY)


def top_edge(screen: Screen, account: Reply, width: int, border_colour: int) -> str:
    """The account's name and details are on the left, and the age of its figures on the right."""
    inner_width = width - BORDERS
    name = screen.account(clip(account["name"], inner_width // 3), account["colour"])
    left = f" {screen.dim(account['provider'])} {name} "
    age = "" if account["age"] is None else f" {span(account['age'])} ago "
    right = screen.paint(f" stale,{age}", colours.YELLOW) if account["stale"] else screen.dim(age)

    details = []
    if account["launches"]:
        details.append(f"{account['launches']} running")
    if account["pool"]:
        details.append(f"pool {account['pool']}")
    details += [detail for detail in (account["plan"], account["email"]) if detail]
    room = inner_width - wcwidth.width(f"{left}·  ─{right}")
    if details and room > 5:
        left += screen.dim(f"· {clip(' · '.join(details), room)} ")

    rule = "─" * (inner_width - wcwidth.width(left + right))
    start, middle, end = (screen.paint(part, border_colour) for part in ("╭─", rule, "─╮"))
    return start + left + middle + right + end


def card_contents(screen: Screen, account: Reply, label_width: int, width: int) -> list[str]:
    lines = [window_line(screen, window, label_width, width) for window in account["windows"]]
    warning = forecast(screen, account)
    if warning:
        lines.append(screen.paint(clip(warning, width), colours.ORANGE))
    found = problem(screen, account)
    if found:
        text, colour = found
        lines.append(screen.paint(clip(text, width), colour, bold=colour == colours.RED))
    return lines


def card(screen: Screen, account: Reply, lines: list[str], width: int, height: int) -> list[str]:
    border_colour = colours.RED if account["spent"] else colours.TRACK
    side = screen.paint("│", border_colour)
    padded = lines + [""] * (height - len(lines))
    return [
        top_edge(screen, account, width, border_colour),
        *(f"{side} {wcwidth.ljust(line, width - BORDERS)} {side}" for line in padded),
        screen.paint(f"╰{'─' * (width - 2)}╯", border_colour),
    ]


def urgency(account: Reply) -> tuple[bool, bool, float]:
    """A sort key: spent accounts first, then those that cannot be used, then the fullest."""
    used = [
        window["used_percent"]
        for window in account["windows"]
        if window["account_wide"] and window["used_percent"] is not None
    ]
    usable = not account["fault"] and account["signed_in"] is not False
    return not account["spent"], usable, -max(used, default=-1)


def in_use(accounts: list[Reply]) -> list[Reply]:
    """Leaves out a provider that the user does not use: one whose only account is signed out."""
    counts = collections.Counter(account["provider"] for account in accounts)
    used = [
        account
        for account in accounts
        if account["signed_in"] is not False or counts[account["provider"]] > 1
    ]
    return used or accounts


def cards(screen: Screen, accounts: list[Reply]) -> list[str]:
    """The lines of a grid of cards, with as many side by side as fit."""
    # Cards have one column between them, so each takes one more than its width but the last.
    room = screen.columns + 1
    across = max(min(room // (NARROWEST_BESIDE_ANOTHER + 1), len(accounts)), 1)
    width = max(min(room // across - 1, WIDEST_CARD), NARROWEST_CARD)
    labels = {printable(window["name"]) for account in accounts for window in account["windows"]}
    longest = max(map(wcwidth.width, labels), default=2)
    label_width = min(longest, LONGEST_LABEL, width - ROOM_BESIDE_LABEL)

    lines: list[str] = []
    for start in range(0, len(accounts), across):
        row = [
            (account, card_contents(screen, account, label_width, width - BORDERS))
            for account in accounts[start : start + across]
        ]
        height = max(len(contents) for _, contents in row)
        drawn = [card(screen, account, contents, width, height) for account, contents in row]
        lines += map(" ".join, zip(*drawn, strict=True))
    return lines
