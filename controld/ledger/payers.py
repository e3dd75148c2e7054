"""Which account paid for a request. Pure: docs/reports.md lists the same rules in this order."""

from msgspec import Struct

from controld.providers.counting import NO_LOGIN, Context

# A payer is an account's number in the ledger, or one of these.
UNKNOWN, NO_SUBSCRIPTION = 0, -1


class Passage(Struct, frozen=True, order=True):
    """turnout saw a session leave an account, or arrive on one."""

    at: float
    arrives: bool
    account: int


class Logins(Struct, frozen=True):
    of_account: dict[int, set[str]]  # Every login that the account's dir was seen to hold.
    adopted: set[int]  # The others were only discovered, and may be backups.

    def accounts_of(self, login: str | None) -> list[int]:
        return [account for account, held in self.of_account.items() if login in held]

    def one_of(self, accounts: list[int]) -> int:
        """Dirs that hold the same login are one subscription. Any others cannot be told apart."""
        if len(accounts) == 1:
            return accounts[0]
        logins = [self.of_account.get(account, set()) for account in accounts]
        if not logins or not set.intersection(*logins):
            return UNKNOWN
        return min(accounts, key=lambda account: (account not in self.adopted, account))


def tenant(passages: list[Passage], at: float, context: Context) -> int | None:
    """The account that had the session at that time, if turnout knows. `passages` are in order."""
    saw_a_key = any(passage.account == NO_SUBSCRIPTION for passage in passages)
    if context.credential == "either" and not saw_a_key:  # So turnout missed some of its runs.
        return None
    if context.credential == "login":
        passages = [passage for passage in passages if passage.account != NO_SUBSCRIPTION]
    before = [passage for passage in passages if passage.at <= at]
    after = passages[len(before) :]
    arrived = before[-1].account if before and before[-1].arrives else None
    left = after[0].account if after and not after[0].arrives else None
    if (
        arrived not in (None, NO_SUBSCRIPTION) and left and arrived != left
    ):  # It changed accounts behind turnout's back.
        return None
    return arrived or left


def payer(
    context: Context,
    holders: tuple[int, ...],
    held_by: set[int],
    recorded: int | None,
    logins: Logins,
) -> int:
    """`holders` have this request in their folders, and `held_by` any part of its session.

    `recorded` is the session's tenant at the time.
    """
    if context.credential == "other" or recorded == NO_SUBSCRIPTION:
        return NO_SUBSCRIPTION
    if context.credential == "either" and not recorded:
        return UNKNOWN
    # A tenant whose copy of the session lacks the request did not make it.
    if recorded and (recorded in holders or recorded not in held_by):
        return recorded

    creators = logins.accounts_of(context.creator)
    if context.by_creator:
        possible = [each for each in creators if each in holders]
        if creators and not held_by.intersection(creators):
            possible = creators
        if possible:
            return logins.one_of(possible)

    holder = logins.one_of(list(holders))
    if context.creator is None or holder in creators:
        return holder
    if holder not in logins.of_account and not creators and context.creator != NO_LOGIN:
        return holder  # Nothing says that the holder's login is not the creator.
    # Another login started the session. Unless its own copy is there to compare with, this may
    # be that copy, or the dir may have held that login at the time.
    return holder if held_by.intersection(creators) else UNKNOWN
