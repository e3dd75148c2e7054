"""Claude's usage windows, which its probe, status line and transcript each spell differently."""

from controld.model import Window
from controld.providers import decoding
from controld.text import epoch

WEEK = 10080
MINUTES = {
    "five_hour": 300,
    "session": 300,
    "seven_day": WEEK,
    "weekly_all": WEEK,
    "weekly_scoped": WEEK,
}
# Claude itself calls this window the "Fable limit".
ALIASES = {"seven_day_overage_included": "seven_day_fable"}
EXTRA_USAGE = "extra usage"


def window(kind: str, percent: float | None, reset: object, scope: str | None = None) -> Window:
    """A kind can end in its scope: `seven_day_opus` is the weekly window of one model."""
    kind = ALIASES.get(kind, kind)
    resets_at = epoch(reset) or decoding.moment(reset)
    base = next((name for name in MINUTES if f"{kind}_".startswith(f"{name}_")), None)
    if not base:
        name = decoding.scoped(kind.replace("_", " "), scope)
        return Window(name, percent, model=scope, resets_at=resets_at, account_wide=False)
    suffix = kind.removeprefix(base).replace("_", " ").strip()
    scope = scope or suffix.capitalize() or None
    if not scope and base == "weekly_scoped":
        scope = "scoped"
    name = decoding.window_name(MINUTES[base], scope)
    return Window(name, percent, MINUTES[base], scope, resets_at, account_wide=not scope)


def by_key(table: object, percent_key: str) -> dict[str, Window]:
    """The windows of a table whose keys are their kinds, by name."""
    found = {}
    for kind, entry in decoding.mapping(table).items():
        percent = decoding.number(entry, percent_key)
        if percent is not None and kind != "extra_usage":
            each = window(kind, round(percent, 4), entry.get("resets_at", entry.get("resetsAt")))
            found[each.name] = each
    return found


def of_refusal(measure: object) -> tuple[Window, ...]:
    """The windows of a mod's `session.measure`, if it came of a request that was not answered.

    An answer changes the session's cost too.
    """
    if decoding.sequence(measure, "changed") != ["rateLimits"]:
        return ()
    by_kind = {
        decoding.text(row, "kind") or "": row for row in decoding.sequence(measure, "limits")
    }
    return tuple(by_key(by_kind, "percentUsed").values())
