import functools
import random

import pytest

from controld.model import Reading, Usage, Window
from controld.rules import limits

NOW = 1_000_000


def window(percent, name="5h", resets_in=3600, **more):
    return Window(name, percent, 300, resets_at=resets_in and NOW + resets_in, **more)


def merged(*readings, now=NOW):
    return functools.reduce(
        lambda usage, reading: limits.merge(usage, reading, now), readings, Usage()
    )


@pytest.mark.parametrize(
    ("reading", "spent"),
    [
        (Reading(NOW, (window(100),)), (True, NOW + 3600)),
        (Reading(NOW, (window(100), window(100, "7d", 9000))), (True, NOW + 9000)),
        (Reading(NOW, (window(40),), allowed=False), (True, None)),
        (Reading(NOW, (window(99.9),)), (False, None)),
        (Reading(NOW, (window(100, "7d Opus", account_wide=False),)), (False, None)),
        (Reading(NOW, (window(100, resets_in=None),)), (False, None)),
        (Reading(NOW, (window(100),), extra=True), (False, None)),
        (Reading(NOW - 60, (window(100, resets_in=-1),), allowed=False), (False, None)),
        (Reading(NOW), (False, None)),
    ],
)
def test_only_proof_marks_an_account_spent(reading, spent):
    assert limits.spent(merged(reading), NOW) == spent


def test_no_data_and_a_passed_reset_are_not_zero():
    assert limits.tightest(Usage(), NOW) is None
    assert limits.tightest(merged(Reading(NOW - 60, (window(100, resets_in=-1),))), NOW) is None


def test_a_window_that_is_no_longer_reported_is_dropped():
    usage = merged(
        Reading(NOW - 9, (window(1), window(2, "7d"))),
        Reading(NOW - 5, (window(3, "7d"),), complete=True),
    )
    assert [(each.name, each.used_percent) for each in usage.windows] == [("7d", 3)]


def test_the_order_in_which_evidence_arrives_does_not_matter():
    rng = random.Random(2)
    for _ in range(500):
        readings = [
            Reading(
                NOW - age,
                tuple(
                    window(rng.randrange(101), name)
                    for name in rng.sample("abc", rng.randint(1, 3))
                ),
                rng.random() < 0.3,
                rng.choice([None, True, False]),
                rng.choice([None, True, False]),
            )
            for age in range(6)
        ]
        one, other = merged(*readings), merged(*rng.sample(readings, 6))
        assert set(one.windows) == set(other.windows) and (one.allowed, one.extra) == (
            other.allowed,
            other.extra,
        )
        assert {(w.name, w.used_percent) for w in readings[0].windows} <= {
            (w.name, w.used_percent) for w in other.windows
        }


def test_evidence_from_before_the_clock_was_set_back_gives_way():
    usage = limits.merge(
        merged(Reading(NOW, (window(100),))), Reading(NOW - 9000, (window(5),)), NOW - 9000
    )
    assert [each.used_percent for each in usage.windows] == [5]


@pytest.mark.parametrize(
    ("age", "tried", "failures", "watched", "used", "due"),
    [
        (61, None, 0, True, 9999, True),
        (59, None, 0, True, 0, False),
        (299, None, 0, False, 10, False),
        (301, None, 0, False, 3599, True),
        (9999, None, 0, False, 3601, False),
        (999, 30, 0, True, 0, False),
        (999, 230, 3, True, 0, False),
        (999, 241, 3, True, 0, True),
        (999, -5000, 3, True, 0, True),
    ],
)
def test_when_a_probe_is_due(age, tried, failures, watched, used, due):
    usage = merged(Reading(NOW - age, (window(5),)))
    assert limits.probe_due(usage, tried and NOW - tried, failures, watched, NOW - used, NOW) == due


def test_a_passed_reset_is_probed_once_even_when_nobody_looks():
    usage = merged(Reading(NOW - 9000, (window(100, resets_in=-5),)))
    assert [limits.probe_due(usage, NOW - ago, 0, False, 0, NOW) for ago in (9000, 2)] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("samples", "full_in"),
    [
        ([(-1800, 20), (-900, 40)], 1800),
        ([(-1800, 55)], None),
        ([(-60, 20)], None),
        ([(-3000, 90), (-1800, 20)], 1800),
        ([], None),
    ],
)
def test_the_forecast(samples, full_in):
    found = limits.forecast(
        window(60, at=NOW), [(NOW + at, percent) for at, percent in samples], NOW
    )
    assert found == (full_in and NOW + full_in)
