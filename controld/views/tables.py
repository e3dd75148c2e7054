"""The reports that are tables."""

import time
from collections.abc import Sequence

from prettytable import PrettyTable

from controld import colours
from controld.protocol import Reply
from controld.text import clock, epoch, span
from controld.views.screen import Screen, place
from shim import printable

BAD_EVENTS = ("limit", "skip", "rollback", "refusal", "no_room", "fault", "mismatch", "signed_out")
EVENT_COLOURS = {
    **dict.fromkeys(BAD_EVENTS, colours.RED),
    **dict.fromkeys(["fallback", "offer", "wait", "threshold", "model_limit"], colours.YELLOW),
    **dict.fromkeys(["switch", "move", "resume", "reset"], colours.GREEN),
}
LONGEST_TITLE = 70


def table(
    screen: Screen,
    heading: Sequence[str],
    rows: Sequence[Sequence[str]],
    numbers: Sequence[str] = (),
) -> str:
    """Cells must be painted or printable already. A column with only empty cells is left out.

    The columns whose titles are in `numbers` are aligned to the right.
    """
    grid = PrettyTable(header=False, border=False)
    grid.left_padding_width, grid.right_padding_width = 0, 2
    for title, *cells in zip(heading, *rows, strict=True):
        if any(cells):
            grid.add_column(title, [screen.dim(title), *cells], "r" if title in numbers else "l")
    return "\n".join(line.rstrip() for line in grid.get_string().split("\n"))


def account_notes(screen: Screen, account: Reply) -> str:
    notes = []
    if account["fault"]:
        fault = "login changed" if account["login_changed"] else "see ctl doctor"
        notes.append(screen.paint(fault, colours.RED))
    if account["signed_in"] is False:
        notes.append(screen.paint("needs sign-in", colours.RED))
    if account["same_login_as"]:
        others = ", ".join(account["same_login_as"])
        notes.append(screen.paint(f"same login as {others}", colours.YELLOW))
    if not account["adopted"]:
        notes.append(screen.dim("discovered"))
    return ", ".join(notes)


def accounts(screen: Screen, listed: list[Reply]) -> str:
    rows = [
        [
            account["provider"],
            screen.account(account["name"], account["colour"])
            + (" *" if account["default"] else ""),
            *(printable(account[key] or "") for key in ("email", "organization", "plan", "pool")),
            place(account["dir"]),
            account_notes(screen, account),
        ]
        for account in listed
    ]
    heading = ["PROVIDER", "NAME", "EMAIL", "ORGANISATION", "PLAN", "POOL", "DIR", ""]
    return table(screen, heading, rows)


def launch_state(screen: Screen, launch: Reply) -> str:
    parts = [launch["activity"]] if launch["activity"] else []
    if launch.get("wake_at"):
        now = time.time()
        parts = [f"waiting until {clock(epoch(launch['wake_at']) or now, now, screen.zone)}"]
    if launch["switching_to"]:
        parts.append(screen.paint(f"switching to {launch['switching_to']}", colours.ORANGE))
    elif launch["offer"]:
        parts.append(screen.paint(f"offer: {launch['offer']}", colours.ORANGE))
    elif not launch["confirmed"] and not launch["activity"]:
        parts.append(screen.paint("unconfirmed", colours.YELLOW))
    return ", ".join(parts)


def launches(screen: Screen, listed: list[Reply]) -> str:
    rows = [
        [
            launch["id"],
            launch["provider"],
            screen.account(launch["account"], launch["colour"]),
            launch["origin"],
            str(launch["pid"]),
            launch_state(screen, launch),
            span(launch["age"]),
            printable(launch["tmux_pane"] or ""),
            place(launch["cwd"]),
        ]
        for launch in listed
    ]
    heading = ["ID", "CLI", "ACCOUNT", "ORIGIN", "PID", "STATE", "AGE", "PANE", "DIRECTORY"]
    return table(screen, heading, rows) if rows else "No launch is running."


def event_reason(screen: Screen, event: Reply) -> str:
    reason = printable(event["reason"] or "")
    if event.get("label"):
        reason += screen.dim(f"  [{event['label']}]")
    if event["kind"] in ("launch", "skip"):
        return reason + screen.dim(f"  ({place(event['cwd'])})")
    return reason


def events(screen: Screen, listed: list[Reply]) -> str:
    now = time.time()
    rows = [
        [
            screen.dim(clock(epoch(event["at"]) or now, now, screen.zone)),
            printable(event["launch"] or "-"),
            screen.paint(event["kind"], EVENT_COLOURS.get(event["kind"])),
            event["provider"] or "-",
            printable(" → ".join(filter(None, [event["account"], event["to"]])) or "-"),
            event_reason(screen, event),
        ]
        for event in listed
    ]
    heading = ["WHEN", "LAUNCH", "EVENT", "CLI", "ACCOUNT", "WHY"]
    return table(screen, heading, rows) if rows else "No events yet."


def sessions(screen: Screen, listed: list[Reply], total: int, everywhere: bool) -> str:
    if not listed and everywhere:
        return "No session."
    if not listed:
        return "No session in this directory. To list those of every directory, add --all."
    rows = [
        [
            printable(session.get("short") or session["id"]),
            session["provider"],
            screen.account(session["account"], session["colour"]),
            span(session["age"]),
            place(session["cwd"]) if everywhere else "",
            printable((session["title"] or "")[:LONGEST_TITLE]),
        ]
        for session in listed
    ]
    text = table(screen, ["ID", "CLI", "ACCOUNT", "AGE", "DIRECTORY", "TITLE"], rows)
    if total > len(rows):
        text += f"\n{total - len(rows)} older not shown. Search with TEXT, or raise --limit."
    return text
