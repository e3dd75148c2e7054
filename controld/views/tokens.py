"""`ctl report` as text: a table with bars, the daily use, and the limits that were met."""

import math
import textwrap
import time
from datetime import date, datetime

import wcwidth

from controld import colours
from controld.protocol import Reply
from controld.text import clock, epoch
from controld.views import tables, usage
from controld.views.screen import Screen, place
from shim import printable

KINDS = {
    "INPUT": "input_tokens",
    "OUTPUT": "output_tokens",
    "CACHE READ": "cache_read_tokens",
    "CACHE WRITE": "cache_write_tokens",
}
WIDE = 120  # From this many columns on, each kind of token has a column.
SHORTEST_BAR, LONGEST_BAR = 8, 40
NO_ACCOUNT = {"unknown": "(unattributed)", "no_subscription": "(key or token)"}


def all_tokens(figures: Reply) -> int:
    return sum(figures[key] for key in KINDS.values())


def amount(number: int) -> str:
    """A count in about three digits, such as 950, 12.3k or 1.2B."""
    for unit, size in ("B", 10**9), ("M", 10**6), ("k", 10**3):
        if number >= size * 0.99995:
            return f"{number / size:.1f}{unit}"
    return str(number)


def hours(minutes: int) -> str:
    return f"{minutes // 60}h {minutes % 60:02}m" if minutes >= 60 else f"{minutes}m"


def dollars(figures: Reply) -> str:
    if figures["unpriced_requests"] == figures["requests"]:
        return "?"
    at_least = "≥" if figures["unpriced_requests"] else ""
    return f"{at_least}${figures['priced_cost_usd']:,.2f}"


def figure_cells(screen: Screen, figures: Reply) -> list[str]:
    kinds = [amount(figures[key]) for key in KINDS.values()] if screen.columns >= WIDE else []
    requests, active = f"{figures['requests']:,}", hours(figures["active_minutes"])
    return [amount(all_tokens(figures)), *kinds, requests, active, dollars(figures)]


def field_text(row: Reply, field: str) -> str:
    if field == "account":
        return str(row["account"] or NO_ACCOUNT[row["payer"]])
    if not row[field]:
        return f"(no {field})"
    return place(row[field]) if field == "project" else str(row[field])


def label(screen: Screen, row: Reply, fields: list[str], width: int, heading: bool) -> str:
    prefix = f"{row['provider']:6} " if heading else "  "
    text = "  ".join(field_text(row, field) for field in fields)
    text = usage.clip_middle(printable(text), width - len(prefix))
    colour = colours.of_account(row["colour"]) if "account" in fields else None
    return screen.dim(prefix) + screen.paint(text, colour, bold=heading)


def bar(screen: Screen, row: Reply, largest: int, width: int) -> str:
    halves = max(round(all_tokens(row) * width * 2 / max(largest, 1)), 1)
    whole, half = ("━", "╸") if screen.coloured else ("█", "▌")
    colour = colours.of_account(row["colour"]) if "colour" in row else colours.ACCOUNTS[0]
    return screen.paint(whole * (halves // 2) + half * (halves % 2), colour)


def outline(reply: Reply) -> list[tuple[Reply, bool]]:
    """Each subtotal as a heading, followed by its rows."""
    first = reply["by"][0]

    def group(row: Reply) -> tuple[str, str]:
        return row["provider"], field_text(row, first)

    members: dict[tuple[str, str], list[Reply]] = {}
    for row in reply["rows"] if len(reply["by"]) > 1 else ():
        members.setdefault(group(row), []).append(row)
    lines = []
    for subtotal in reply["subtotals"]:
        lines.append((subtotal, True))
        lines += [(row, False) for row in members.pop(group(subtotal), ())]
    return lines


def table(screen: Screen, reply: Reply) -> str:
    by, lines = reply["by"], outline(reply)
    kinds = list(KINDS) if screen.columns >= WIDE else []
    titles = ["TOKENS", *kinds, "REQUESTS", "ACTIVE", "API COST"]
    total = figure_cells(screen, reply["total"])
    figures_width = sum(max(len(a), len(b), 6) + 2 for a, b in zip(titles, total, strict=True))
    room = screen.columns - figures_width - 2
    # A session's id is of use only whole, so the bar gives way to it.
    label_room = max(room + 2 if "session" in by else room - SHORTEST_BAR, 16)
    labels = [
        label(screen, row, by[:1] if heading else by[1:], label_room, heading)
        for row, heading in lines
    ]
    title = usage.clip(" / ".join(by).upper(), label_room)
    bar_width = min(room - max(map(wcwidth.width, [title, *labels])), LONGEST_BAR)
    largest = max(map(all_tokens, reply["subtotals"]))

    rows = []
    for text, (row, heading) in zip(labels, lines, strict=True):
        cells = figure_cells(screen, row)
        if heading and len(by) > 1:
            cells = [screen.paint(cell, bold=True) for cell in cells]
        rows.append([text, bar(screen, row, largest, bar_width) if bar_width > 0 else "", *cells])
    rows.append([screen.paint(cell, bold=True) for cell in ["Total", "", *total]])
    return tables.table(screen, [title, "", *titles], rows, numbers=titles)


def period(screen: Screen, reply: Reply) -> tuple[date, date]:
    """The first day and the last."""
    last = datetime.fromtimestamp((epoch(reply["until"]) or 1) - 1, screen.zone).date()
    first = last
    if reply["since"]:
        first = datetime.fromtimestamp(epoch(reply["since"]) or 0, screen.zone).date()
    elif reply["days"]:
        first = date.fromisoformat(reply["days"][0]["day"])
    return first, max(first, last)


def daily_line(screen: Screen, reply: Reply) -> str:
    """A mark stands for several days where they would not fit."""
    first, last = period(screen, reply)
    used = {date.fromisoformat(day["day"]): all_tokens(day) for day in reply["days"]}
    busiest = max(used, key=lambda day: used[day])
    note = f"  most on {busiest.day} {busiest:%b}: {amount(used[busiest])}"
    days, room = (last - first).days + 1, max(screen.columns - len(note) - 14, 8)
    step = math.ceil(days / room)
    sums = [0] * math.ceil(days / step)
    for day, count in used.items():
        sums[min(max((day - first).days // step, 0), len(sums) - 1)] += count
    repeat = min(max(room // len(sums), 1), 3)
    marks = "".join(
        screen.paint(usage.spark(100 * count / max(sums)) * repeat, colours.ACCOUNTS[0])
        if count
        else screen.paint("·" * repeat, colours.TRACK)
        for count in sums
    )
    return (
        screen.dim("Each day  " if step == 1 else f"{step} days each  ") + marks + screen.dim(note)
    )


def limit_lines(screen: Screen, reply: Reply) -> list[str]:
    lines = []
    for met in reply["limits"]:
        few = {1: "once, at", 2: "twice, last at"}
        times = few.get(met["count"], f"{met['count']} times, last at")
        when = clock(epoch(met["last_at"]) or 0, time.time(), screen.zone)
        account = f"{screen.dim(met['provider'])} {screen.account(met['account'], met['colour'])}"
        lines.append(f"{account} met a limit {times} {when}")
    return lines


def notes(reply: Reply) -> list[str]:
    lines = ["API cost is what the API would have charged. It is not what you paid."]
    if reply["unpriced_models"]:
        models = ", ".join(model or "an unnamed model" for model in reply["unpriced_models"])
        lines.append(f"The total cost is incomplete: no price is known for {models}.")
    if any(row.get("payer") == "unknown" for row in reply["rows"]):
        lines.append("Unattributed: several accounts could have paid, and nothing says which.")
    return lines


def draw(screen: Screen, reply: Reply) -> str:
    first, last = period(screen, reply)
    dates = f"from {first.day} {first:%b %Y} to {last.day} {last:%b %Y}"
    if reply["rows"]:
        lines = [screen.paint(f"Tokens {dates}", bold=True), "", table(screen, reply), ""]
        lines += [daily_line(screen, reply), *limit_lines(screen, reply), ""]
        for note in notes(reply):
            lines += map(screen.dim, textwrap.wrap(note, max(screen.columns, 20)))
    else:
        lines = [f"No requests {dates}.", *limit_lines(screen, reply)]
    if reply["unreadable"]:
        path, *others = reply["unreadable"]
        more = f" and {len(others)} more" if others else ""
        warning = f"Not counted: {place(path)}{more} could not be read. Check the permissions."
        lines.append(screen.paint(warning, colours.YELLOW))
    return "\n".join(lines)
