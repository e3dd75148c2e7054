"""Checks of the config and of each account's dir."""

import os
from collections.abc import Iterator

from controld.accounts import links, logins, sharing
from controld.accounts.copying import Copier, Reader
from controld.accounts.registry import Registry
from controld.ctl import pools
from controld.ctl.checks import Check, from_message
from controld.model import Account, SignInState
from controld.providers import PROVIDERS, disk
from controld.spelling import fold, quote
from controld.text import tilde


def permissions(name: str, path: str, forbidden: int, mode: str) -> Iterator[Check]:
    if os.path.exists(path) and os.stat(path).st_mode & forbidden:
        yield Check(
            "fault",
            name,
            f"other users can get at {tilde(path)}",
            f"Run: chmod {mode} {quote(path)}",
        )


def config(registry: Registry) -> Iterator[Check]:
    path = tilde(registry.places["config"])
    dangling = [use for use in registry.config.uses() if not registry.behind(*use[:2])]
    for provider, name, rule in dangling:
        detail = f'{rule} names "{name}", which is no {PROVIDERS[provider].label} account'
        yield Check("fault", "config", detail, f"Correct it in {path}")
    for directory in registry.config.bindings:
        if not os.path.isdir(directory):
            detail = f"{tilde(directory)} is bound, and does not exist"
            yield Check("warning", "config", detail, f"Run: ctl unbind {quote(directory)}")
    if not dangling:
        yield Check("ok", "config", path)
    yield from permissions("config", registry.places["config"], 0o002, "o-w")
    yield from permissions("state", registry.places["state"], 0o077, "700")


def login(registry: Registry, account: Account, standing: SignInState) -> Check:
    name = account.full_name
    if standing.fault:
        return from_message("fault", name, standing.fault)
    if standing.signed_in is False:
        # If the config never mentions it, the user may simply not use this provider.
        used = (account.provider, fold(account.name)) in registry.mentioned
        return Check(
            "fault" if used else "warning", name, "needs sign-in", f"Run: {logins.remedy(account)}"
        )
    who = standing.identity
    return Check(
        "ok",
        name,
        f"signed in as {logins.describe(who)}" if who.email else f"in {tilde(account.dir)}",
    )


def broken_links(account: Account) -> Iterator[Check]:
    folders = [
        entry
        for entry in PROVIDERS[account.provider].sharing.entries("setup")
        if entry.endswith("/")
    ]
    for folder in (f"{account.dir}/{entry}" for entry in ("", *folders)):
        for path in (folder + child for child in disk.names_in(folder)):
            if os.path.islink(path) and not os.path.exists(path):
                remedy = "Restore what it led to, or delete it and run: ctl sync"
                yield Check("fault", account.full_name, f"the link {tilde(path)} is broken", remedy)


def link_drift(source: Account, account: Account) -> Iterator[Check]:
    name = account.full_name
    for step in links.plan(source, account, account.share):
        if step.action == "link":
            remedy = f"Run: {sharing.sync_command(account)}"
            yield Check("warning", name, f"{step.what} is not linked", remedy)
        elif step.action != "own":
            state = "has drifted" if step.action == "differs" else "cannot be shared"
            yield Check("fault", name, f"{step.what} {state}", step.detail)


def copy_drift(copier: Copier) -> Iterator[Check]:
    name, steps = copier.target.full_name, sharing.update_copies(copier, dry_run=True)
    behind = [step.what for step in steps if step.action in ("add", "change", "remove")]
    if behind:
        detail = f"is behind {copier.source.name} in: {sharing.listed(behind)}"
        yield Check("warning", name, detail, f"Run: {sharing.sync_command(copier.target)}")
    for step in steps:
        if step.action == "pending":
            yield Check("warning", name, f"a change to {step.what} is pending", step.detail)
        elif step.action in ("unconfirmed", "withheld"):
            yield Check("warning", name, f"not copied: {step.what}", step.detail)


def shared_setup(registry: Registry, account: Account, reader: Reader) -> Iterator[Check]:
    source = registry.named(account.provider, account.source)
    if not account.share or not source:
        return
    yield from link_drift(source, account)
    yield from copy_drift(Copier(registry, source, account, reader))
    if account.key not in registry.pools:  # A pool's members are compared with each other.
        missing = sharing.missing(reader, source, account)
        lacked = sharing.listed(step.what for step in missing if step.action == "missing")
        if lacked:
            remedy = f"To see how to add them, run: {sharing.sync_command(account)}"
            yield Check("warning", account.full_name, f"lacks {source.name}'s {lacked}", remedy)


def pooled(registry: Registry) -> Iterator[Check]:
    for pool in registry.config.pools.values():
        for provider in pool.members:
            members, name = registry.members(pool, provider), f"pool {pool.name}"
            for sentence in [*pools.lacks(members), *pools.trust_warnings(registry, members)]:
                detail, _, command = sentence.rpartition(". Run: ")
                yield Check("warning", name, detail, f"Run: {command}")


def everything(registry: Registry) -> list[Check]:
    checks, reader = list(config(registry)), Reader()
    standings = logins.sign_in_states(registry)
    twins = logins.twins({account: standing.identity for account, standing in standings.items()})
    for account, standing in standings.items():
        name = account.full_name
        checks.append(login(registry, account, standing))
        if twins[account]:
            detail = f"holds the same login as {', '.join(twins[account])}"
            checks.append(
                Check("warning", name, detail, "Sign one in as another user, or remove it.")
            )
        checks += broken_links(account)
        checks += shared_setup(registry, account, reader)
        checks += permissions(name, account.dir, 0o002, "700")
        checks += permissions(
            name, PROVIDERS[account.provider].profile.credential(account), 0o077, "600"
        )
    return [*checks, *pooled(registry)]
