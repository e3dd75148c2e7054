"""Signing in with the official CLI, in the user's terminal, and checking what came of it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from controld import system
from controld.accounts import commands, logins
from controld.accounts.registry import Registry
from controld.ctl import config_edits, connection, output
from controld.model import Account
from controld.providers import PROVIDERS
from controld.spelling import quote
from shim import Refusal


def ask_cli(registry: Registry, account: Account) -> bool | None:
    """Whether it is signed in, by the CLI's own word."""
    connection.ask("usage", account=account.full_name, refresh=True)
    return logins.sign_in_state(registry.refresh(), account).signed_in


@contextmanager
def in_progress(registry: Registry, account: Account) -> Iterator[None]:
    """Keeps probes and fallbacks off the account, until the block or this process ends."""
    with registry.records.change() as memory:
        memory.of(account).signing_in = os.getpid(), system.birth(os.getpid())
    try:
        yield
    finally:
        with registry.records.change() as memory:
            seen = memory.of(account)
            seen.signing_in, seen.signed_in, seen.identity, seen.checked_at = None, None, None, 0


def announce(registry: Registry, account: Account) -> None:
    who = logins.identity(registry, account)
    plan = f" ({who.plan})" if who.plan else ""
    as_whom = f" as {logins.describe(who)}{plan}" if who.email else ""
    output.line(f"{config_edits.label(account)} is signed in{as_whom}.")
    identities = logins.identities(registry, registry.of(account.provider))
    for twin in logins.twins(identities).get(account, ()):
        output.line(f"{twin} holds the same login, so the two have the same limits.")


def sign_in(registry: Registry, account: Account, device: bool) -> None:
    provider = PROVIDERS[account.provider]
    cli = commands.official_cli(registry, account, os.environ)
    os.makedirs(account.dir, 0o700, exist_ok=True)
    output.line(f"Signing in to {config_edits.label(account)}.")
    sys.stdout.flush()
    with in_progress(registry, account):
        try:
            status = provider.profile.sign_in(cli.argv, cli.env, device)
        except KeyboardInterrupt:
            status = -1
    if status or ask_cli(registry, account) is False:
        raise Refusal(
            f"the sign-in to {account.name} was not finished. "
            f"Finish it with: {logins.remedy(account)}, "
            f"or give it up with: ctl remove {quote(account.full_name)}"
        )
    before = registry.record_of(account).login
    logins.accept(registry, account)
    announce(registry, account)
    if before and before.login and before.login != logins.identity(registry, account).login:
        output.line(f"This login differs from the previous one ({logins.describe(before)}).")
    offer_first_run(account)


def offer_first_run(account: Account) -> None:
    provider = PROVIDERS[account.provider]
    question = f"Open {provider.name} once now, so that its first-run screens never stall a switch?"
    if not provider.profile.onboarded(account) and output.confirm(question, True):
        connection.launch(provider.name, [], account.name)


def need_terminal(device: bool, otherwise: str) -> None:
    if not device and not output.interactive():
        raise Refusal(f"signing in needs a terminal. Run this in one, or add {otherwise}.")
