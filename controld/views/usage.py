"""The limits of each account as a card with bars, for `ctl usage`, `ctl top` and bare `ctl`."""

import collections
import time

import wcwidth

from controld import colours
from controld.protocol import Reply
from controld.text import clock, quote, span, spent_until
from controld.views.screen import Screen
from shim import printable

NARROWEST, WIDEST = 44, 110
SIDE_BY_SIDE = 79  # The least width of a card that has another beside it.
LONGEST_LABEL, RESET_WIDTH = 16, 18
SPARKS = "▁▂▃▄▅▆▇█"


def clip(text: str, width: int) -> str:
    """For text that is not yet painted."""
    text = printable(text)
    return text if wcwidth.width(text) <= width else wcwidth.clip(text, 0, width - 1) + "…"


def bar(screen: Screen, percent: float | None, width: int) -> str:
    """It is full only at 100%, and empty only at 0%."""
    if percent is None:
        return screen.paint("·" * width, colours.TRACK)
    filled = (
        width if percent >= 100 else min(max(round(percent * width / 100), percent > 0), width - 1)
    )
    full, rest = ("━", "━") if screen.coloured else ("█", "░")
    return screen.paint(full * filled, colours.of_percent(percent)) + screen.paint(
        rest * (width - filled), colours.TRACK
    )


def sparkline(screen: Screen, samples: list[float | None], width: int) -> str:
    step, marks = max(len(samples) // width, 1), ""
    for start in range(0, len(samples), step):
        known = [sample for sample in samples[start : start + step] if sample is not None]
        if known:
            marks += screen.paint(
                SPARKS[min(int(max(known) * 8 / 100), 7)], colours.of_percent(max(known))
            )
        else:
            marks += " "
    return marks


def reset_note(window: Reply) -> str:
    if window["resets_in"] is None:
        return window["detail"] or ""
    return (
        f"resets in {span(window['resets_in'])}" if window["resets_in"] > 0 else "reset: checking"
    )


def window_line(screen: Screen, window: Reply, label: int, width: int) -> str:
    percent, name = window["used_percent"], wcwidth.ljust(clip(window["name"], label), label)
    if percent is None and window["resets_in"] is None:
        return f"{name}  {printable(window['detail'] or 'no data')}"
    if percent is None:
        figure = screen.dim("   ?")
    else:
        figure = screen.paint(f"{int(percent):3}%", colours.of_percent(percent), True)
    end = f" {figure}  {screen.dim(clip(reset_note(window), RESET_WIDTH).ljust(RESET_WIDTH))}"
    if "samples" in window and width > 64:
        end += f"  {sparkline(screen, window['samples'], 24 if width > 100 else 12)}"
    return f"{name}  {bar(screen, percent, width - label - 2 - wcwidth.width(end))}{end}"


def forecast(account: Reply) -> str | None:
    """For the window that fills first."""
    filling = [window for window in account["windows"] if window["full_in"]]
    if not filling or account["spent"]:
        return None
    first, now = min(filling, key=lambda window: window["full_in"]), time.time()
    return f"{first['name']} is full at {clock(now + first['full_in'], now)}, before its reset"


def state(account: Reply) -> tuple[str, int] | None:
    provider, name, now = account["provider"], account["name"], time.time()
    if account["fault"]:
        return "refused. See: ctl doctor", colours.RED
    if account["signed_in"] is False:
        return f"needs sign-in. Run: ctl login {quote(f'{provider}:{name}')}", colours.RED
    if account["spent"]:
        return spent_until(account["spent_for"] and now + account["spent_for"], now), colours.RED
    if not account["adopted"]:
        return (
            f"only discovered. To read its limits: ctl add {provider} {quote(name)}",
            colours.GREY,
        )
    if account["error"]:
        return (
            f"{'not refreshed' if account['windows'] else 'no data'}: {account['error']}",
            colours.YELLOW,
        )
    return None if account["windows"] else ("no data", colours.GREY)


def top_edge(screen: Screen, account: Reply, width: int, colour: int) -> str:
    """Who it is on the left, and the age of its figures on the right."""
    name = screen.account(clip(account["name"], (width - 4) // 3), account["colour"])
    left = f" {screen.dim(account['provider'])} {name} "
    age = "" if account["age"] is None else f" {span(account['age'])} ago "
    right = screen.paint(f" stale,{age}", colours.YELLOW) if account["stale"] else screen.dim(age)
    running, pool = account["launches"], account["pool"]
    facts = [
        running and f"{running} running",
        pool and f"pool {pool}",
        account["plan"],
        account["email"],
    ]
    room = width - 8 - wcwidth.width(left + right)
    if room > 5 and any(facts):
        left += screen.dim(f"· {clip(' · '.join(filter(None, facts)), room)} ")
    rule = "─" * (width - 4 - wcwidth.width(left + right))
    return (
        screen.paint("╭─", colour)
        + left
        + screen.paint(rule, colour)
        + right
        + screen.paint("─╮", colour)
    )


def contents(screen: Screen, account: Reply, label: int, width: int) -> list[str]:
    lines = [window_line(screen, window, label, width) for window in account["windows"]]
    if coming := forecast(account):
        lines.append(screen.paint(clip(coming, width), colours.ORANGE))
    if noted := state(account):
        text, colour = noted
        lines.append(screen.paint(clip(text, width), colour, bold=colour == colours.RED))
    return lines


def card(screen: Screen, account: Reply, lines: list[str], width: int, height: int) -> list[str]:
    colour = colours.RED if account["spent"] else colours.TRACK
    side = screen.paint("│", colour)
    return [
        top_edge(screen, account, width, colour),
        *(
            f"{side} {wcwidth.ljust(line, width - 4)} {side}"
            for line in lines + [""] * (height - len(lines))
        ),
        screen.paint(f"╰{'─' * (width - 2)}╯", colour),
    ]


def urgency(account: Reply) -> tuple[bool, bool, float]:
    used = [
        w["used_percent"]
        for w in account["windows"]
        if w["account_wide"] and w["used_percent"] is not None
    ]
    return (
        not account["spent"],
        not (account["fault"] or account["signed_in"] is False),
        -max(used, default=-1),
    )


def in_use(accounts: list[Reply]) -> list[Reply]:
    """Leaves out a provider that the user does not use: one whose only account is signed out."""
    counts = collections.Counter(account["provider"] for account in accounts)
    return [
        each for each in accounts if each["signed_in"] is not False or counts[each["provider"]] > 1
    ] or accounts


def cards(screen: Screen, accounts: list[Reply]) -> list[str]:
    across = max(min((screen.columns + 1) // (SIDE_BY_SIDE + 1), len(accounts)), 1)
    width = max(min((screen.columns + 1) // across - 1, WIDEST), NARROWEST)
    names = {printable(window["name"]) for account in accounts for window in account["windows"]}
    label = min(
        max(map(wcwidth.width, names), default=2), LONGEST_LABEL, width - 36
    )  # That leaves a short bar.
    lines: list[str] = []
    for start in range(0, len(accounts), across):
        row = [
            (account, contents(screen, account, label, width - 4))
            for account in accounts[start : start + across]
        ]
        height = max(len(inside) for _, inside in row)
        drawn = [card(screen, account, inside, width, height) for account, inside in row]
        lines += map(" ".join, zip(*drawn, strict=True))
    return lines
