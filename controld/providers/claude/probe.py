"""Asking Claude for its limits, with no model message, hook, MCP server, session or update."""

from controld.model import Account, Identity, ProbeResult, Reading, Window
from controld.providers import decoding
from controld.providers.claude import profile, windows
from controld.providers.interface import Json

ARGS = "-p --input-format stream-json --output-format stream-json --verbose --safe-mode --no-session-persistence"
OFF = ("DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING")
CACHE_SECONDS = 3600  # The oldest that figures from the CLI's cache can be.


def question() -> tuple[list[str], dict[str, str], list[Json]]:
    request = {"subtype": "get_usage", "skip_behaviors": True}
    message = {"type": "control_request", "request_id": "1", "request": request}
    return ARGS.split(), dict.fromkeys(OFF, "1"), [message]


def figures(limits: Json, at: float) -> Reading:
    found = windows.by_key(limits, "utilization")
    for row in decoding.sequence(limits, "limits"):
        if (kind := decoding.text(row, "kind")) and (
            percent := decoding.number(row, "percent")
        ) is not None:
            model, surface = (
                decoding.text(row, "scope", key, "display_name") for key in ("model", "surface")
            )
            window = windows.window(kind, percent, row.get("resets_at"), model or surface)
            found.setdefault(window.name, window)
    room = False
    if decoding.flag(limits, "extra_usage", "is_enabled"):
        percent = decoding.number(limits, "extra_usage", "utilization")
        found["extra"] = Window(
            "extra usage", percent, account_wide=False, detail="no cap" if percent is None else None
        )
        room = (percent or 0) < 100
    # Figures from the cache come without `limits`, and so without some windows.
    return Reading(at, tuple(found.values()), complete="limits" in limits, extra=room)


def answer(account: Account, messages: list[Json], asked_at: float) -> ProbeResult | None:
    reply = next(
        (m["response"] for m in messages if decoding.text(m, "response", "request_id") == "1"), None
    )
    if reply is None:
        return None
    if decoding.text(reply, "subtype") != "success":
        return ProbeResult(error="Claude did not understand the question")
    plan = decoding.text(reply, "response", "subscription_type")
    limits = decoding.mapping(reply, "response", "rate_limits")
    if not plan and decoding.flag(reply, "response", "rate_limits_available") is False:
        return ProbeResult(signed_in=False)
    if not limits:
        return ProbeResult(identity=Identity(plan=plan), error="Claude got no figures")
    # The reply does not say how old it is. The cache that it comes from does.
    at = profile.state(account).usage_fetched_at or (
        asked_at if "limits" in limits else asked_at - CACHE_SECONDS
    )
    return ProbeResult(True, Identity(plan=plan), figures(limits, at))
