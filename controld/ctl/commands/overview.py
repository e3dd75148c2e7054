"""Bare `ctl`: accounts, limits and running launches."""

import os

from controld.ctl import connection, output
from controld.store import places as store

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace


def run(args: "Namespace") -> None:
    if args.json:
        output.data(connection.ask("usage") | connection.ask("ps"))
        return
    print(connection.drawn("usage"), connection.drawn("ps"), sep="\n")
    if not os.path.isdir(store.shims(connection.places())):
        print("The shims are not installed. Begin with: ctl enable")
