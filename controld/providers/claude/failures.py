"""Why a Claude turn failed, and what that proves about the account's limits."""

import re

from controld.model import Failure, Reading
from controld.providers import decoding
from controld.providers.claude import windows
from controld.providers.failed_turn import FailedTurn
from controld.providers.interface import Json

REFUSED_CONVERSATION = re.compile(
    r"signature.*thinking|Nothing was sent|belongs to another account"
)


def failed_turn(entry: Json, at: float) -> FailedTurn | None:
    """The failure that a transcript entry records, if it records one."""
    if not entry.get("isApiErrorMessage"):
        return None
    reason = decoding.title(decoding.prose(decoding.dig(entry, "message", "content")))
    reading = limit_reading(entry, at)
    return FailedTurn(classify(entry, reading, reason), reason, reading)


def limit_reading(entry: Json, at: float) -> Reading | None:
    info = decoding.mapping(entry, "apiErrorParams", "rate_limit_info")
    kind = decoding.text(info, "rateLimitType")
    if entry.get("apiError") != "usage_limit_reached" or not kind:
        return None
    window = windows.window(kind, 100, info.get("resetsAt"))
    # The request was refused, so whatever paid usage the account has is used up too.
    return Reading(at, (window,), extra=False if window.account_wide else None)


def classify(entry: Json, limit: Reading | None, reason: str) -> Failure:
    if limit:
        return "limit" if limit.windows[0].account_wide else "model_limit"
    if entry.get("error") == "authentication_failed":
        return "signed_out"
    return "rejected" if REFUSED_CONVERSATION.search(reason) else "other"
