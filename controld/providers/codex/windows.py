"""Codex's usage windows. The app server spells its keys in camel case, and a rollout in snake case."""

import re

from controld.model import Window
from controld.providers import decoding
from controld.providers.interface import Json


def snake(value: object) -> Json:
    return {
        re.sub(r"[A-Z]", lambda match: f"_{match[0].lower()}", key): snake(item)
        if isinstance(item, dict)
        else item
        for key, item in decoding.mapping(value).items()
    }


def ordinary(snapshot: Json) -> bool:
    return decoding.text(snapshot, "limit_id") in (None, "codex")


def has_credit(snapshot: Json) -> bool | None:
    return decoding.flag(snapshot, "credits", "unlimited") or decoding.flag(
        snapshot, "credits", "has_credits"
    )


def of(snapshot: Json) -> list[Window]:
    model = (
        None
        if ordinary(snapshot)
        else decoding.text(snapshot, "limit_name") or snapshot["limit_id"]
    )
    found = []
    for slot in "primary", "secondary":
        if (percent := decoding.number(snapshot, slot, "used_percent")) is not None:
            fields = snapshot[slot]
            minutes = decoding.number(fields, "window_minutes") or decoding.number(
                fields, "window_duration_mins"
            )
            name = decoding.window_name(minutes, model) if minutes else decoding.scoped(slot, model)
            reset = decoding.moment(fields, "resets_at")
            found.append(
                Window(
                    name,
                    percent,
                    int(minutes) if minutes else None,
                    model,
                    reset,
                    account_wide=not model,
                )
            )
    if model:
        return found
    if has_credit(snapshot):
        balance = (
            "unlimited"
            if snapshot["credits"].get("unlimited")
            else decoding.text(snapshot, "credits", "balance")
        )
        found.append(Window("credits", None, account_wide=False, detail=balance or "some"))
    allowance = decoding.mapping(snapshot, "individual_limit")
    if (left := decoding.number(allowance, "remaining_percent")) is not None and allowance.get(
        "limit"
    ) != "unlimited":
        reset, detail = (
            decoding.moment(allowance, "resets_at"),
            f"{allowance.get('used')} of {allowance.get('limit')}",
        )
        found.append(
            Window(
                "monthly", max(100 - left, 0), None, None, reset, account_wide=False, detail=detail
            )
        )
    return found
