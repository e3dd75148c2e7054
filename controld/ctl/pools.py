"""Forming a pool, and saying what it will do."""

import os
from collections.abc import Iterator

from msgspec.structs import replace

from controld.accounts import links, logins, sharing, trust
from controld.accounts.copying import Reader
from controld.accounts.registry import Registry
from controld.model import Account, Pool
from controld.providers import PROVIDERS, repositories
from controld.rules import names
from controld.spelling import fold, quote
from controld.text import tilde
from shim import Refusal

MOST_TRUST_WARNINGS = 5

MODES = {
    "manual": "nothing moves by itself, and a running session can be switched in place",
    "offer": (
        "a launch falls back from an account that is spent or past {0:g}%, a running session is "
        "offered a switch, and a headless run that meets a limit fails"
    ),
    "auto": (
        "a launch falls back from an account that is spent or past {0:g}%, and at a limit a "
        "running session switches and continues, and a headless run resumes on the next account"
    ),
}


def promise(pool: Pool) -> str:
    return f"In pool {pool.name} ({pool.mode}), {MODES[pool.mode].format(pool.threshold)}."


def with_members(registry: Registry, name: str, accounts: list[Account], keep: bool) -> Pool:
    """The pool with these members. With `keep` they are added to those that it has."""
    pool = registry.config.pools.get(fold(name))
    if not pool:
        names.check(name, [account.name for account in [*registry.all(), *accounts]])
        pool = Pool(name, {})
    members = {provider: list(listed) if keep else [] for provider, listed in pool.members.items()}
    for account in accounts:
        other = registry.pools.get(account.key)
        if other and other.name != pool.name:
            remedy = f"Take it out first, with: ctl pool {quote(other.name)} NAME..."
            raise Refusal(f"{account.name} is in pool {other.name}. {remedy}")
        listed = members.setdefault(account.provider, [])
        if fold(account.name) not in map(fold, listed):
            listed.append(account.name)
    return replace(pool, members={provider: tuple(listed) for provider, listed in members.items()})


def login_notes(registry: Registry, members: list[Account]) -> Iterator[str]:
    identities = logins.identities(registry, members)
    known = {account: who for account, who in identities.items() if who.login}
    if len({who.organization_id for who in known.values()}) > 1:
        listed = ", ".join(
            f"{account.name}: {who.organization or who.email}" for account, who in known.items()
        )
        label = PROVIDERS[members[0].provider].label
        yield f"Its {label} conversations will cross between organisations ({listed})."
    for account, twins in logins.twins(known).items():
        if twins and min(twins) < account.name:  # A pair is named once.
            pair = f"{account.name} and {min(twins)}"
            yield f"{pair} are one login, so neither can stand in for the other."


def lacks(members: list[Account]) -> Iterator[str]:
    """The servers and plugins that each member lacks beside the first, and the other way round."""
    reader = Reader()
    for other in members[1:]:
        for source, target in (members[0], other), (other, members[0]):
            sentence = sharing.lacks(source, target, None, reader)
            if sentence:
                yield f"{target.provider}:{sentence}"


def working_folder(members: list[Account]) -> str | None:
    """The current directory, if it looks like one in which these accounts are used."""
    try:
        cwd = os.getcwd()
    except OSError:
        return None
    is_used = any(PROVIDERS[each.provider].profile.trusts(each, cwd) for each in members)
    return cwd if is_used or repositories.checkout_root(cwd, needs_head=True) else None


def trust_warnings(registry: Registry, members: list[Account]) -> Iterator[str]:
    """For this directory, and for those that are bound to a member and let work move."""
    if len(members) < 2:
        return
    directories = [
        directory
        for directory, binding in registry.config.bindings.items()
        if not binding.strict and any(map(binding.names, members)) and os.path.isdir(directory)
    ]
    cwd = working_folder(members)
    warned = 0
    for directory in dict.fromkeys([cwd, *directories] if cwd else directories):
        stalling = trust.stalling(registry, members, directory)
        if stalling and warned == MOST_TRUST_WARNINGS:
            yield "More bound folders are not trusted by every member. Run `ctl trust` in each."
            return
        if stalling:
            warned += 1
            yield trust.warning(stalling, tilde(directory), None if directory == cwd else directory)


def differences(registry: Registry, pool: Pool) -> Iterator[str]:
    """What the user should know before work moves within this pool."""
    for provider in pool.members:
        members = registry.members(pool, provider)
        yield from login_notes(registry, members)
        for other in members[1:]:
            differing = ", ".join(links.differing(members[0], other))
            if differing:
                first = members[0].name
                yield f"{other.full_name} differs from {first} in: {differing}. See: ctl sync"
        yield from lacks(members)
        yield from trust_warnings(registry, members)
