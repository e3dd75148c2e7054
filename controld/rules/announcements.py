"""Which changes in an account's limits are events. Each is announced once, whoever saw it."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from controld.model import Usage, Window
from controld.rules import limits, wording
from controld.rules.wording import TimeFormat

# A window is announced again only after it has fallen this many points below the threshold,
# because the sources round their figures differently.
REARM_BELOW = 5


class Announcement(Struct, frozen=True):
    kind: Literal["threshold", "limit", "model_limit", "reset"]
    until: float | None = None
    window: Window | None = None


def describe(announcement: Announcement, format_time: TimeFormat) -> str:
    window, until = announcement.window, announcement.until
    if announcement.kind == "reset":
        return "has room again"
    if window and announcement.kind == "threshold":
        reset = f", and resets at {format_time(until)}" if until else ""
        return f"{window.name} is at {window.used_percent or 0:.0f}%{reset}"
    return wording.spent(until, format_time, window.model if window else None)


def newly_high(window: Window, usage: Usage, threshold: float, now: float) -> Announcement | None:
    if window.model:
        if limits.at_limit(window) and limits.model_spent(usage, window.model, now)[0]:
            return Announcement("model_limit", window.resets_at, window)
    elif window.account_wide and (window.used_percent or 0) >= threshold:
        return Announcement("threshold", window.resets_at, window)
    return None


def review_windows(
    usage: Usage, threshold: float, now: float
) -> tuple[tuple[str, ...], list[Announcement]]:
    """The names of the windows that are high, and the announcements for those that newly are."""
    high, found = [], []
    for window in usage.windows:
        if limits.has_reset(window, now):
            continue
        if window.name in usage.warned:
            if (window.used_percent or 0) > threshold - REARM_BELOW:
                high.append(window.name)
            continue
        announcement = newly_high(window, usage, threshold, now)
        if announcement:
            high.append(window.name)
            found.append(announcement)
    return tuple(high), found


def review(usage: Usage, threshold: float, now: float) -> tuple[Usage, list[Announcement]]:
    """What is new, and the usage with a note that it has been announced."""
    warned, found = review_windows(usage, threshold, now)
    spent, until = limits.spent(usage, now)
    if spent:
        # The limit speaks for the full windows. The others are announced when there is room again.
        later = {each.window.name for each in found if each.window and not limits.full(each.window)}
        warned = tuple(name for name in warned if name not in later)
    usage = replace(usage, warned=warned)
    if spent:
        if usage.spent_since is not None:
            return usage, []
        return replace(usage, spent_since=now), [Announcement("limit", until)]
    if usage.spent_since is not None and not limits.awaits_recheck(usage):
        return replace(usage, spent_since=None), [Announcement("reset"), *found]
    return usage, found
