"""Putting turnout's status line into a CLI's settings, and taking it out again.

The line that the user had becomes the hook's argument, so it goes on running, and the settings
alone can restore it.
"""

import shlex

from controld.accounts.registry import Registry
from controld.ctl import output, scripts
from controld.model import Account
from controld.providers.interface import Provider
from controld.store import files
from controld.store.places import Places
from controld.text import tilde


def parts(places: Places, provider: Provider, account: Account) -> tuple[bool, str | None]:
    """Whether ours is installed, and the user's own command."""
    assert provider.hooks
    command, ours = (
        provider.hooks.status_command(account),
        shlex.quote(scripts.hook_of(places, provider)),
    )
    if command is None or not f"{command} ".startswith(f"{ours} "):
        return False, command
    return True, next(iter(shlex.split(command)[1:]), None)


def installed(places: Places, provider: Provider, account: Account) -> bool:
    return parts(places, provider, account)[0]


def put(provider: Provider, account: Account, command: str | None, verb: str) -> None:
    assert provider.hooks
    path, data = provider.hooks.with_status_command(account, command)
    files.write(path, data)
    output.line(f"{verb} the status line in {tilde(path)}")


def install(registry: Registry, provider: Provider, accounts: list[Account]) -> None:
    hook = scripts.hook_of(registry.places, provider)
    for account in accounts:  # Settings that do not parse stop it before anything is written.
        parts(registry.places, provider, account)
    scripts.write(registry.places, hook, "hook", provider.name)
    for account in accounts:
        there, own = parts(registry.places, provider, account)
        if not there:
            put(provider, account, shlex.join([hook, *filter(None, [own])]), "Installed")


def uninstall(registry: Registry, provider: Provider) -> None:
    for account in registry.of(provider.name):
        there, own = parts(registry.places, provider, account)
        if there:
            put(provider, account, own, "Restored")
