"""Forget an account. No file is deleted.

Discovery does not bring it back, but `ctl add --dir` does."""

import argparse
import os
from collections.abc import Iterator

from msgspec.structs import replace

from controld.accounts.registry import Registry
from controld.ctl import config_edits, options, output
from controld.model import STANDARD, Account
from controld.spelling import fold
from controld.text import tilde
from shim import Refusal

configure = options.with_account


def dependents(registry: Registry, account: Account) -> Iterator[str]:
    """The rules and launches that would break without this account."""
    for provider, name, rule in registry.config.uses():
        if registry.named(provider, name) == account:
            yield rule
    for session, binding in registry.records.value.tmux.items():
        if binding.names(account) and config_edits.tmux_alive(session):
            yield "the default of a tmux session"
    yield from (f"launch {launch}" for launch in config_edits.running_on(account))


def run(args: argparse.Namespace) -> None:
    with config_edits.editing_config() as (registry, editor):
        accounts, orphaned = registry.resolve(args.name), []
        for account in accounts:
            if account.name == STANDARD:
                raise Refusal("the standard account cannot be removed.")
            used = list(dependents(registry, account))
            if used:
                raise Refusal(
                    f"{config_edits.label(account)} is used by {', '.join(used[:5])}. "
                    "Change or end that first."
                )
            editor.put("accounts", account.provider, account.name, value=None)
            editor.removed(account, True)
            for other in registry.of(account.provider):
                if other.share and fold(other.source) == fold(account.name):
                    # Its links stay, and `ctl sync` leaves them alone from now on.
                    editor.account(replace(other, share=()))
                    orphaned.append(other)
    for account in accounts:
        kept = f" Its files stay in {tilde(account.dir)}." if os.path.isdir(account.dir) else ""
        output.line(f"Removed {config_edits.label(account)}.{kept}")
    for other in orphaned:
        output.line(
            f"{config_edits.label(other)} shared with it, and now shares nothing. "
            "Its links and copies stay."
        )
