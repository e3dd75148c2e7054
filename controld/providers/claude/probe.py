"""Asking Claude for its limits, with no model message, hook, MCP server, session or update."""

from controld.model import Account, Identity, ProbeResult, Reading, Window
from controld.providers import decoding
from controld.providers.claude import profile, windows
from controld.providers.interface import Json

ARGS = (
    "-p --input-format stream-json --output-format stream-json --verbose "
    "--safe-mode --no-session-persistence"
)
TURNED_OFF = ("DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING")
REQUEST_ID = "1"
# For this many seconds Claude answers from its cache. It gives older figures only when the usage
# endpoint fails, and then leaves out their `limits`, which alone have some models' windows.
CACHE_SECONDS = 60


def question() -> tuple[list[str], dict[str, str], list[Json]]:
    request = {"subtype": "get_usage", "skip_behaviors": True}
    message = {"type": "control_request", "request_id": REQUEST_ID, "request": request}
    return ARGS.split(), dict.fromkeys(TURNED_OFF, "1"), [message]


def plan_windows(limits: Json) -> list[Window]:
    """Most windows are there twice: under a key of their own, and as a row of `limits`."""
    found = windows.by_key(limits, "utilization")
    for row in decoding.sequence(limits, "limits"):
        kind = decoding.text(row, "kind")
        percent = decoding.number(row, "percent")
        if kind and percent is not None:
            model = decoding.text(row, "scope", "model", "display_name")
            surface = decoding.text(row, "scope", "surface", "display_name")
            window = windows.window(kind, percent, row.get("resets_at"), model or surface)
            found.setdefault(window.name, window)
    return list(found.values())


def figures(limits: Json, plan: str | None, at: float, complete: bool) -> Reading:
    found = plan_windows(limits)
    # An Enterprise seat may have no windows. All of its usage is then reported as extra usage.
    metered = plan == "enterprise" and not any(window.account_wide for window in found)
    paid = decoding.mapping(limits, "extra_usage")
    enabled = bool(decoding.flag(paid, "is_enabled"))
    percent = decoding.number(paid, "utilization")
    used_up = bool(
        (enabled and (percent or 0) >= 100)
        or decoding.flag(paid, "spend_limit_reached")
        or decoding.text(paid, "disabled_reason") == "out_of_credits"
    )
    if enabled:
        detail = "no cap" if percent is None else None
        found.append(Window(windows.EXTRA_USAGE, percent, account_wide=metered, detail=detail))
    if metered:
        return Reading(at, tuple(found), complete, allowed=False if used_up else None, extra=False)
    return Reading(at, tuple(found), complete, extra=enabled and not used_up)


def fetched_at(account: Account, limits: Json, asked_at: float) -> float:
    """The reply does not say how old it is. The cache does, which Claude writes as it exits."""
    cached_at = profile.state(account).usage_fetched_at
    if cached_at is None:
        return asked_at
    # If the cache could not be written, a reply with `limits` still proves to be recent.
    return max(cached_at, asked_at - CACHE_SECONDS) if "limits" in limits else cached_at


def answer(account: Account, messages: list[Json], asked_at: float) -> ProbeResult | None:
    """What the messages so far say, or None if the reply is not among them."""
    responses = (decoding.mapping(message, "response") for message in messages)
    reply = next((each for each in responses if each.get("request_id") == REQUEST_ID), None)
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
    at = fetched_at(account, limits, asked_at)
    complete = at >= asked_at - CACHE_SECONDS
    return ProbeResult(True, Identity(plan=plan), figures(limits, plan, at, complete))
