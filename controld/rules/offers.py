"""What a terminal session is told, or does by itself, when its account runs low or out."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from controld.rules.fallback import Decision, Problem

SWITCHES_AN_HOUR = 3
Reaction = Literal["try_switch", "tell_offer", "tell_no_room"]
Turn = tuple[str | None, int]  # A session, and the number of a turn in it.
Departures = Sequence[tuple[str, float]]  # The accounts that a launch left by itself, and when.


class Offer(Struct, frozen=True):
    target: str  # An account key.
    period: int


class OfferState(Struct, frozen=True):
    """What has been done about one attempt's limits, so that nothing is done twice."""

    offer: Offer | None = None
    offer_told: tuple[str, int] | None = None  # The kind of the problem, and its period.
    no_room_told: int | None = None  # The period.
    turn_tried: Turn | None = None  # The last turn for which an automatic switch was tried.
    trying: bool = False  # That try is not over yet.


class Situation(Struct, frozen=True):
    decision: Decision
    automatic: bool = False  # The session may switch without being asked.
    turn: Turn = (None, 0)
    cut_short: bool = False  # A limit ended this session's last turn, here or on another account.
    was_refused: bool = False  # This account's own limit did.
    at_rest: bool = True
    busy: bool = False


def period_of(problem: Problem) -> int:
    """Which reset ends the problem. Probes and transcripts give the same one a little apart."""
    return round((problem.until or 0) / 600)


def calls_for_offer(problem: Problem | None) -> bool:
    return problem is not None and problem.kind in ("spent", "threshold")


def offer_for(decision: Decision) -> Offer | None:
    if decision.problem and decision.replacement and calls_for_offer(decision.problem):
        return Offer(decision.replacement.key, period_of(decision.problem))
    return None


def react(state: OfferState, situation: Situation) -> tuple[OfferState, Reaction | None]:
    """After a "try_switch" that came to nothing, clear `trying` and ask again."""
    problem = situation.decision.problem
    if state.trying or not problem or not calls_for_offer(problem):
        return state, None
    spent, period = problem.kind == "spent", period_of(problem)
    offer = offer_for(situation.decision)
    if not offer:
        if spent and situation.cut_short and state.no_room_told != period:
            return replace(state, no_room_told=period), "tell_no_room"
        return state, None
    if situation.automatic and spent:
        # Only the session that was refused moves. Others on the account get an offer.
        if situation.was_refused and state.turn_tried != situation.turn:
            if not situation.at_rest:
                return state, None
            return replace(state, turn_tried=situation.turn, trying=True), "try_switch"
        if situation.busy:  # It is about to meet the limit, and will then switch by itself.
            return state, None
    is_news = state.offer_told != (problem.kind, period)
    state = replace(state, offer=offer, offer_told=(problem.kind, period))
    return state, "tell_offer" if is_news else None


def recently_left(departures: Departures, now: float) -> list[str]:
    """The accounts that a launch may not go back to by itself."""
    return [key for key, at in departures if now - at < 3600]


def may_switch_itself(
    departures: Departures, same_turn: bool, background_work: bool, now: float
) -> bool:
    """`same_turn`: the turn that met the limit was itself carried on from another account."""
    if same_turn or background_work:
        return False
    return len(recently_left(departures, now)) < SWITCHES_AN_HOUR
