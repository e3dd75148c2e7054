"""What the evidence says about an account's limits."""

from collections.abc import Sequence

from msgspec.structs import replace

from controld.model import Reading, Usage, Window

WATCHED, IN_USE = 60, 300  # Seconds between probes.
RECENT = 3600
STALE = 2 * IN_USE
CLOCK_SLACK = 60


def merge(usage: Usage, reading: Reading, now: float) -> Usage:
    """The newest evidence wins, window by window."""
    if (
        usage.read_at or 0
    ) > now + CLOCK_SLACK:  # The clock was set back, and nothing could ever be newer.
        usage = Usage()
    at = min(reading.at, now)
    complete_at = max(usage.complete_at, at) if reading.complete else usage.complete_at
    windows = {window.name: window for window in usage.windows}
    for window in reading.windows:
        if window.name not in windows or at >= windows[window.name].at:
            windows[window.name] = replace(window, at=at)
    kept = tuple(window for window in windows.values() if window.at >= complete_at)
    usage = replace(usage, windows=kept, complete_at=complete_at)
    if reading.windows or reading.allowed is not None:
        usage = replace(usage, read_at=max(usage.read_at or 0, at))
    if reading.allowed is not None and at >= usage.allowed_at:
        usage = replace(usage, allowed=reading.allowed, allowed_at=at)
    if reading.extra is not None and at >= usage.extra_at:
        usage = replace(usage, extra=reading.extra, extra_at=at)
    return usage if reading.models is None else replace(usage, models=reading.models)


def has_reset(window: Window, now: float) -> bool:
    return window.resets_at is not None and window.resets_at <= now


def tightest(usage: Usage, now: float) -> Window | None:
    """The fullest account-wide window. One whose reset has passed is unknown, not empty."""
    known = [
        w
        for w in usage.windows
        if w.account_wide and w.used_percent is not None and not has_reset(w, now)
    ]
    return max(known, key=lambda window: window.used_percent or 0, default=None)


def full(window: Window) -> bool:
    """Whether it keeps the whole account out until a known time."""
    return window.account_wide and (window.used_percent or 0) >= 100 and bool(window.resets_at)


def spent(usage: Usage, now: float) -> tuple[bool, float | None]:
    """Whether there is proof that the account is out, and until when."""
    until = max((window.resets_at or 0 for window in usage.windows if full(window)), default=None)
    if until and until > now and (usage.allowed is False or not usage.extra):
        return True, until
    # A refusal that no window explains has no end, so it counts for as long as it is recent.
    return usage.allowed is False and now - usage.allowed_at < RECENT and not (
        until and until > usage.allowed_at
    ), None


def stale(usage: Usage, failed_at: float | None, now: float) -> bool:
    if usage.read_at is None:
        return False
    failed = failed_at is not None and failed_at >= usage.read_at
    return (
        failed
        or now - usage.read_at > STALE
        or any(has_reset(window, now) for window in usage.windows)
    )


def backing_off(tried_at: float | None, failures: int, now: float) -> bool:
    pause = min(WATCHED * 2 ** min(failures - 1, 10), RECENT / 2) if failures else 0
    return tried_at is not None and 0 <= now - tried_at < pause


def probe_due(
    usage: Usage, tried_at: float | None, failures: int, watched: bool, used_at: float, now: float
) -> bool:
    if backing_off(tried_at, failures, now):
        return False
    answered_at = 0 if failures else tried_at or 0
    if any(
        has_reset(w, now) and (w.resets_at or 0) > max(w.at, answered_at) for w in usage.windows
    ):
        return True
    if not watched and abs(now - used_at) >= RECENT:
        return False
    return not 0 <= now - max(usage.read_at or 0, answered_at) < (WATCHED if watched else IN_USE)


def forecast(window: Window, samples: Sequence[tuple[float, float]], now: float) -> float | None:
    """When the window fills at its recent pace, if that is before its reset. Samples: (time, percent), in order."""
    if not window.resets_at or window.used_percent is None or window.used_percent >= 100:
        return None
    lookback = (window.minutes or 300) * 60 / 5
    recent = [(at, percent) for at, percent in samples if now - lookback <= at < window.at]
    recent.append((window.at, window.used_percent))
    drops = [index for index in range(1, len(recent)) if recent[index][1] < recent[index - 1][1]]
    start, used = recent[drops[-1] if drops else 0]
    if window.at - start < lookback / 12 or window.used_percent <= used:
        return None
    full_at = window.at + (100 - window.used_percent) * (window.at - start) / (
        window.used_percent - used
    )
    return full_at if now < full_at < window.resets_at else None
