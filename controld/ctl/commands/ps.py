"""List the running launches. One is confirmed once the real CLI is seen to run with its account's dir."""

import argparse

from controld import paint
from controld.ctl import link, show
from controld.words import span

TYPE_CHECKING = False
if TYPE_CHECKING:
    from shim.client import Message

configure = show.with_json


def note(row: "Message") -> str:
    if row["switching_to"]:
        return show.paint(f"switching to {row['switching_to']}", paint.ORANGE)
    if row["offer"]:
        return show.paint(f"offer: {row['offer']}", paint.ORANGE)
    return "" if row["confirmed"] or row["activity"] else show.paint("unconfirmed", paint.YELLOW)


def render(reply: "Message") -> str:
    rows = [
        [
            row["id"],
            row["provider"],
            show.account(row["account"], row["colour"]),
            row["origin"],
            str(row["pid"]),
            ", ".join(filter(None, [row["activity"], note(row)])),
            span(row["age"]),
            show.paint(row["tmux_pane"] or ""),
            show.place(row["cwd"]),
        ]
        for row in reply["launches"]
    ]
    heading = ["ID", "CLI", "ACCOUNT", "ORIGIN", "PID", "STATE", "AGE", "PANE", "DIRECTORY"]
    return show.table(heading, rows) if rows else "No launch is running."


def run(args: argparse.Namespace) -> None:
    show.report(args, link.ask("ps"), render)
