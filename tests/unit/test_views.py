"""Columns line up, and users' text stays text, in every script and at every width."""

from datetime import timedelta, timezone

import pytest
import wcwidth

from controld.views import tables, usage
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
