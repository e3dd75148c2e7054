"""What is known of each login's limits."""

import time
from collections.abc import Iterable

from controld.accounts import logins
from controld.accounts.registry import Registry
from controld.model import Account, Reading, Usage
from controld.providers import PROVIDERS
from controld.rules import limits
from controld.rules.fallback import AccountState
from controld.store.database import StoreError
from controld.store.history import History


class UsageBook:
    """The only writer of readings."""

    def __init__(self, history: History, registry: Registry) -> None:
        self._history, self._registry = history, registry
        self._by_login: dict[str, Usage] = {}
        self.revision = 0  # It goes up whenever a reading changes something.

    def login_key(self, account: Account) -> str:
        """Limits belong to a login, so two dirs on one login share their figures."""
        login = logins.identity(self._registry, account).login
        return f"{account.provider}:{login}" if login else account.key

    def usage(self, account: Account) -> Usage:
        return self.usage_of_login(self.login_key(account))

    def usage_of_login(self, login: str) -> Usage:
        if login not in self._by_login:
            try:
                self._by_login[login] = self._history.usage(login)
            except StoreError:
                return Usage()  # No data for now. The next question tries the store again.
        return self._by_login[login]

    def is_spent(self, account: Account) -> bool:
        return limits.spent(self.usage(account), time.time())[0]

    def samples(
        self, login: str, window: str, since: float, step: float
    ) -> list[tuple[float, float]]:
        return self._history.samples(login, window, since, step)

    def state_of(
        self, account: Account, cwd: str | None = None, check_trust: bool = False
    ) -> AccountState:
        """`check_trust` reads the account's profile, and matters only for a terminal session."""
        trusted = True
        if check_trust and cwd:
            trusted = PROVIDERS[account.provider].profile.trusts(account, cwd)
        sign_in = logins.sign_in_state(self._registry, account, cwd)
        return AccountState(account, sign_in, self.usage(account), trusted)

    def record(self, account: Account, readings: Iterable[Reading]) -> None:
        login = self.login_key(account)
        before = usage = self.usage_of_login(login)
        for reading in readings:
            usage = limits.merge(usage, reading, time.time())
        if usage != before:
            self._by_login[login] = usage
            self._history.keep_usage(login, usage)
            self.revision += 1
