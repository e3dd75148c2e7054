"""Who is signed in to an account.

The evidence is which files exist, what the CLI said when it was last asked, and who was there
before.
"""

import collections
import time

from msgspec.structs import replace

from controld import system
from controld.accounts.registry import Registry
from controld.model import Account, Identity, ProbeResult, SignInState
from controld.providers import PROVIDERS
from controld.spelling import quote
from controld.store.records import AccountRecord
from controld.text import tilde

# A sign-in to a keychain changes no file, so "signed out" is believed only for this many seconds.
SIGNED_OUT_LIFETIME = 600


def credential_stamp(account: Account) -> system.Stamp | None:
    return system.stamp(PROVIDERS[account.provider].profile.credential(account))


def identity(registry: Registry, account: Account) -> Identity:
    probed = registry.record_of(account).identity or Identity()
    written = PROVIDERS[account.provider].profile.identity(account)
    if written is None:
        return probed
    if written.login and not written.plan:
        return replace(written, plan=probed.plan)
    return written


def identities(registry: Registry, accounts: list[Account]) -> dict[Account, Identity]:
    return {account: identity(registry, account) for account in accounts}


def needs_check(registry: Registry, account: Account) -> bool:
    """Whether the login may have changed since its CLI was last asked."""
    seen = registry.record_of(account)
    if PROVIDERS[account.provider].profile.identity(account) is not None:
        return not seen.checked_at
    return not seen.checked_at or seen.credential != credential_stamp(account)


def signed_in(account: Account, seen: AccountRecord) -> bool | None:
    """The CLI's last answer outranks the files, unless they have changed since."""
    by_files = PROVIDERS[account.provider].profile.signed_in(account)
    if by_files is False or seen.signed_in is None:
        return by_files
    if seen.credential != credential_stamp(account):
        return by_files
    in_keychain = seen.credential is None
    expired = time.time() - seen.checked_at >= SIGNED_OUT_LIFETIME
    if not seen.signed_in and in_keychain and expired:
        return by_files
    return seen.signed_in


def accept(registry: Registry, account: Account, needed: bool = True) -> None:
    """Records the login that the account holds now as the one that it should hold."""
    with registry.records.change(needed) as memory:
        memory.of(account).login = identity(registry, account)


def remember_first_login(registry: Registry, account: Account) -> None:
    """The first login seen in a dir belongs there. So does any, in a provider's only dir."""
    record, login = registry.record_of(account), identity(registry, account).login
    expected = record.login.login if record.login else None
    if not login or login == expected or (expected and registry.has_several(account.provider)):
        return
    if signed_in(account, record) is not False and not is_signing_in(record):
        accept(registry, account, needed=False)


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


def is_signing_in(seen: AccountRecord) -> bool:
    """Whether a `ctl login` for the account is still running."""
    if seen.signing_in is None:
        return False
    pid, birth = seen.signing_in
    return system.birth(pid) == birth


def dir_fault(account: Account) -> str | None:
    """Why nothing may run in the account's dir."""
    if account.value is not None and system.stamp(account.dir) is None:
        return (
            f"the dir of {account.name}, {tilde(account.dir)}, is missing. "
            f"Restore it, or run: {remedy(account)}"
        )
    return PROVIDERS[account.provider].profile.hazard(account)


def has_other_sign_in(account: Account, seen: AccountRecord, cwd: str | None) -> bool:
    """Whether the CLI would run without a subscription's login."""
    profile = PROVIDERS[account.provider].profile
    # Where a subscription's login has ended, the machine's own would quietly bill someone else.
    had_subscription = seen.identity is not None and seen.identity.plan is not None
    return profile.other_sign_in(account, cwd) or (
        not had_subscription and profile.machine_sign_in()
    )


def sign_in_state(registry: Registry, account: Account, cwd: str | None = None) -> SignInState:
    seen = registry.record_of(account)
    who = identity(registry, account)
    state = signed_in(account, seen)
    signing_in = is_signing_in(seen)
    fault = dir_fault(account)
    changed = False
    expected = seen.login or Identity()
    holds_another = bool(who.login and expected.login) and who.login != expected.login
    # With one account there is none to confuse it with, so any login is fine.
    if holds_another and registry.has_several(account.provider):
        changed = state is not False and not signing_in and not fault
    if changed:
        fault = (
            f"{account.name} now holds another login "
            f"({describe(who)}, not {describe(expected)}). "
            f"Run: {remedy(account)}, or to keep it: {remedy(account)} --accept"
        )
    if state is False and has_other_sign_in(account, seen, cwd):
        state = None
    return SignInState(who if state is not False else Identity(), state, signing_in, fault, changed)


def sign_in_states(registry: Registry) -> dict[Account, SignInState]:
    return {account: sign_in_state(registry, account) for account in registry.all()}


def describe(who: Identity) -> str:
    return (who.email or "unknown") + (f" in {who.organization}" if who.organization else "")


def newly_lost(registry: Registry, account: Account) -> str | None:
    """What has become of the account's login, the first time that it is found to be gone."""
    seen = registry.record_of(account)
    if not seen.login:  # It never had one to lose.
        return None
    state = sign_in_state(registry, account)
    lost = state.changed or state.signed_in is False
    # In a keychain, "signed out" expires without anyone having signed in.
    restored = state.signed_in and seen.signed_in is not False and not lost
    if state.signing_in or not (restored if seen.lost else lost):
        return None
    with registry.records.change(needed=False) as memory:
        memory.of(account).lost = lost
    if not lost:
        return None
    return state.fault if state.changed else f"needs sign-in. Run: {remedy(account)}"


def may_be_locked_out(account: Account, probed: ProbeResult) -> bool:
    """Whether a probe's "signed out" may only mean that the daemon cannot open the keychain."""
    if probed.signed_in is not False or credential_stamp(account) is not None:
        return False
    written = PROVIDERS[account.provider].profile.identity(account)
    return written is None or written.login is not None


def record_probe(registry: Registry, account: Account, probed: ProbeResult) -> None:
    """Keeps what a CLI said of its login."""
    before = registry.record_of(account)
    stamp = credential_stamp(account)
    who = probed.identity or before.identity
    unchanged = (
        before.identity == who
        and before.signed_in == probed.signed_in
        and before.credential == stamp
    )
    # "Signed out" is written even when it is no news, because its date decides when it expires.
    if unchanged and before.checked_at and probed.signed_in is not False:
        return
    with registry.records.change(needed=False) as memory:
        seen = memory.of(account)
        seen.identity = who
        seen.signed_in = probed.signed_in
        seen.credential = stamp
        seen.checked_at = time.time()
