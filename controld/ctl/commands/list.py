"""List the accounts, with who is signed in to each. A star marks the default."""

from controld.ctl import connection, options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace

configure = options.with_json


def run(args: "Namespace") -> None:
    connection.report(args, "list")
