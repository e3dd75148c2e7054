"""Bare `ctl`: accounts, limits and running launches."""

import os

from controld.ctl import link, show
from controld.store import places as store

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace


def run(args: "Namespace") -> None:
    if args.json:
        show.data(link.ask("usage") | link.ask("ps"))
        return
    print(link.drawn("usage"), link.drawn("ps"), sep="\n")
    if not os.path.isdir(store.shims(link.places())):
        print("The shims are not installed. Begin with: ctl enable")
