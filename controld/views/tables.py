"""The reports that are tables."""

import time
from collections.abc import Sequence

from prettytable import PrettyTable

from controld import colours
from controld.protocol import Reply
from controld.text import clock, epoch, span
from controld.views.screen import Screen, place
from shim import printable

EVENT_COLOURS = {
    **dict.fromkeys(
        ["limit", "skip", "rollback", "refusal", "no_room", "fault", "mismatch"], colours.RED
    ),
    **dict.fromkeys(["fallback", "offer", "wait"], colours.YELLOW),
    **dict.fromkeys(["switch", "move", "resume"], colours.GREEN),
}
LONGEST_TITLE = 70


def table(screen: Screen, heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Cells are painted or printable already. A column that is empty throughout is left out."""
    grid = PrettyTable(header=False, border=False)
    grid.left_padding_width, grid.right_padding_width = 0, 2
    for title, *cells in zip(heading, *rows, strict=True):
        if any(cells):
            grid.add_column(title, [screen.dim(title), *cells], "l")
    return "\n".join(line.rstrip() for line in grid.get_string().split("\n"))


def account_notes(screen: Screen, account: Reply) -> str:
    notes = []
    if account["fault"]:
        notes.append(
            screen.paint(
                "login changed" if account["login_changed"] else "see ctl doctor", colours.RED
            )
        )
    if account["signed_in"] is False:
        notes.append(screen.paint("needs sign-in", colours.RED))
    if account["same_login_as"]:
        notes.append(
            screen.paint(f"same login as {', '.join(account['same_login_as'])}", colours.YELLOW)
        )
    if not account["adopted"]:
        notes.append(screen.dim("discovered"))
    return ", ".join(notes)


def accounts(screen: Screen, listed: list[Reply]) -> str:
    rows = [
        [
            account["provider"],
            screen.account(account["name"], account["colour"]) + " *" * account["default"],
            *(printable(account[key] or "") for key in ("email", "organization", "plan", "pool")),
            place(account["dir"]),
            account_notes(screen, account),
        ]
        for account in listed
    ]
    return table(
        screen, ["PROVIDER", "NAME", "EMAIL", "ORGANISATION", "PLAN", "POOL", "DIR", ""], rows
    )


def launch_note(screen: Screen, launch: Reply) -> str:
    if launch["switching_to"]:
        return screen.paint(f"switching to {launch['switching_to']}", colours.ORANGE)
    if launch["offer"]:
        return screen.paint(f"offer: {launch['offer']}", colours.ORANGE)
    return (
        ""
        if launch["confirmed"] or launch["activity"]
        else screen.paint("unconfirmed", colours.YELLOW)
    )


def launches(screen: Screen, listed: list[Reply]) -> str:
    rows = [
        [
            launch["id"],
            launch["provider"],
            screen.account(launch["account"], launch["colour"]),
            launch["origin"],
            str(launch["pid"]),
            ", ".join(filter(None, [launch["activity"], launch_note(screen, launch)])),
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
    return (
        reason + screen.dim(f"  ({place(event['cwd'])})")
        if event["kind"] in ("launch", "skip")
        else reason
    )


def events(screen: Screen, listed: list[Reply]) -> str:
    now = time.time()
    rows = [
        [
            screen.dim(clock(epoch(event["at"]) or now, now)),
            printable(event["launch"] or "-"),
            screen.paint(event["kind"], EVENT_COLOURS.get(event["kind"])),
            event["provider"] or "-",
            printable(" → ".join(filter(None, [event["account"], event["to"]])) or "-"),
            event_reason(screen, event),
        ]
        for event in listed
    ]
    heading = ["WHEN", "LAUNCH", "EVENT", "CLI", "ACCOUNT", "WHY"]
    return table(screen, heading, rows) if rows else "Nothing has happened."


def sessions(screen: Screen, listed: list[Reply], total: int, everywhere: bool) -> str:
    if not listed:
        return (
            "No session."
            if everywhere
            else "No session in this directory. For the others, add --all."
        )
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
    return (
        f"{text}\n{total - len(rows)} older: search by TEXT, or raise --limit."
        if total > len(rows)
        else text
    )
