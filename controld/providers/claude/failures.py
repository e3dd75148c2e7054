"""Why a Claude turn failed, and what that proves about the account's limits."""

import re

from controld.model import LimitHit, Reading
from controld.providers import decoding
from controld.providers.claude import windows
from controld.providers.failed_turn import FailedTurn
from controld.providers.interface import Json

REFUSED_CONVERSATION = re.compile(
    r"signature.*thinking|Nothing was sent|belongs to another account"
)


def failed_turn(entry: Json, at: float) -> FailedTurn | None:
    """The failure that a transcript entry records, if it records one."""
    if entry.get("type") == "system" and entry.get("subtype") == "api_error":
        return retried_limit(decoding.mapping(entry, "error"), at)
    if not entry.get("isApiErrorMessage"):
        return None
    reason = decoding.title(decoding.prose(decoding.dig(entry, "message", "content")))
    if entry.get("apiError") == "usage_limit_reached":
        details = decoding.mapping(entry, "apiErrorParams")
        limit = decoding.mapping(details, "rate_limit_info")
        return at_limit(limit, decoding.text(details, "limit_model"), at, reason)
    # Older releases, such as 2.1.286, give the same facts only under this key.
    quota = decoding.mapping(entry, "quotaLimits")
    typed = quota.get("status") == "rejected" and "rateLimitType" in quota
    if typed and entry.get("error") == "rate_limit" and not entry.get("apiErrorIsTransient"):
        return at_limit(quota, None, at, reason)
    # Finding no credential may only mean that this one process could not open the keychain.
    if entry.get("error") == "authentication_failed" and entry.get("apiError") != "no_credential":
        return FailedTurn("signed_out", reason)
    return FailedTurn("rejected" if REFUSED_CONVERSATION.search(reason) else "other", reason)


def retried_limit(error: Json, at: float) -> FailedTurn | None:
    """With CLAUDE_CODE_RETRY_WATCHDOG, Claude does not end a turn at a limit, but waits it out."""
    limit = decoding.mapping(error, "rateLimits")
    # A passing 429 is retried too. It names neither the end of a usage limit nor paid usage.
    if not error.get("usageLimitResetsAt") and limit.get("rateLimitType") != "overage":
        return None
    reason = decoding.title(decoding.text(error, "formatted") or "")
    return at_limit(limit, None, at, reason, retrying=True)


def at_limit(
    limit: Json, model: str | None, at: float, reason: str, retrying: bool = False
) -> FailedTurn:
    """A limit is the whole account's unless it names a model. That includes spend caps."""
    kind = decoding.text(limit, "rateLimitType") or ""
    window = windows.window(kind, 100, limit.get("resetsAt"), model)
    known = (window,) if window.minutes else ()
    hit = LimitHit(at, window.resets_at, window.model)
    # Paid usage would have taken over, so whatever the account has of it is used up too.
    reading = Reading(at, known, extra=False, hit=hit)
    return FailedTurn("model_limit" if hit.model else "limit", reason, reading, retrying)
