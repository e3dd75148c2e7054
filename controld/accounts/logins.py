"""Who is signed in to an account, from its files' existence, its CLI's word and what was seen before."""

import collections
import time

from msgspec.structs import replace

from controld import system
from controld.accounts.registry import Registry
from controld.model import Account, Identity, ProbeResult, SignInState
from controld.providers import PROVIDERS
from controld.store.records import AccountRecord
from controld.text import quote, tilde

UNSEEN_SIGN_IN = (
    600  # A sign-in to a keychain changes no file, so "signed out" is believed only for this long.
)


def credential_stamp(account: Account) -> system.Stamp | None:
    return system.stamp(PROVIDERS[account.provider].profile.credential(account))


def identity(registry: Registry, account: Account) -> Identity:
    probed = registry.record_of(account).identity or Identity()
    written = PROVIDERS[account.provider].profile.identity(account)
    if written is None:
        return probed
    return (
        replace(written, plan=probed.plan)
        if written.login and probed.plan and not written.plan
        else written
    )


def identities(registry: Registry, accounts: list[Account]) -> dict[Account, Identity]:
    return {account: identity(registry, account) for account in accounts}


def needs_check(registry: Registry, account: Account) -> bool:
    """Whether the login may have changed since its CLI last spoke of it."""
    seen = registry.record_of(account)
    if PROVIDERS[account.provider].profile.identity(account) is not None:
        return not seen.checked_at
    return not seen.checked_at or seen.credential != credential_stamp(account)


def signed_in(account: Account, seen: AccountRecord) -> bool | None:
    by_files = PROVIDERS[account.provider].profile.signed_in(account)
    if by_files is False or seen.signed_in is None or by_files == seen.signed_in:
        return by_files
    if seen.credential != credential_stamp(account):
        return by_files
    believed = seen.signed_in or seen.credential or time.time() - seen.checked_at < UNSEEN_SIGN_IN
    return seen.signed_in if believed else by_files


def accept(registry: Registry, account: Account, needed: bool = True) -> None:
    """Takes the login that is there now for the one that belongs there."""
    with registry.records.change(needed) as memory:
        memory.of(account).login = identity(registry, account)


def remedy(account: Account) -> str:
    return f"ctl login {quote(account.full_name)}"


def twins(identities: dict[Account, Identity]) -> dict[Account, list[str]]:
    """For each of these accounts, the names of the others that hold its login."""
    holders = collections.defaultdict(list)
    for account, who in identities.items():
        holders[account.provider, who.login or account.key].append(account)
    return {
        one: [other.name for other in group if other is not one]
        for group in holders.values()
        for one in group
    }


def sign_in_state(registry: Registry, account: Account, cwd: str | None = None) -> SignInState:
    provider, seen, who = (
        PROVIDERS[account.provider],
        registry.record_of(account),
        identity(registry, account),
    )
    signing_in = (
        seen.signing_in is not None and system.birth(seen.signing_in[0]) == seen.signing_in[1]
    )
    fault = provider.profile.hazard(account)
    if account.value is not None and system.stamp(account.dir) is None:
        fault = f"the dir of {account.name}, {tilde(account.dir)}, is missing. Restore it, or run: {remedy(account)}"
    state, changed = signed_in(account, seen), False
    if (
        who.login
        and state is not False
        and not signing_in
        and (not seen.login or seen.login.login != who.login)
    ):
        if not seen.login or not seen.login.login or not registry.has_several(account.provider):
            accept(registry, account, needed=False)
        elif not fault:
            changed = True
            fault = (
                f"{account.name} now holds another login ({describe(who)}, not {describe(seen.login)}). "
                f"Run: {remedy(account)}, or to keep it: {remedy(account)} --accept"
            )
    if state is False and provider.profile.other_sign_in(account, cwd):
        state = None
    return SignInState(who if state is not False else Identity(), state, signing_in, fault, changed)


def sign_in_states(registry: Registry) -> dict[Account, SignInState]:
    return {account: sign_in_state(registry, account) for account in registry.all()}


def describe(who: Identity) -> str:
    return (who.email or "unknown") + (f" in {who.organization}" if who.organization else "")


def record_probe(registry: Registry, account: Account, probed: ProbeResult) -> None:
    """Keeps what a CLI said of its login."""
    before, stamp = registry.record_of(account), credential_stamp(account)
    who = probed.identity or before.identity
    unchanged = (before.identity, before.signed_in, before.credential) == (
        who,
        probed.signed_in,
        stamp,
    )
    if unchanged and before.checked_at and probed.signed_in is not False:
        return
    with registry.records.change(needed=False) as memory:
        seen = memory.of(account)
        seen.identity, seen.signed_in, seen.credential, seen.checked_at = (
            who,
            probed.signed_in,
            stamp,
            time.time(),
        )
