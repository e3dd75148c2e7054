"""Give an account another name.

Its defaults, bindings and pool follow, and its dir stays where it is."""

import argparse

from controld.ctl import config_edits, options, output
from controld.model import STANDARD
from controld.rules import names
from shim import Refusal


def configure(parser: argparse.ArgumentParser) -> None:
    options.with_account(parser)
    parser.add_argument("new", metavar="NEW")


def run(args: argparse.Namespace) -> None:
    with config_edits.editing_config() as (registry, editor):
        accounts = registry.resolve(args.name)
        for account in accounts:
            if account.name == STANDARD:
                raise Refusal(f"the standard account is always called {STANDARD}.")
            others = [other.name for other in registry.of(account.provider) if other != account]
            names.check(args.new, [*others, *registry.config.pools])
            editor.rename(account, args.new)
    with registry.records.change() as memory:
        for account in accounts:
            for binding in memory.tmux.values():
                if binding.names(account):
                    binding.accounts[account.provider] = args.new
            output.line(f"{config_edits.label(account)} is now called {args.new}.")
