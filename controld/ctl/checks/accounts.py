"""Checks of the config and of each account's dir."""

import os
from collections.abc import Iterator

from controld.accounts import logins, sharing
from controld.accounts.registry import Registry
from controld.ctl.checks import Check
from controld.ctl.signin import spelt
from controld.model import Account
from controld.providers import PROVIDERS, reading
from controld.words import fold, quote, tilde


def permissions(name: str, path: str, forbidden: int, mode: str) -> Iterator[Check]:
    if os.path.exists(path) and os.stat(path).st_mode & forbidden:
        yield Check("fault", name, f"other users can get at {tilde(path)}", f"Run: chmod {mode} {quote(path)}")


def config(registry: Registry) -> Iterator[Check]:
    path = tilde(registry.places["config"])
    dangling = [(p, name, rule) for p, name, rule in registry.config.uses() if fold(name) not in registry.accounts[p]]
    for provider, name, rule in dangling:
        yield Check(
            "fault",
            "config",
            f'{rule} names "{name}", which is no {PROVIDERS[provider].label} account',
            f"Correct it in {path}",
        )
    for directory in registry.config.bindings:
        if not os.path.isdir(directory):
            yield Check(
                "warning",
                "config",
                f"{tilde(directory)} is bound, and does not exist",
                f"Run: ctl unbind {quote(directory)}",
            )
    if not dangling:
        yield Check("ok", "config", path)
    yield from permissions("config", registry.places["config"], 0o002, "o-w")
    yield from permissions("state", registry.places["state"], 0o077, "700")


def login(registry: Registry, account: Account, name: str) -> Iterator[Check]:
    standing = logins.standing(registry, account)
    who = standing.identity
    if standing.fault:
        yield Check("fault", name, *(standing.fault.split(". ", 1)))
    elif standing.signed_in is False:
        # A provider's one account being signed out only says that the user does not use that provider.
        used = (account.provider, fold(account.name)) in registry.mentioned
        yield Check("fault" if used else "warning", name, "needs sign-in", f"Run: ctl login {spelt(account)}")
    else:
        yield Check("ok", name, f"signed in as {logins.describe(who)}" if who.email else f"in {tilde(account.dir)}")
    others = registry.accounts[account.provider].values()
    if who.login and (
        twins := [o.name for o in others if o.key != account.key and logins.identity(registry, o).login == who.login]
    ):
        yield Check(
            "warning", name, f"holds the same login as {', '.join(twins)}", "Sign one in as another user, or remove it."
        )


def links(registry: Registry, account: Account, name: str) -> Iterator[Check]:
    folders = [
        f"{account.dir}/{entry}"
        for entry in PROVIDERS[account.provider].sharing.entries("setup")
        if entry.endswith("/")
    ]
    for folder in f"{account.dir}/", *folders:
        for path in (folder + child for child in reading.names_in(folder)):
            if os.path.islink(path) and not os.path.exists(path):
                yield Check(
                    "fault",
                    name,
                    f"the link {tilde(path)} is broken",
                    "Restore what it led to, or delete it and run: ctl sync",
                )
    if not account.share or not (source := registry.accounts[account.provider].get(fold(account.source))):
        return
    for step in sharing.plan(source, account, account.share):
        if step.action == "link":
            yield Check("warning", name, f"{step.what} is not linked", f"Run: ctl sync {spelt(account)}")
        else:
            yield Check(
                "fault",
                name,
                f"{step.what} " + ("has drifted" if step.action == "differs" else "cannot be shared"),
                step.detail,
            )


def everything(registry: Registry) -> list[Check]:
    checks = list(config(registry))
    for account in registry.all():
        name = f"{account.provider}:{account.name}"
        checks += [
            *login(registry, account, name),
            *links(registry, account, name),
            *permissions(name, account.dir, 0o002, "700"),
        ]
        checks += permissions(name, PROVIDERS[account.provider].profile.credential(account), 0o077, "600")
    return checks
