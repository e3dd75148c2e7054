"""List the running launches.

A launch is confirmed once the real CLI is seen to run with its account's dir."""

from controld.ctl import connection, options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace

configure = options.with_json


def run(args: "Namespace") -> None:
    connection.report(args, "ps")
