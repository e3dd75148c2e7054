"""Show the account that a launch here would get, and why."""

import argparse

from controld import paint
from controld.ctl import link, show

TYPE_CHECKING = False
if TYPE_CHECKING:
    from shim.client import Message


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("provider", metavar="PROVIDER", nargs="?")
    show.with_json(parser)


def told(row: "Message") -> str:
    if "refused" in row:
        return f"{row['provider']}: " + show.paint(f"refused: {row['refused']}", paint.RED)
    why = (
        row["why"]
        + ", strictly" * row["strict"]
        + (f"; a fallback, since {row['fallback']}" if row["fallback"] else "")
    )
    name = show.account(row["account"], row["colour"]) if row["account"] else "no account"
    details = f"dir {show.place(row['dir'])}, binary {show.place(row['binary']) if row['binary'] else 'not found'}"
    return f"{row['provider']}: {name} ({row['origin']}: {show.paint(why)})\n  {show.dim(details)}"


def run(args: argparse.Namespace) -> int:
    reply = link.ask("which", provider=args.provider)
    rows = reply.get("providers", [reply])
    show.report(args, reply, lambda _: "\n".join(map(told, rows)))
    return int(all("refused" in row for row in rows))
