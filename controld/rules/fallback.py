"""The one decision on whether work should leave an account, and for which other."""

from collections.abc import Collection, Sequence
from typing import Literal

from msgspec import Struct

from controld.model import Account, SignInState, Usage
from controld.rules import limits


class AccountState(Struct, frozen=True):
    """All that the decision knows about one account."""

    account: Account
    sign_in: SignInState = SignInState()
    usage: Usage = Usage()
    trusted: bool = True  # It has trusted the folder, so its CLI will not stop at a dialog.


class Problem(Struct, frozen=True):
    """A reason not to work on an account. `wording` turns it into text."""

    kind: Literal["fault", "sign_in", "spent", "model", "threshold"]
    account: str  # Its name.
    until: float | None = None
    percent: float = 0
    detail: str = ""  # The fault's message, or the model's name.


class Decision(Struct, frozen=True):
    problem: Problem | None = None
    replacement: Account | None = None


def percent_used(state: AccountState, now: float) -> float | None:
    window = limits.tightest(state.usage, now)
    return window.used_percent if window else None


def problem_of(
    state: AccountState, now: float, threshold: float | None = None, model: str | None = None
) -> Problem | None:
    """The worst reason not to work on this account."""
    name, sign_in, usage = state.account.name, state.sign_in, state.usage
    if sign_in.fault:
        return Problem("fault", name, detail=sign_in.fault)
    if sign_in.signed_in is False or sign_in.signing_in:
        return Problem("sign_in", name)
    spent, until = limits.spent(usage, now)
    if spent:
        return Problem("spent", name, until)
    if model and usage.models and model not in usage.models:
        return Problem("model", name, detail=model)
    window = limits.tightest(usage, now)
    # A window with no reset proves nothing, and nothing would ever bring work back to it.
    if threshold is None or usage.extra or not window or not window.resets_at:
        return None
    percent = window.used_percent or 0
    return Problem("threshold", name, window.resets_at, percent) if percent >= threshold else None


def is_improvement(own: Problem, theirs: Problem | None) -> bool:
    """An account past the threshold still beats one that cannot work at all."""
    return theirs is None or (theirs.kind == "threshold" and own.kind != "threshold")


def decide(
    current: AccountState,
    members: Sequence[AccountState],
    threshold: float | None,
    model: str | None,
    now: float,
    excluded: Collection[str] = (),
    met_limit: bool = False,
) -> Decision:
    """What is wrong with the current account, and the best member of its pool to use instead.

    `excluded` holds account keys. `met_limit` says that the current account has just refused a
    turn, which counts even if its reset has passed since.
    """
    problem = problem_of(current, now, threshold, model)
    if met_limit and (not problem or problem.kind == "threshold"):
        problem = Problem("spent", current.account.name)
    if not problem:
        return Decision()
    # Two dirs on one login have the same limits, but each has a sign-in of its own.
    own_login = None if problem.kind == "sign_in" else current.sign_in.identity.login

    def is_candidate(member: AccountState) -> bool:
        if member.account.key == current.account.key or member.account.key in excluded:
            return False
        if own_login and member.sign_in.identity.login == own_login:
            return False
        return is_improvement(problem, problem_of(member, now, threshold, model))

    def rank(member: AccountState) -> tuple[bool, bool, float]:
        percent = percent_used(member, now)
        return not member.trusted, percent is None, percent or 0

    # Of equals, `min` gives the first, so ties are broken by the pool's order.
    best = min(filter(is_candidate, members), key=rank, default=None)
    return Decision(problem, best.account if best else None)


def first_to_reset(states: Sequence[AccountState], now: float) -> Problem | None:
    """Of accounts that are all out, the problem that ends first."""
    problems = (problem_of(state, now) for state in states)
    ending = [problem for problem in problems if problem and problem.until]
    return min(ending, key=lambda problem: problem.until or 0, default=None)
