"""What the evidence says about an account's limits.

There are two kinds of evidence. Readings are the figures that a provider reports. Hits are real
requests that it refused for a limit, and they outrank the figures, which can lag or be wrong.
"""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from controld.model import LimitHit, Reading, Usage, Window

# Seconds between probes: while someone watches the figures, and while the provider is in use.
WATCHED, IN_USE = 60, 300
RECENT = 3600
DAY = 86400
STALE = 2 * IN_USE
# The bounds of a pause that doubles, in seconds.
SHORTEST_PAUSE, LONGEST_PAUSE = 60, RECENT // 2
# Two times that differ by less than this are the same. Providers' clocks are not ours.
CLOCK_SLACK = 60
Verdict = tuple[bool, float | None]  # Whether there is proof of a limit, and when it ends.


def pause(attempts: int) -> float:
    return float(min(SHORTEST_PAUSE * 2 ** min(attempts - 1, 10), LONGEST_PAUSE))


def same_time(one: float | None, other: float | None) -> bool:
    return one is not None and other is not None and abs(one - other) < CLOCK_SLACK


def has_reset(window: Window, now: float) -> bool:
    return window.resets_at is not None and window.resets_at <= now


def at_limit(window: Window) -> bool:
    """Whether it is full until a known time."""
    return (window.used_percent or 0) >= 100 and bool(window.resets_at)


def full(window: Window) -> bool:
    """Whether it keeps the whole account out until a known time."""
    return window.account_wide and at_limit(window)


def covers(scope: str | None, model: str) -> bool:
    """Whether a limit's label, such as "Opus", means a model, such as "claude-opus-5-6"."""
    if not scope:
        return False
    label, name = (set(re.findall(r"[a-z]+|[0-9]+", text.lower())) for text in (scope, model))
    return bool(label) and label <= name


def tightest(usage: Usage, now: float) -> Window | None:
    """The fullest account-wide window. One whose reset has passed is unknown, not empty."""
    known = [
        window
        for window in usage.windows
        if window.account_wide and window.used_percent is not None and not has_reset(window, now)
    ]
    return max(known, key=lambda window: window.used_percent or 0, default=None)


def past_threshold(usage: Usage, threshold: float, now: float) -> Window | None:
    """The window that is nearly full, unless paid usage would take over from it."""
    window = tightest(usage, now)
    # A window with no reset proves nothing, and nothing would ever bring work back to it.
    if usage.extra or not window or not window.resets_at:
        return None
    return window if (window.used_percent or 0) >= threshold else None


def spent_by_figures(usage: Usage, now: float) -> Verdict:
    if usage.extra:
        return False, None
    windows = [window for window in usage.windows if full(window)]
    if usage.allowed:
        # A percentage is rounded, so the provider's own word outranks a figure that is no newer.
        windows = [window for window in windows if window.at > usage.allowed_at]
    until = max((window.resets_at or 0 for window in windows), default=0)
    if until > now:
        return True, until
    # "Not allowed" ends with the window that explains it. With none, it counts while it is recent.
    explained = until > usage.allowed_at
    recent = now - usage.allowed_at < RECENT
    return usage.allowed is False and recent and not explained, None


def model_spent_by_figures(usage: Usage, model: str, now: float) -> Verdict:
    resets = [
        window.resets_at or 0
        for window in usage.windows
        if at_limit(window) and covers(window.model, model) and not has_reset(window, now)
    ]
    return bool(resets), max(resets, default=None)


def trusted_until(hit: LimitHit) -> float:
    """Until when a hit outranks figures that show room."""
    if hit.until and hit.count > 1:  # Such figures have already proved wrong about this limit.
        return hit.until
    return hit.at + pause(hit.count)


def holds(hit: LimitHit, now: float) -> bool:
    """A hit with no reset lapses after a pause, so that the next request checks it again."""
    return not hit.doubted and now < (hit.until or trusted_until(hit))


def with_hits(by_figures: Verdict, hits: Sequence[LimitHit], now: float) -> Verdict:
    ends = [hit.until for hit in hits if holds(hit, now)]
    if by_figures[0]:
        ends.append(by_figures[1])
    return bool(ends), max(filter(None, ends), default=None)


def spent(usage: Usage, now: float) -> Verdict:
    """Whether there is proof that the whole account is out, and until when."""
    hits = [hit for hit in usage.hits if hit.model is None]
    return with_hits(spent_by_figures(usage, now), hits, now)


def was_hit_since(usage: Usage, since: float) -> bool:
    """Whether the account has met its limit since then, even if that has reset by now."""
    refused = any(hit.model is None and (hit.until or hit.at) >= since for hit in usage.hits)
    return refused or any(full(window) and window.at >= since for window in usage.windows)


def awaits_recheck(usage: Usage) -> bool:
    """Whether the last word was a limit with no reset. Time alone does not prove that it lifted."""
    if any(hit.model is None and hit.until is None for hit in usage.hits):
        return True
    return spent_by_figures(usage, usage.allowed_at) == (True, None)


def model_full(usage: Usage, model: str, now: float) -> Verdict:
    """Whether this model's own window is full, and until when. Paid usage may still serve it."""
    hits = [hit for hit in usage.hits if covers(hit.model, model)]
    return with_hits(model_spent_by_figures(usage, model, now), hits, now)


def model_spent(usage: Usage, model: str, now: float) -> Verdict:
    """Whether there is proof that the account will not serve this model, and until when."""
    return model_full(replace(usage, windows=()) if usage.extra else usage, model, now)


def has_full_model(usage: Usage, now: float) -> bool:
    return any(window.model and model_full(usage, window.model, now)[0] for window in usage.windows)


def is_news(window: Window, known: Window | None, now: float) -> bool:
    """Whether a figure of unknown age can only be newer. Within one window, use never falls."""
    if has_reset(window, now):
        return False
    if known is None or not known.resets_at:
        return True
    if same_time(window.resets_at, known.resets_at):
        return (window.used_percent or 0) > (known.used_percent or 0)
    return (window.resets_at or 0) > known.resets_at


def merge_figures(usage: Usage, reading: Reading, now: float) -> Usage:
    """The newest figure wins, window by window."""
    at = reading.at
    windows = {window.name: window for window in usage.windows}
    reported = [
        window
        for window in reading.windows
        if not reading.undated or is_news(window, windows.get(window.name), now)
    ]
    for window in reported:
        if window.name not in windows or at >= windows[window.name].at:
            windows[window.name] = replace(window, at=at)
    complete_at = max(usage.complete_at, at) if reading.complete else usage.complete_at
    kept = tuple(window for window in windows.values() if window.at >= complete_at)
    usage = replace(usage, windows=kept, complete_at=complete_at)
    if reported or reading.complete or reading.allowed is not None:
        usage = replace(usage, read_at=max(usage.read_at or 0, at))
    if (reading.allowed is not None or reading.complete) and at >= usage.allowed_at:
        usage = replace(usage, allowed=reading.allowed, allowed_at=at)
    if reading.extra is not None and at >= usage.extra_at:
        usage = replace(usage, extra=reading.extra, extra_at=at)
    return usage if reading.models is None else replace(usage, models=reading.models)


def speaks_for_account(usage: Usage, model: str) -> bool:
    """A model with a window of its own may be served while the rest of the account is out."""
    return not any(covers(window.model, model) for window in usage.windows)


def without_disproved_figures(usage: Usage, served: Reading) -> Usage:
    """An answer to a later request shows that the figures which said "spent" are out of date."""
    assert served.served
    if not spent_by_figures(usage, served.at)[0] or not speaks_for_account(usage, served.served):
        return usage
    kept = tuple(window for window in usage.windows if not full(window) or window.at >= served.at)
    allowed = usage.allowed if usage.allowed_at >= served.at else None
    return replace(usage, windows=kept, allowed=allowed)


def follow(earlier: LimitHit | None, hit: LimitHit) -> LimitHit:
    """The hit to keep. Its count grows only when a recheck finds the same limit still there."""
    if earlier is None:
        return hit
    same_limit = same_time(earlier.until, hit.until) or earlier.until == hit.until
    if hit.at <= earlier.at or (same_limit and holds(earlier, hit.at)):
        return earlier
    in_a_row = same_limit and (hit.until or hit.at - earlier.at < DAY)
    return replace(hit, count=earlier.count + 1) if in_a_row else hit


def review(hit: LimitHit, usage: Usage, reading: Reading) -> LimitHit | None:
    """What is left of a hit after a later reading. `usage` has the reading's figures."""
    if reading.at <= hit.at:
        return hit
    if reading.served:
        if hit.model:
            return None if covers(hit.model, reading.served) else hit
        return None if speaks_for_account(usage, reading.served) else hit
    if not reading.complete:
        return hit
    if not hit.model:
        shown, until = spent_by_figures(usage, reading.at)
    else:
        shown, until = model_spent_by_figures(usage, hit.model, reading.at)
        shown = shown and not usage.extra
    if shown:
        return replace(hit, until=hit.until or until, confirmed=True, doubted=False)
    if hit.confirmed or (hit.until and reading.at >= hit.until):
        return None
    if hit.until and reading.at >= trusted_until(hit):
        # It is kept, though it no longer holds, so that a second hit on it is recognised.
        return replace(hit, doubted=True)
    return hit


def merge(usage: Usage, reading: Reading, now: float) -> Usage:
    """Adds one piece of evidence."""
    newest = max([usage.read_at or 0, *(hit.at for hit in usage.hits)])
    if newest > now + CLOCK_SLACK:  # The clock was set back, and nothing could ever be newer.
        usage = Usage()
    reading = replace(reading, at=min(reading.at, now))
    usage = merge_figures(usage, reading, now)
    if reading.served:
        usage = without_disproved_figures(usage, reading)
    hits = {hit.model: review(hit, usage, reading) for hit in usage.hits}
    if reading.hit:
        hit = replace(reading.hit, at=reading.at)
        # A transcript can be read late, after a probe that came later than its hit.
        last_probe = Reading(usage.complete_at, complete=True)
        hits[hit.model] = review(follow(hits.get(hit.model), hit), usage, last_probe)
    return replace(usage, hits=tuple(hit for hit in hits.values() if hit))


def combine(usage: Usage, other: Usage, now: float) -> Usage:
    """Adds what launches reported of one login before it was known whose they were."""
    readings = [Reading(window.at, (window,)) for window in other.windows]
    readings += [Reading(hit.at, hit=hit) for hit in other.hits]
    if other.extra_at:
        readings.append(Reading(other.extra_at, extra=other.extra))
    for reading in readings:
        usage = merge(usage, reading, now)
    warned = tuple(dict.fromkeys([*usage.warned, *other.warned]))
    return replace(usage, spent_since=usage.spent_since or other.spent_since, warned=warned)


def stale(usage: Usage, failed_at: float | None, now: float) -> bool:
    if usage.read_at is None:
        return False
    failed = failed_at is not None and failed_at >= usage.read_at
    old = now - usage.read_at > STALE
    return failed or old or any(has_reset(window, now) for window in usage.windows)


def backing_off(tried_at: float | None, failures: int, now: float) -> bool:
    return failures > 0 and tried_at is not None and 0 <= now - tried_at < pause(failures)


def recheck_at(usage: Usage, answered_at: float = 0) -> float | None:
    """When to ask again about a limit that names no reset.

    The pause is as long as the limit has lasted, so it doubles with each check.
    """
    if usage.spent_since is None:
        return None
    checked_at = max(usage.complete_at, answered_at, usage.spent_since)
    is_spent, until = spent(usage, checked_at)
    if not is_spent or until:
        return None
    return checked_at + min(max(checked_at - usage.spent_since, SHORTEST_PAUSE), LONGEST_PAUSE)


def next_check(usage: Usage, now: float) -> float:
    """When a limit with no reset is next put to the test, by a probe or by a request."""
    lapses = [trusted_until(hit) for hit in usage.hits if holds(hit, now) and not hit.until]
    if lapses and not spent_by_figures(usage, now)[0]:
        return max(lapses)
    return max(recheck_at(usage) or 0, now + SHORTEST_PAUSE)


def probe_due(
    usage: Usage, tried_at: float | None, failures: int, watched: bool, used_at: float, now: float
) -> bool:
    if backing_off(tried_at, failures, now):
        return False
    answered_at = 0 if failures else tried_at or 0
    for window in usage.windows:
        if has_reset(window, now) and (window.resets_at or 0) > max(window.at, answered_at):
            return True
    recheck = recheck_at(usage, answered_at)
    if recheck and recheck <= now:
        return True
    if not watched and abs(now - used_at) >= RECENT:
        return False
    age = now - max(usage.read_at or 0, answered_at)
    return not 0 <= age < (WATCHED if watched else IN_USE)


def forecast(window: Window, samples: Sequence[tuple[float, float]], now: float) -> float | None:
    """When the window fills at its recent pace, if that is before its reset.

    `samples` are (time, percent), oldest first.
    """
    if not window.resets_at or window.used_percent is None or window.used_percent >= 100:
        return None
    lookback = (window.minutes or 300) * 60 / 5
    recent = [(at, percent) for at, percent in samples if now - lookback <= at < window.at]
    recent.append((window.at, window.used_percent))
    # A drop is a reset, and the pace counts from the last one.
    drops = [index for index in range(1, len(recent)) if recent[index][1] < recent[index - 1][1]]
    start, used_then = recent[drops[-1] if drops else 0]
    elapsed = window.at - start
    growth = window.used_percent - used_then
    if elapsed < lookback / 12 or growth <= 0:
        return None
    full_at = window.at + (100 - window.used_percent) * elapsed / growth
    return full_at if now < full_at < window.resets_at else None
