"""Which accounts would stop at their CLI's trust dialog in a directory. turnout answers none."""

from collections.abc import Iterable

from controld.accounts.registry import Registry
from controld.model import Account
from controld.providers import PROVIDERS
from controld.spelling import quote

MOST_REMEMBERED = 10_000


def can_be_trusted(registry: Registry, provider: str, directory: str) -> bool:
    """One CLI asks about the home folder at every start, whatever the answer was."""
    return PROVIDERS[provider].sharing.trust_dialog().remembers_home or directory != registry.home


def stalling(registry: Registry, accounts: Iterable[Account], directory: str) -> list[Account]:
    """One that is signed out takes no work, so it cannot stall any."""
    found = []
    for account in accounts:
        profile = PROVIDERS[account.provider].profile
        may_work = profile.signed_in(account) is not False
        if may_work and not profile.trusts(account, directory):
            found.append(account)
    return [each for each in found if can_be_trusted(registry, each.provider, directory)]


def warning(accounts: list[Account], where: str, directory: str | None = None) -> str:
    names = " and ".join(account.name for account in accounts)
    verb = "has" if len(accounts) == 1 else "have"
    command = f"ctl trust {quote(directory)}" if directory else "ctl trust"
    return (
        f"{names} {verb} not trusted {where}, so a switch would stop at "
        f"{PROVIDERS[accounts[0].provider].label}'s dialog. Run: {command}"
    )


class Reminder:
    """Tells a pooled launch, once for each directory, which members would stall there.

    A member is looked at once for a directory, so later launches there read no file.
    """

    def __init__(self) -> None:
        self.checked: set[tuple[str, str]] = set()

    def lines(self, registry: Registry, account: Account, cwd: str | None) -> list[str]:
        pool = registry.pools.get(account.key)
        if not pool or not cwd:
            return []
        if len(self.checked) > MOST_REMEMBERED:
            self.checked.clear()
        unchecked = [
            member
            for member in registry.members(pool, account.provider)
            if member.key != account.key and (member.key, cwd) not in self.checked
        ]
        self.checked.update((member.key, cwd) for member in unchecked)
        found = stalling(registry, unchecked, cwd)
        return [warning(found, "this folder")] if found else []
