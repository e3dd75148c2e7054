"""Codex's snapshots of its limits: one for ordinary usage, and one for each metered model."""

import re

from controld.model import Window
from controld.providers import decoding
from controld.providers.interface import Json


def snake_case(value: object) -> Json:
    """The app server spells its keys in camel case, and a rollout in snake case."""
    converted = {}
    for key, item in decoding.mapping(value).items():
        name = re.sub(r"[A-Z]", lambda capital: f"_{capital[0].lower()}", key)
        converted[name] = snake_case(item) if isinstance(item, dict) else item
    return converted


def model_of(snapshot: Json) -> str | None:
    """The model whose own limit this is. The service calls ordinary usage by two ids."""
    limit_id = decoding.text(snapshot, "limit_id")
    if limit_id in (None, "codex", "premium"):
        return None
    name = decoding.text(snapshot, "limit_name")
    # The limit "GPT-5.3-Codex-Spark-Preview" is that of the model "gpt-5.3-codex-spark".
    return name.removesuffix("-Preview") if name else limit_id


def has_credits(snapshot: Json) -> bool | None:
    unlimited = decoding.flag(snapshot, "credits", "unlimited")
    return unlimited or decoding.flag(snapshot, "credits", "has_credits")


def workspace_stopped(snapshot: Json) -> bool:
    """Whether a spend cap or an empty balance bars paid usage. `has_credits` may still be true."""
    reached = decoding.text(snapshot, "rate_limit_reached_type") or ""
    capped = decoding.flag(snapshot, "spend_control_reached")
    return bool(capped) or reached.startswith("workspace_")


def paid_room(snapshot: Json) -> bool | None:
    """Whether credits take over from a full window. A plan with no windows has none to relieve."""
    if model_of(snapshot):
        return None
    if workspace_stopped(snapshot) or not timed_windows(snapshot):
        return False
    return has_credits(snapshot)


def timed_windows(snapshot: Json) -> list[Window]:
    model = model_of(snapshot)
    found = []
    for slot in "primary", "secondary":
        fields = decoding.mapping(snapshot, slot)
        percent = decoding.number(fields, "used_percent")
        if percent is None:
            continue
        length = decoding.number(fields, "window_minutes")
        length = length or decoding.number(fields, "window_duration_mins")
        name = decoding.window_name(length, model) if length else decoding.scoped(slot, model)
        minutes = int(length) if length else None
        reset = decoding.moment(fields, "resets_at")
        found.append(Window(name, percent, minutes, model, reset, account_wide=not model))
    return found


def credit_balance(snapshot: Json) -> Window | None:
    if not has_credits(snapshot):
        return None
    unlimited = decoding.flag(snapshot, "credits", "unlimited")
    balance = "unlimited" if unlimited else decoding.text(snapshot, "credits", "balance")
    return Window("credits", None, account_wide=False, detail=balance or "some")


def spend_cap(snapshot: Json, account_wide: bool) -> Window | None:
    cap = decoding.mapping(snapshot, "individual_limit")
    left = decoding.number(cap, "remaining_percent")
    if left is None or cap.get("limit") == "unlimited":
        return None
    percent = max(100 - left, 0)
    if decoding.flag(snapshot, "spend_control_reached") is False:  # The percentage is rounded.
        percent = min(percent, 99)
    return Window(
        "monthly",
        percent,
        resets_at=decoding.moment(cap, "resets_at"),
        account_wide=account_wide,
        detail=f"{cap.get('used')} of {cap.get('limit')}",
    )


def of(snapshot: Json) -> list[Window]:
    timed = timed_windows(snapshot)
    if model_of(snapshot):
        return timed
    # On a plan with no windows, all usage is paid, and so the cap binds the whole account.
    paid = credit_balance(snapshot), spend_cap(snapshot, account_wide=not timed)
    return timed + [window for window in paid if window]
