"""Show what happened and why, oldest first: launches, limits, switches, waits and outcomes."""

from controld.ctl import connection, options

TYPE_CHECKING = False  # Importing typing would slow every report.
if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace

SHOWN = 100


def configure(parser: "ArgumentParser") -> None:
    from controld.ctl import event_filters

    about = f"such as 90m, 12h or 7d (default: the last {SHOWN}, and all with --json)"
    event_filters.configure(parser, about)
    options.with_json(parser)


def run(args: "Namespace") -> None:
    connection.report(
        args,
        "history",
        since=args.since,
        limit=SHOWN if args.since is None and not args.json else None,
        account=args.account,
        directory=args.dir,
        kinds=args.kind,
        label=args.label,
        subcommands=bool(args.all),
    )
