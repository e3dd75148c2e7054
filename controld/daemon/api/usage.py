"""The answer to `ctl usage`."""

import collections
import time

from controld.accounts import logins
from controld.accounts.registry import Registry
from controld.daemon.launches.table import LaunchTable
from controld.daemon.runtime import Runtime
from controld.daemon.usage.book import UsageBook
from controld.daemon.usage.prober import FIRST_READING, Prober
from controld.model import Account, Window
from controld.protocol import Reply, UsageRequest
from controld.rules import limits
from controld.text import rfc3339

SPARKLINE_SAMPLES = 24
REFRESH_PATIENCE = 60


def seconds_of(window: Window) -> float:
    """An allowance that names no length is taken for monthly."""
    return window.minutes * 60 if window.minutes else 30 * 86400


def display_order(window: Window) -> tuple[bool, float, str]:
    return not window.account_wide, window.minutes or float("inf"), window.name


class UsageReports:
    def __init__(
        self,
        runtime: Runtime,
        registry: Registry,
        launches: LaunchTable,
        book: UsageBook,
        prober: Prober,
    ) -> None:
        self._runtime, self._registry, self._launches = runtime, registry, launches
        self._book, self._prober = book, prober

    async def answer(self, request: UsageRequest) -> Reply:
        registry, paced = self._registry, self._runtime.paced
        chosen = registry.resolve(request.account) if request.account else registry.all()
        running = collections.Counter(each.receipt.key for each in await self._launches.running())
        self._prober.note_watching()
        if request.refresh:
            await self._prober.refresh(chosen, REFRESH_PATIENCE if request.wait else 0.01)
        elif request.wait:
            lacking = [account async for account in paced(chosen) if self._lacks_figures(account)]
            await self._prober.refresh(lacking, FIRST_READING)
        rows = [self._row(each, request.samples, running[each.key]) async for each in paced(chosen)]
        return {"accounts": rows}

    def _lacks_figures(self, account: Account) -> bool:
        usage, now = self._book.usage(account), time.time()
        unusable = usage.read_at is None or limits.stale(usage, None, now)
        return unusable and self._prober.is_due(account, now)

    def _row(self, account: Account, with_samples: bool, launches: int) -> Reply:
        login, probes = self._book.login_key(account), self._prober.state_of(account)
        usage, now = self._book.usage_of_login(login), time.time()
        sign_in = logins.sign_in_state(self._registry, account)
        spent, until = limits.spent(usage, now)
        windows = sorted(usage.windows, key=display_order)
        pool = self._registry.pools.get(account.key)
        return {
            "provider": account.provider,
            "name": account.name,
            "spent": spent,
            "spent_until": rfc3339(until),
            "spent_for": until and until - now,
            "read_at": rfc3339(usage.read_at),
            "age": usage.read_at and now - usage.read_at,
            "stale": limits.stale(usage, probes.last_at if probes.error else None, now),
            "windows": [self._window_row(login, window, now, with_samples) for window in windows],
            "error": probes.error,
            "signed_in": sign_in.signed_in,
            "fault": sign_in.fault,
            "adopted": self._registry.adopted(account),
            "email": sign_in.identity.email,
            "plan": sign_in.identity.plan,
            "pool": pool and pool.name,
            "default": self._registry.is_default(account),
            "launches": launches,
            "colour": account.colour,
        }

    def _window_row(self, login: str, window: Window, now: float, with_samples: bool) -> Reply:
        length, has_reset, full_at = seconds_of(window), limits.has_reset(window, now), None
        if window.used_percent is not None and not has_reset:
            recent = self._book.samples(login, window.name, now - length / 5, length / 100)
            full_at = limits.forecast(window, recent, now)
        row: Reply = {
            "name": window.name,
            "minutes": window.minutes,
            "model": window.model,
            "used_percent": None if has_reset else window.used_percent,
            "resets_at": rfc3339(window.resets_at),
            "resets_in": window.resets_at and window.resets_at - now,
            "full_at": rfc3339(full_at),
            "full_in": full_at and full_at - now,
            "account_wide": window.account_wide,
            "detail": window.detail,
        }
        if with_samples:
            row["samples"] = self._sparkline(login, window, now)
        return row

    def _sparkline(self, login: str, window: Window, now: float) -> list[float | None]:
        start, step = now - seconds_of(window), seconds_of(window) / SPARKLINE_SAMPLES
        samples: list[float | None] = [None] * SPARKLINE_SAMPLES
        for at, percent in self._book.samples(login, window.name, start, step):
            samples[min(int((at - start) / step), SPARKLINE_SAMPLES - 1)] = percent
        return samples
