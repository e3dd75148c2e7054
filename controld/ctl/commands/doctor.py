"""Check everything, and name the remedy for what is wrong. The status is 1 if there is a fault."""

import argparse
import itertools
from concurrent.futures import ThreadPoolExecutor

import msgspec

from controld.accounts.registry import Registry
from controld.ctl import connection, options, output
from controld.ctl.checks import Check, accounts, alerts, environment, render
from shim import Refusal

configure = options.with_json


def run(args: argparse.Namespace) -> int:
    registry = Registry(connection.places())
    try:
        registry.install.refresh()
        of_accounts = [*accounts.everything(registry.refresh()), *alerts.check(registry)]
    except Refusal as refusal:
        of_accounts = [
            Check("fault", "config", str(refusal), "Every launch is refused until that is fixed.")
        ]
    with ThreadPoolExecutor() as threads:
        around = threads.map(lambda look: list(look(registry)), environment.LOOKS)
        checks = [*itertools.chain.from_iterable(around), *of_accounts]
    output.report(args, {"checks": msgspec.to_builtins(checks)}, "\n".join(map(render, checks)))
    return int(any(check.status == "fault" for check in checks))
