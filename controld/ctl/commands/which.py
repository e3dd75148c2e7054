"""Show the account that a launch here would get, and why."""

from controld import colours
from controld.ctl import connection, options, output
from controld.ctl.output import screen
from controld.views.screen import place

TYPE_CHECKING = False  # Importing typing would slow every report.
if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace

    from shim.client import Message


def configure(parser: "ArgumentParser") -> None:
    parser.add_argument("provider", metavar="PROVIDER", nargs="?")
    options.with_json(parser)


def render(row: "Message") -> str:
    if "refused" in row:
        return f"{row['provider']}: " + screen.paint(f"refused: {row['refused']}", colours.RED)
    why = row["why"]
    if row["strict"]:
        why += ", strictly"
    if row["fallback"]:
        why += f"; a fallback, since {row['fallback']}"
    name = screen.account(row["account"], row["colour"]) if row["account"] else "no account"
    binary = place(row["binary"]) if row["binary"] else "not found"
    details = screen.dim(f"dir {place(row['dir'])}, binary {binary}")
    if row["no_room"]:
        details += "\n  " + screen.paint(row["no_room"], colours.RED)
    elif row["room"]:
        details += "\n  " + screen.dim("it has room")
    return f"{row['provider']}: {name} ({row['origin']}: {screen.paint(why)})\n  {details}"


def run(args: "Namespace") -> int:
    reply = connection.ask("which", provider=args.provider)
    rows = reply.get("providers", [reply])
    output.report(args, reply, "\n".join(map(render, rows)))
    return int(all("refused" in row for row in rows))
