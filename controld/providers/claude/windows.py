"""Claude's usage windows, which its probe, status line and transcript each spell differently."""

from controld.model import Window
from controld.providers import decoding
from controld.text import epoch

LENGTHS = {
    "five_hour": 300,
    "session": 300,
    "seven_day": 10080,
    "weekly_all": 10080,
    "weekly_scoped": 10080,
}


def window(kind: str, percent: float | None, reset: object, scope: str | None = None) -> Window:
    """`seven_day_opus` is the weekly window of one model."""
    resets_at = epoch(reset) or decoding.moment(reset)
    base = next((name for name in LENGTHS if f"{kind}_".startswith(f"{name}_")), None)
    if not base:
        return Window(
            decoding.scoped(kind.replace("_", " "), scope),
            percent,
            None,
            scope,
            resets_at,
            account_wide=False,
        )
    scope = scope or kind[len(base) + 1 :].replace("_", " ").capitalize() or None
    if not scope and base == "weekly_scoped":
        scope = "scoped"
    return Window(
        decoding.window_name(LENGTHS[base], scope),
        percent,
        LENGTHS[base],
        scope,
        resets_at,
        not scope,
    )


def by_key(table: object, percent_key: str) -> dict[str, Window]:
    found = [
        window(kind, round(percent, 4), entry.get("resets_at", entry.get("resetsAt")))
        for kind, entry in decoding.mapping(table).items()
        if kind != "extra_usage" and (percent := decoding.number(entry, percent_key)) is not None
    ]
    return {each.name: each for each in found}
