"""Columns line up, and users' text stays text, in every script and at every width."""

from datetime import timedelta, timezone

import pytest
import wcwidth

from controld.views import overview, tables, tokens, usage
from controld.views.screen import Screen

NAMES = ["work", "日本語のアカウント" * 6, "cafe\u0301", "👩\u200d💻", "\x1b[2Jred\n"]


def account(name):
    window = {
        "name": f"7d {name}",
        "used_percent": 97,
        "resets_in": 4000,
        "full_in": 600,
        "detail": None,
    }
    windows = [
        window | {"samples": [None, 50] * 12},
        window | {"used_percent": None, "resets_in": None},
    ]
    row = dict.fromkeys(["fault", "spent", "error", "pool", "plan"]) | dict.fromkeys(
        ["stale", "adopted"], True
    )
    row |= {"provider": "claude", "name": name, "email": name, "signed_in": True}
    return row | {"windows": windows, "colour": 1, "age": 5, "launches": 2}


@pytest.mark.parametrize("coloured", [False, True])
@pytest.mark.parametrize("columns", [44, 60, 80, 110, 159, 160, 240])
def test_every_line_of_the_cards_fills_the_width(columns, coloured):
    lines = usage.cards(Screen(columns, coloured), [account(name) for name in [*NAMES, "sixth"]])
    (width,) = set(map(wcwidth.width, lines))
    assert columns - 3 < width <= columns and "\x1b[2J" not in "".join(lines)


@pytest.mark.parametrize("coloured", [False, True])
def test_the_columns_of_a_table_line_up(coloured):
    screen = Screen(80, coloured)
    rows = [[screen.account(name, 0), "", "|"] for name in NAMES]
    heading, *lines = tables.table(screen, ["NAME", "EMPTY", "|"], rows).split("\n")
    assert len(lines) == len(NAMES) and "EMPTY" not in heading and not heading.startswith(" ")
    assert {wcwidth.width(line) for line in lines} == {wcwidth.width(heading)}


def test_times_are_written_for_the_screens_zone():
    event = dict.fromkeys(["launch", "provider", "account", "to", "reason"])
    event |= {"at": "2020-03-01T23:30:00Z", "kind": "move"}
    for hours, expected in (9, "02 Mar 08:30"), (-5, "01 Mar 18:30"):
        screen = Screen(80, False, timezone(timedelta(hours=hours)))
        assert expected in tables.events(screen, [event])


def listed(name, **changes):
    row = account(name) | {"default": True, "stale": False} | changes
    return row | {"windows": [window | {"account_wide": True} for window in row["windows"]]}


@pytest.mark.parametrize("columns", [44, 80, 160])
def test_the_overview_has_a_row_for_each_account_and_launch(columns):
    launch = dict.fromkeys(["switching_to", "offer", "tmux_pane"])
    launch |= {"id": "abc", "provider": "claude", "age": 5, "activity": "idle", "confirmed": True}
    launches = [launch | {"account": name, "cwd": "/\x1b[2J" * 40} for name in (None, "work")]
    lines = overview.draw(Screen(columns, True), list(map(listed, NAMES)), launches).split("\n")
    assert len(lines) == len(NAMES) + 3 and "\x1b[2J" not in "".join(lines)
    assert "work" in lines[0] and "└ abc" in lines[1]
    assert "(no account)" in lines[-2] and "└ abc" in lines[-1]
    assert max(map(wcwidth.width, lines)) <= columns


@pytest.mark.parametrize("by", [["account", "project"], ["project"], ["session"]])
@pytest.mark.parametrize("columns", [70, 80, 120, 160])
def test_a_report_fits_its_screen(columns, by):
    figures = dict.fromkeys([*tokens.KINDS.values(), "requests", "active_minutes"], 999_999)
    figures |= {"priced_cost_usd": 12345.678, "unpriced_requests": 0}
    session = "01a2d6c0-f42f-7430-b8e5-54b42701045f"
    rows = [
        figures
        | {"provider": "claude", "account": name, "colour": 1, "project": f"/{name * 9}/end"}
        | {"session": session}
        for name in NAMES
    ]
    reply = {"by": by, "rows": rows, "subtotals": rows, "total": figures}
    reply |= {
        "since": None,
        "until": "2026-01-01T00:00:00Z",
        "days": [figures | {"day": "2020-01-01"}],
    }
    reply |= dict.fromkeys(["limits", "unpriced_models", "unreadable"], ())
    text = tokens.draw(Screen(columns, True), reply)
    assert max(map(wcwidth.width, text.split("\n"))) <= columns and "\x1b[2J" not in text
    assert "4.0M" in text and "$12,345.68" in text
    assert "project" not in by or text.count("/end") == len(NAMES)
