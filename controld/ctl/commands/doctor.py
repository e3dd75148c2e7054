"""Check everything, and name the remedy for what is wrong. The status is 1 if there is a fault."""

import argparse
import itertools
from concurrent.futures import ThreadPoolExecutor

import msgspec

from controld import colours
from controld.accounts.registry import Registry
from controld.ctl import connection, options, output
from controld.ctl.checks import Check, accounts, environment
from controld.ctl.output import screen
from shim import Refusal

MARKS = {
    "ok": ("ok", colours.GREEN),
    "warning": ("warning", colours.YELLOW),
    "fault": ("FAULT", colours.RED),
}

configure = options.with_json


def render(check: Check) -> str:
    mark, colour = MARKS[check.status]
    text = screen.paint(f"{mark:8}", colour, True) + screen.paint(f"{check.name}: {check.detail}")
    return f"{text}\n{'':8}{screen.dim(check.remedy)}" if check.remedy else text


def run(args: argparse.Namespace) -> int:
    registry = Registry(connection.places())
    try:
        registry.install.refresh()
        of_accounts = accounts.everything(registry.refresh())
    except Refusal as refusal:
        of_accounts = [
            Check("fault", "config", str(refusal), "Every launch is refused until that is fixed.")
        ]
    with ThreadPoolExecutor() as threads:
        around = threads.map(lambda look: list(look(registry)), environment.LOOKS)
        checks = [*itertools.chain.from_iterable(around), *of_accounts]
    output.report(args, {"checks": msgspec.to_builtins(checks)}, "\n".join(map(render, checks)))
    return int(any(check.status == "fault" for check in checks))
