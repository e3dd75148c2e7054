"""The one fallback decision, and the words for an account's state."""

import itertools
import random

import pytest
from msgspec.structs import replace

from controld.model import Account, Identity, LimitHit, Reading, SignInState
from controld.rules import fallback, wording
from controld.rules.fallback import AccountState
from tests.unit.test_limits import NOW, merged, window


def member(name, percent=None, login=None, trusted=True, models=None, **standing):
    usage = merged(Reading(NOW, () if percent is None else (window(percent),), models=models))
    return AccountState(
        Account("x", name, name, name, name),
        SignInState(Identity(login or name), **standing),
        usage,
        trusted,
    )


@pytest.mark.parametrize(
    ("current", "others", "expected"),
    [
        (100, [member("a", 50), member("b", 20), member("c")], "b"),
        (100, [member("a"), member("b", 90)], "b"),
        (100, [member("a", 1, trusted=False), member("b", 90)], "b"),
        (100, [member("a", 100), member("b", 99)], "b"),
        (99, [member("a", 98)], None),
        (100, [member("a", 1, login="own")], None),
        (
            100,
            [
                member("a", 1, signed_in=False),
                member("b", 1, signing_in=True),
                member("c", 1, fault="changed"),
            ],
            None,
        ),
        (100, [member("a", 1, models=("other",)), member("b", 50, models=("wanted",))], "b"),
    ],
)
def test_the_replacement(current, others, expected):
    own = member("own", current)
    found = fallback.decide(own, [own, *others], 98, "wanted", NOW).replacement
    assert (found and found.name) == expected


def test_a_replacement_is_a_usable_member_and_is_found_if_there_is_one():
    rng = random.Random(3)
    for _ in range(3000):
        members = [
            member(
                f"m{n}",
                rng.choice([None, 0, 60, 98, 100]),
                rng.choice("abcd"),
                signed_in=rng.choice([None, True, False]),
            )
            for n in range(4)
        ]
        own, barred = member("own", 100, "a"), [rng.choice(members).account.key]
        usable = [
            m
            for m in members
            if m.account.key not in barred
            and m.sign_in.signed_in is not False
            and m.sign_in.identity.login != "a"
            and fallback.percent_used(m, NOW) != 100
        ]
        found = fallback.decide(own, members, 98, None, NOW, barred).replacement
        assert found in [m.account for m in usable] if usable else found is None


def test_ties_are_broken_by_the_pools_order():
    for percent in None, 20:
        for members in itertools.permutations(member(name, percent) for name in "abc"):
            decision = fallback.decide(member("own", 100), members, 98, None, NOW)
            assert decision.replacement == members[0].account


def test_an_account_with_no_problem_is_left_only_after_it_refused_a_turn():
    own, members = member("own", 5), [member("a", 1)]
    assert fallback.decide(own, members, 98, None, NOW) == fallback.Decision()
    assert fallback.decide(own, members, 98, None, NOW, met_limit=True).replacement.name == "a"


@pytest.mark.parametrize(
    ("state", "sentence"),
    [
        (member("a", 100), "a is spent until +3600"),
        (member("a", 99), "a is at 99%"),
        (member("a", 1, signed_in=False), "a needs sign-in"),
        (member("a", 1, models=("other",)), "a does not offer wanted"),
        (member("a", 1, fault="its dir is missing"), "its dir is missing"),
    ],
)
def test_the_words_for_a_problem(state, sentence):
    problem = fallback.problem_of(state, NOW, 98, "wanted")
    assert wording.sentence(problem, lambda moment: f"+{moment - NOW}") == sentence


def with_full_opus(name, percent, **more):
    opus = window(100, "7d Opus", 9000, model="Opus", account_wide=False)
    return replace(member(name), usage=merged(Reading(NOW, (window(percent), opus), **more)))


@pytest.mark.parametrize(
    ("model", "others", "expected"),
    [
        ("claude-opus-5", [with_full_opus("a", 1), member("b", 90)], "b"),
        ("claude-opus-5", [with_full_opus("a", 1, extra=True)], None),
        ("claude-haiku-5", [with_full_opus("a", 1), member("b", 90)], "a"),
        (None, [with_full_opus("a", 1), member("b", 90)], "b"),
        (None, [with_full_opus("a", 1)], "a"),
    ],
)
def test_a_member_with_a_full_window_for_a_model(model, others, expected):
    found = fallback.decide(member("own", 100), others, 98, model, NOW).replacement
    assert (found and found.name) == expected


def test_a_models_own_limit_is_a_reason_to_leave_only_if_it_counts():
    own, others = with_full_opus("own", 5), [member("a", 50)]
    assert fallback.decide(own, others, 98, "opus", NOW).problem is None
    decision = fallback.decide(own, others, 98, "opus", NOW, model_limits=True)
    assert decision.replacement.name == "a"
    assert wording.sentence(decision.problem, str) == f"own is spent for opus until {NOW + 9000}"


@pytest.mark.parametrize(
    ("wait", "without_reset", "expected"),
    [(7200, False, 3600), (600, False, None), (600, True, 60), (30, True, 30), (0, True, None)],
)
def test_when_a_waiting_job_tries_again(wait, without_reset, expected):
    states = [member("a", 100), member("b", 1, signed_in=False)]
    if without_reset:
        states.append(replace(member("c"), usage=merged(Reading(NOW, hit=LimitHit(NOW)))))
    assert fallback.next_try(states, NOW, NOW + wait) == (expected and NOW + expected)
