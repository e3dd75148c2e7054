"""Bare `ctl`: one row for each account, with its running launches below it."""

import os

from controld.ctl import connection
from controld.store import places as store

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace


def run(args: "Namespace") -> None:
    connection.report(args, "overview")
    if not args.json and not os.path.isdir(store.shims(connection.places())):
        print("The shims are not installed. Begin with: ctl enable")
