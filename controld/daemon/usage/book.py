"""What is known of each login's limits, and the events that its changes give."""

import time
from collections.abc import Iterable

from msgspec.structs import replace

from controld.accounts import logins
from controld.accounts.registry import Registry
from controld.daemon import zones
from controld.daemon.events import EventBus
from controld.model import THRESHOLD, Account, Event, ProbeResult, Reading, Receipt, Usage
from controld.providers import PROVIDERS
from controld.rules import announcements, limits
from controld.rules.announcements import Announcement
from controld.rules.fallback import AccountState
from controld.store.database import StoreError
from controld.store.history import History


class UsageBook:
    """The only writer of readings."""

    def __init__(self, history: History, registry: Registry, events: EventBus) -> None:
        self._history, self._registry, self._events = history, registry, events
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

    def record(
        self, account: Account, readings: Iterable[Reading], receipt: Receipt | None = None
    ) -> None:
        """`receipt` is that of the launch which reported the readings."""
        login, now = self.login_key(account), time.time()
        pool = self._registry.pools.get(account.key)
        threshold = pool.threshold if pool else THRESHOLD
        # A reset that has passed unnoticed comes first, so that a new limit is news again.
        usage, passed = announcements.review(self.usage_of_login(login), threshold, now)
        for reading in readings:
            usage = limits.merge(usage, reading, now)
        usage, news = announcements.review(usage, threshold, now)
        self._keep(login, usage)
        for announcement in passed:
            self._announce(account, announcement, None)
        for announcement in news:
            self._announce(account, announcement, receipt)

    def note_refusal(self, account: Account, receipt: Receipt) -> None:
        """Each launch that meets a limit has an event of it, though only the first is news."""
        spent, until = limits.spent(self.usage(account), time.time())
        if spent:
            self._announce(account, Announcement("limit", until), receipt, repeat=True)

    def record_sign_in(self, account: Account, result: ProbeResult) -> None:
        """Takes in what a probe or a launch has learnt of the account's login."""
        login_was_unknown = self.login_key(account) == account.key
        if result.signed_in is not None or result.identity:
            logins.record_probe(self._registry, account, result)
        logins.remember_first_login(self._registry, account)
        login = self.login_key(account)
        if login_was_unknown and login != account.key:
            # What its launches reported so far was filed under its dir.
            earlier = self.usage_of_login(account.key)
            self._keep(login, limits.combine(self.usage_of_login(login), earlier, time.time()))
            self._keep(account.key, Usage())
        self._announce_lost_sign_in(account)

    def review(self, account: Account) -> None:
        """Notices what happens with no new reading: a reset, or a login that is taken away."""
        usage = self.usage(account)
        if usage.spent_since is not None or usage.warned:
            self.record(account, [])
        if self._registry.config.alerts:  # Otherwise an idle daemon need not look at the files.
            self._announce_lost_sign_in(account)

    def _keep(self, login: str, usage: Usage) -> None:
        if usage != self.usage_of_login(login):
            self._by_login[login] = usage
            self._history.keep_usage(login, usage)
            self.revision += 1

    def _announce(
        self, account: Account, news: Announcement, receipt: Receipt | None, repeat: bool = False
    ) -> None:
        reason = announcements.describe(news, zones.time_format(receipt.zone if receipt else None))
        once = None
        if receipt:
            event = self._events.about(news.kind, receipt, reason)
            if news.kind == "limit":
                once = f"limit:{receipt.id}:{receipt.key}:{int(news.until or 0)}"
        else:
            event = Event(
                time.time(), news.kind, None, account.provider, account.name, reason=reason
            )
        self._events.publish(replace(event, resets_at=news.until, repeat=repeat), once)

    def _announce_lost_sign_in(self, account: Account) -> None:
        reason = logins.newly_lost(self._registry, account)
        if reason:
            now = time.time()
            self._events.publish(
                Event(now, "signed_out", None, account.provider, account.name, reason=reason)
            )
