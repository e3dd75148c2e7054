"""Codex's usage windows. The app server spells its keys in camel case, and a rollout in snake case."""

import re

from controld.model import Window
from controld.providers import reading
from controld.providers.interface import Json


def snake(value: object) -> Json:
    return {
        re.sub(r"[A-Z]", lambda match: f"_{match[0].lower()}", key): snake(item) if isinstance(item, dict) else item
        for key, item in reading.mapping(value).items()
    }


def ordinary(snapshot: Json) -> bool:
    return reading.text(snapshot, "limit_id") in (None, "codex")


def has_credit(snapshot: Json) -> bool | None:
    return reading.flag(snapshot, "credits", "unlimited") or reading.flag(snapshot, "credits", "has_credits")


def of(snapshot: Json) -> list[Window]:
    model = None if ordinary(snapshot) else reading.text(snapshot, "limit_name") or snapshot["limit_id"]
    found = []
    for slot in "primary", "secondary":
        if (percent := reading.number(snapshot, slot, "used_percent")) is not None:
            fields = snapshot[slot]
            minutes = reading.number(fields, "window_minutes") or reading.number(fields, "window_duration_mins")
            name = reading.window_name(minutes, model) if minutes else reading.scoped(slot, model)
            reset = reading.moment(fields, "resets_at")
            found.append(Window(name, percent, int(minutes) if minutes else None, model, reset, binding=not model))
    if model:
        return found
    if has_credit(snapshot):
        balance = "unlimited" if snapshot["credits"].get("unlimited") else reading.text(snapshot, "credits", "balance")
        found.append(Window("credits", None, binding=False, detail=balance or "some"))
    allowance = reading.mapping(snapshot, "individual_limit")
    if (left := reading.number(allowance, "remaining_percent")) is not None and allowance.get("limit") != "unlimited":
        reset, detail = reading.moment(allowance, "resets_at"), f"{allowance.get('used')} of {allowance.get('limit')}"
        found.append(Window("monthly", max(100 - left, 0), None, None, reset, binding=False, detail=detail))
    return found
