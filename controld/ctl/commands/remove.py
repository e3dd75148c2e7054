"""Forget an account. No file is deleted, and discovery does not bring it back: `ctl add --dir` does."""

import argparse
import os
from collections.abc import Iterator

from controld.accounts.registry import Registry
from controld.ctl import changes, show
from controld.model import STANDARD, Account
from controld.words import fold, tilde
from shim import Refusal

configure = show.with_account


def users(registry: Registry, account: Account) -> Iterator[str]:
    name = fold(account.name)
    yield from (
        rule for provider, used, rule in registry.config.uses() if (provider, fold(used)) == (account.provider, name)
    )
    for session, binding in registry.memory.value.tmux.items():
        if fold(binding.accounts.get(account.provider, "")) == name and changes.tmux_alive(session):
            yield "the default of a tmux session"
    yield from (f"launch {launch}" for launch in changes.running_on(account))


def run(args: argparse.Namespace) -> None:
    with changes.editing_config() as (registry, editor):
        accounts = registry.resolve(args.name)
        for account in accounts:
            if account.name == STANDARD:
                raise Refusal("the standard account cannot be removed.")
            if used := list(users(registry, account)):
                raise Refusal(f"{changes.label(account)} is used by {', '.join(used[:5])}. Change or end that first.")
            editor.put("accounts", account.provider, account.name, value=None)
            editor.removed(account, True)
            for other in registry.accounts[account.provider].values():
                if other.share and fold(other.source) == fold(
                    account.name
                ):  # Its links stay, and sync leaves them alone.
                    editor.account(Account(other.provider, other.name, other.dir, other.real, other.value))
    for account in accounts:
        show.line(
            f"Removed {changes.label(account)}."
            + f" Its files stay in {tilde(account.dir)}." * os.path.isdir(account.dir)
        )
