"""Why a Codex turn failed, and what a rollout says about the account's limits."""

from controld.model import LimitHit, Reading
from controld.providers import decoding
from controld.providers.codex import windows
from controld.providers.failed_turn import FailedTurn
from controld.providers.interface import Json
from controld.rules import limits


def reading(token_count: Json, at: float) -> Reading | None:
    """The limits that the service sent with a response, from a `token_count` payload."""
    snapshot = decoding.mapping(token_count, "rate_limits")
    if not snapshot:
        return None
    return Reading(at, tuple(windows.of(snapshot)), extra=windows.paid_room(snapshot))


def at_limit(last_reading: Reading | None, at: float, reason: str) -> FailedTurn:
    if last_reading is None:
        # A limit comes with its figures. Codex gives the same code to a plan that lacks Codex.
        return FailedTurn("limit", reason, Reading(at, extra=False))
    full = [window for window in last_reading.windows if limits.at_limit(window)]
    until = max((window.resets_at or 0 for window in full), default=None)
    model = next((window.model for window in last_reading.windows if window.model), None)
    if model and full:
        return FailedTurn("model_limit", reason, Reading(at, hit=LimitHit(at, until, model)))
    # Credits would have taken over, so whatever the account has of them is used up too.
    return FailedTurn("limit", reason, Reading(at, extra=False, hit=LimitHit(at, until)))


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
            return at_limit(last_reading, at, reason)
        case "unauthorized":
            return FailedTurn("signed_out", reason)
    return FailedTurn("other", reason)
