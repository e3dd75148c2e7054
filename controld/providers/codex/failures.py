"""Why a Codex turn failed, and what a rollout says about the account's limits."""

from controld.model import Reading
from controld.providers import decoding
from controld.providers.codex import windows
from controld.providers.failed_turn import FailedTurn
from controld.providers.interface import Json


def reading(token_count: Json, at: float) -> Reading | None:
    """The limits that the service sent with a response, from a `token_count` payload."""
    snapshot = decoding.mapping(token_count, "rate_limits")
    found = windows.of(snapshot)
    return Reading(at, tuple(found), extra=windows.has_credit(snapshot)) if found else None


def failed_turn(ending: Json, at: float, last_reading: Reading | None) -> FailedTurn | None:
    """The failure in a `task_complete` or `turn_aborted` payload, if it holds one.

    The error does not say which limit was met. `last_reading`, the turn's newest, does.
    """
    error = decoding.mapping(ending, "error")
    if not error:
        return None
    message = decoding.text(error, "message") or ""
    # Some messages are the service's whole JSON reply.
    reason = decoding.title(decoding.text(decoding.parsed(message), "error", "message") or message)
    if "encrypted_content" in message:
        return FailedTurn("rejected", reason)
    match decoding.text(error, "codex_error_info"):
        case "usage_limit_exceeded":
            # The request was refused, so whatever credit the account has is used up too.
            return FailedTurn("limit", reason, Reading(at, extra=False))
        case "unauthorized":
            return FailedTurn("signed_out", reason)
    return FailedTurn("other", reason)
