"""What a terminal session is told, or does by itself, as its account runs out."""

from msgspec.structs import replace

from controld.model import Account
from controld.rules import offers
from controld.rules.fallback import Decision, Problem
from controld.rules.offers import OfferState, Situation

NOW = 1_000_000
SPARE = Account("x", "spare", "/spare", "/spare", None)
SPENT, HIGH = Problem("spent", "own", NOW + 3600), Problem("threshold", "own", NOW + 3600, 99)
REFUSED = Situation(Decision(SPENT, SPARE), True, ("s", 1), cut_short=True, was_refused=True)


def reactions(*situations, state=None):
    state, found = state or OfferState(), []
    for situation in situations:
        state, reaction = offers.react(state, situation)
        state = replace(state, trying=False)
        found.append(reaction)
    return found


def test_an_offer_is_told_once_for_each_problem_and_reset():
    high, spent = (Situation(Decision(problem, SPARE)) for problem in (HIGH, SPENT))
    reworded = Situation(Decision(replace(SPENT, until=SPENT.until + 1), SPARE))
    next_reset = Situation(Decision(replace(SPENT, until=SPENT.until + 18000), SPARE))
    told = reactions(high, high, spent, reworded, next_reset)
    assert told == ["tell_offer", None, "tell_offer", None, "tell_offer"]


def test_only_a_lack_of_room_calls_for_an_offer():
    for problem in None, Problem("sign_in", "own"), Problem("fault", "own"):
        assert reactions(Situation(Decision(problem, SPARE))) == [None]


def test_a_refused_turn_gets_one_automatic_switch_and_then_an_offer():
    next_turn = replace(REFUSED, turn=("s", 2))
    assert reactions(REFUSED, REFUSED, next_turn) == ["try_switch", "tell_offer", "try_switch"]


def test_nothing_is_offered_while_a_switch_is_being_tried():
    state, _ = offers.react(OfferState(), REFUSED)
    assert offers.react(state, REFUSED) == (state, None)


def test_an_automatic_switch_waits_until_the_session_is_at_rest():
    assert reactions(replace(REFUSED, at_rest=False), REFUSED) == [None, "try_switch"]


def test_a_bystander_gets_an_offer_unless_it_is_about_to_meet_the_limit_itself():
    bystander = replace(REFUSED, cut_short=False, was_refused=False)
    assert reactions(replace(bystander, busy=True), bystander) == [None, "tell_offer"]


def test_no_room_is_told_once_and_only_to_a_session_that_was_cut_short():
    stuck = replace(REFUSED, decision=Decision(SPENT))
    assert reactions(replace(stuck, cut_short=False), stuck, stuck) == [None, "tell_no_room", None]


def test_automatic_switches_are_rationed():
    left = [("a", NOW - 10), ("b", NOW - 20), ("c", NOW - 3601)]
    assert offers.recently_left(left, NOW) == ["a", "b"]
    assert offers.may_switch_itself(left, False, False, NOW)
    assert not offers.may_switch_itself([*left, ("d", NOW)], False, False, NOW)
    assert not offers.may_switch_itself([], True, False, NOW)
    assert not offers.may_switch_itself([], False, True, NOW)
