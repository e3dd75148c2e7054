"""Bare `ctl`: accounts, limits and running launches."""

import argparse
import os

from controld.ctl import gauges, link, show
from controld.ctl.commands import ps
from controld.store import places as store

configure = show.with_json


def run(args: argparse.Namespace) -> None:
    reply = link.ask("usage") | link.ask("ps")
    lines = [*gauges.cards(gauges.in_use(reply["accounts"]), show.columns()), ps.render(reply)]
    if not os.path.isdir(store.shims(link.places())):
        lines.append("The shims are not installed. Begin with: ctl enable")
    show.report(args, reply, lambda _: "\n".join(lines))
