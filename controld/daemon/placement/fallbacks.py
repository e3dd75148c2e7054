"""Gathering the facts for the one fallback decision, for launches, sessions and runs alike."""

import time
from collections.abc import Collection

from controld.accounts.registry import Registry
from controld.daemon.usage.book import UsageBook
from controld.model import Account, Pool
from controld.rules import fallback
from controld.rules.fallback import AccountState, Decision


class Fallbacks:
    def __init__(self, registry: Registry, book: UsageBook) -> None:
        self._registry, self._book = registry, book

    def reach(self, account: Account, pool: Pool | None) -> list[Account]:
        """The accounts that work on this one may run on."""
        return self._registry.members(pool, account.provider) if pool else [account]

    def states(self, account: Account, pool: Pool | None) -> list[AccountState]:
        return [self._book.state_of(member) for member in self.reach(account, pool)]

    def decide(
        self,
        account: Account,
        pool: Pool | None,
        model: str | None = None,
        cwd: str | None = None,
        in_terminal: bool = False,
        excluded: Collection[str] = (),
        met_limit: bool = False,
        offering: bool = False,
    ) -> Decision:
        """From what is known now. With no pool there is no threshold and no replacement.

        A model's own limit counts where the pool says so, and always when `offering` a switch.
        """
        current, now = self._book.state_of(account, cwd), time.time()
        threshold = pool.threshold if pool else None
        model_limits = offering or (pool is not None and pool.model_limits)
        # Most accounts have no problem, and then the other members need not be looked at.
        alone = fallback.decide(current, [], threshold, model, now, (), met_limit, model_limits)
        if not alone.problem or not pool:
            return alone
        members = [
            self._book.state_of(member, cwd, check_trust=in_terminal)
            for member in self.reach(account, pool)
        ]
        return fallback.decide(
            current, members, threshold, model, now, excluded, met_limit, model_limits
        )
