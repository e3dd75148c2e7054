"""Forming a pool, and saying what it will do."""

from collections.abc import Iterator

from msgspec.structs import replace

from controld.accounts import logins, sharing
from controld.accounts.registry import Registry
from controld.model import Account, Pool
from controld.providers import PROVIDERS
from controld.rules import names
from controld.text import fold, quote
from shim import Refusal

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


def differences(registry: Registry, pool: Pool) -> Iterator[str]:
    for provider in pool.members:
        members = registry.members(pool, provider)
        known = {
            account: who
            for account, who in logins.identities(registry, members).items()
            if who.login
        }
        if len({who.organization_id for who in known.values()}) > 1:
            listed = ", ".join(
                f"{account.name}: {who.organization or who.email}" for account, who in known.items()
            )
            label = PROVIDERS[provider].label
            yield f"Its {label} conversations will cross between organisations ({listed})."
        for account, twins in logins.twins(known).items():
            if twins and min(twins) < account.name:  # Once for a pair.
                pair = f"{account.name} and {min(twins)}"
                yield f"{pair} are one login, so neither can stand in for the other."
        for other in members[1:]:
            unlike = ", ".join(sharing.unlike(members[0], other))
            if unlike:
                first = members[0].name
                yield f"{other.full_name} differs from {first} in: {unlike}. See: ctl sync"
