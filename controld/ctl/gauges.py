"""The limits of each account as a card with bars, for `ctl usage`, `ctl top` and bare `ctl`."""

import time

from terminaltables3.width_and_alignment import visible_width

from controld import paint as colours
from controld.ctl.show import account, coloured, dim, paint
from controld.words import clock, quote, span

TYPE_CHECKING = False
if TYPE_CHECKING:
    from shim.client import Message

NARROWEST, WIDEST = 79, 110
SPARKS = "▁▂▃▄▅▆▇█"


def pad(text: str, width: int) -> str:
    return text + " " * int(width - visible_width(text))


def clip(text: str, width: int) -> str:
    """For text that is not yet painted."""
    if visible_width(text) <= width:
        return text
    text = text[: max(width, 0)]
    while text and visible_width(text) >= width:
        text = text[:-1]
    return text + "…"


def bar(percent: float | None, width: int) -> str:
    """It is full only at 100%, and empty only at 0%."""
    filled = 0 if not percent else width if percent >= 100 else min(max(round(percent * width / 100), 1), width - 1)
    if percent is None:
        return paint("·" * width, colours.TRACK)
    full, rest = ("━", "━") if coloured() else ("█", "░")
    return paint(full * filled, colours.of_percent(percent)) + paint(rest * (width - filled), colours.TRACK)


def sparkline(samples: list[float | None], width: int) -> str:
    step, marks = max(len(samples) // width, 1), ""
    for start in range(0, len(samples), step):
        value = max((sample for sample in samples[start : start + step] if sample is not None), default=None)
        marks += " " if value is None else paint(SPARKS[min(int(value * 8 / 100), 7)], colours.of_percent(value))
    return marks


def window_line(window: "Message", label: int, width: int) -> str:
    percent, left, name = window["used_percent"], window["resets_in"], pad(paint(clip(window["name"], label)), label)
    if percent is None and left is None:
        return f"{name}  {paint(window['detail'] or 'no data')}"
    reset = window["detail"] or "" if left is None else f"resets in {span(left)}" if left > 0 else "reset: checking"
    spark = 0 if "samples" not in window else 24 if width > 100 else 12
    figure = dim("   ?") if percent is None else paint(f"{int(percent):3}%", colours.of_percent(percent), True)
    gauge = bar(percent, max(width - label - 27 - (spark and spark + 2), 5))
    history = f"  {sparkline(window['samples'], spark)}" if spark else ""
    return f"{name}  {gauge} {figure}  {dim(clip(reset, 18).ljust(18))}{history}"


def forecast(row: "Message") -> str | None:
    """For the window that fills first."""
    window = min((each for each in row["windows"] if each["full_in"]), key=lambda each: each["full_in"], default=None)
    if not window or row["spent"]:
        return None
    return f"{window['name']} is full at {clock(time.time() + window['full_in'], time.time())}, before its reset"


def state(row: "Message") -> tuple[str, int] | None:
    name, now = quote(f"{row['provider']}:{row['name']}"), time.time()
    if row["fault"]:
        return "refused. See: ctl doctor", colours.RED
    if row["signed_in"] is False:
        return f"needs sign-in. Run: ctl login {name}", colours.RED
    if row["spent"]:
        return "spent" + (f" until {clock(now + row['spent_for'], now)}" if row["spent_for"] else ""), colours.RED
    if not row["adopted"]:
        return f"only discovered. To read its limits: ctl add {row['provider']} {quote(row['name'])}", colours.GREY
    if row["error"]:
        return f"{'not refreshed' if row['windows'] else 'no data'}: {row['error']}", colours.YELLOW
    return None if row["windows"] else ("no data", colours.GREY)


def card(row: "Message", label: int, width: int, height: int = 0) -> list[str]:
    inner, edge = width - 4, colours.RED if row["spent"] else colours.TRACK
    age = "" if row["age"] is None else f"{span(row['age'])} ago"
    corner = paint(f" stale, {age} ", colours.YELLOW) if row["stale"] else dim(age and f" {age} ")
    head = f" {dim(row['provider'])} {account(clip(row['name'], inner // 3), row['colour'])} "
    facts = [
        row["launches"] and f"{row['launches']} running",
        row["pool"] and f"pool {row['pool']}",
        row["plan"],
        row["email"],
    ]
    room = width - 8 - visible_width(head + corner)
    head += dim(f"· {about} ") if room > 5 and (about := clip(" · ".join(filter(None, facts)), room)) else ""
    body = [window_line(window, label, inner) for window in row["windows"]]
    if coming := forecast(row):
        body.append(paint(clip(coming, inner), colours.ORANGE))
    if noted := state(row):
        body.append(paint(clip(noted[0], inner), noted[1], noted[1] == colours.RED))
    body += [""] * (height - 2 - len(body))
    rule, side = "─" * max(width - 4 - visible_width(head + corner), 0), paint("│", edge)
    top = paint("╭─", edge) + head + paint(rule, edge) + corner + paint("─╮", edge)
    return [top, *(f"{side} {pad(text, inner)} {side}" for text in body), paint(f"╰{'─' * (width - 2)}╯", edge)]


def urgency(row: "Message") -> tuple[bool, bool, float]:
    used = [w["used_percent"] for w in row["windows"] if w["account_wide"] and w["used_percent"] is not None]
    return not row["spent"], not (row["fault"] or row["signed_in"] is False), -max(used, default=-1)


def in_use(rows: "list[Message]") -> "list[Message]":
    """Leaves out a provider that the user does not use: one whose only account is signed out."""
    providers = [row["provider"] for row in rows]
    return [row for row in rows if row["signed_in"] is not False or providers.count(row["provider"]) > 1] or rows


def cards(rows: "list[Message]", columns: int) -> list[str]:
    across = max(min((columns + 1) // (NARROWEST + 1), len(rows)), 1)
    width = max(min((columns + 1) // across - 1, WIDEST), 44)
    label = min(max((visible_width(w["name"]) for row in rows for w in row["windows"]), default=2), 16)
    lines: list[str] = []
    for start in range(0, len(rows), across):
        drawn = [card(row, label, width) for row in rows[start : start + across]]
        height = max(map(len, drawn))
        drawn = [
            each if len(each) == height else card(rows[start + i], label, width, height) for i, each in enumerate(drawn)
        ]
        lines += map(" ".join, zip(*drawn, strict=True))
    return lines
