"""The answer to `ctl usage`."""

import collections
import time

import trio

from controld import protocol
from controld.accounts import logins
from controld.daemon import monitor, tracker
from controld.daemon.core import Core
from controld.model import Account, Window
from controld.protocol import Reply
from controld.rules import limits
from controld.text import rfc3339

SPARK = 24  # Samples of a window, for a sparkline.


def length_of(window: Window) -> float:
    """In seconds. An allowance that names none is taken for monthly."""
    return window.minutes * 60 if window.minutes else 30 * 86400


def sparkline(core: Core, login: str, window: Window, now: float) -> list[float | None]:
    length = length_of(window)
    samples: list[float | None] = [None] * SPARK
    for at, percent in core.history.samples(login, window.name, now - length, length / SPARK):
        samples[min(int((at - now + length) * SPARK / length), SPARK - 1)] = percent
    return samples


def window_row(core: Core, login: str, window: Window, now: float, with_samples: bool) -> Reply:
    length, passed, full_at = length_of(window), limits.has_reset(window, now), None
    if window.used_percent is not None and not passed:
        full_at = limits.forecast(
            window, core.history.samples(login, window.name, now - length / 5, length / 100), now
        )
    row: Reply = {
        "name": window.name,
        "minutes": window.minutes,
        "model": window.model,
        "used_percent": None if passed else window.used_percent,
        "resets_at": rfc3339(window.resets_at),
        "resets_in": window.resets_at and window.resets_at - now,
        "full_at": rfc3339(full_at),
        "full_in": full_at and full_at - now,
        "account_wide": window.account_wide,
        "detail": window.detail,
    }
    if with_samples:
        row["samples"] = sparkline(core, login, window, now)
    return row


def usage_row(core: Core, account: Account, now: float, with_samples: bool, running: int) -> Reply:
    login, trial, pool = (
        core.login(account),
        monitor.trial(core, account),
        core.registry.pools.get(account.key),
    )
    usage, standing = core.usage_of(login), logins.sign_in_state(core.registry, account)
    spent, until = limits.spent(usage, now)
    windows = sorted(
        usage.windows,
        key=lambda window: (not window.account_wide, window.minutes or 1e9, window.name),
    )
    return {
        "provider": account.provider,
        "name": account.name,
        "spent": spent,
        "spent_until": rfc3339(until),
        "spent_for": until and until - now,
        "read_at": rfc3339(usage.read_at),
        "age": usage.read_at and now - usage.read_at,
        "stale": limits.stale(usage, trial.at if trial.error else None, now),
        "windows": [window_row(core, login, window, now, with_samples) for window in windows],
        "error": trial.error,
        "signed_in": standing.signed_in,
        "fault": standing.fault,
        "adopted": core.registry.adopted(account),
        "email": standing.identity.email,
        "plan": standing.identity.plan,
        "pool": pool and pool.name,
        "default": core.registry.is_default(account),
        "launches": running,
        "colour": account.colour,
    }


def lacking(core: Core, account: Account, now: float) -> bool:
    usage = core.usage(account)
    return (usage.read_at is None or limits.stale(usage, None, now)) and monitor.due(
        core, account, now
    )


async def answer(core: Core, request: protocol.UsageRequest) -> Reply:
    chosen = core.registry.resolve(request.account) if request.account else core.registry.all()
    running = collections.Counter(launch.receipt.key for launch in tracker.survey(core))
    core.watched_at = now = time.time()
    if request.refresh:
        await monitor.refresh(core, chosen, 60 if request.wait else 0.01)
    elif request.wait:
        await monitor.refresh(
            core, [each for each in chosen if lacking(core, each, now)], monitor.FIRST_LOOK
        )
    rows = []
    for account in chosen:
        rows.append(usage_row(core, account, time.time(), request.samples, running[account.key]))
        if request.samples and core.nursery:  # They take a while, and a shim may be waiting.
            await trio.lowlevel.checkpoint()
    return {"accounts": rows}
