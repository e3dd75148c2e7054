"""List the accounts, with who is signed in to each. A star marks the default."""

import argparse

from controld import paint
from controld.ctl import link, show

TYPE_CHECKING = False
if TYPE_CHECKING:
    from shim.client import Message

configure = show.with_json


def notes(row: "Message") -> str:
    found = [show.paint("login changed" if row["login_changed"] else "see ctl doctor", paint.RED)] * bool(row["fault"])
    found += [show.paint("needs sign-in", paint.RED)] * (row["signed_in"] is False)
    found += [show.paint(f"same login as {', '.join(row['same_login_as'])}", paint.YELLOW)] * bool(row["same_login_as"])
    return ", ".join(found + [show.dim("discovered")] * (not row["adopted"]))


def render(reply: "Message") -> str:
    rows = [
        [
            row["provider"],
            show.account(row["name"], row["colour"]) + " *" * row["default"],
            *(show.paint(row[key] or "") for key in ("email", "organization", "plan", "pool")),
            show.place(row["dir"]),
            notes(row),
        ]
        for row in reply["accounts"]
    ]
    return show.table(["PROVIDER", "NAME", "EMAIL", "ORGANISATION", "PLAN", "POOL", "DIR", ""], rows)


def run(args: argparse.Namespace) -> None:
    show.report(args, link.ask("list"), render)
