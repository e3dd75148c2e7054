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
    model: str | None = None  # The account is spent for this model only.


class Decision(Struct, frozen=True):
    problem: Problem | None = None
    replacement: Account | None = None


def percent_used(state: AccountState, now: float) -> float | None:
    window = limits.tightest(state.usage, now)
    return window.used_percent if window else None


def problem_of(
    state: AccountState,
    now: float,
    threshold: float | None = None,
    model: str | None = None,
    model_limits: bool = True,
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
    spent, until = limits.model_spent(usage, model, now) if model else (False, None)
    if spent and model_limits:
        return Problem("spent", name, until, model=model)
    window = None if threshold is None else limits.past_threshold(usage, threshold, now)
    if not window:
        return None
    return Problem("threshold", name, window.resets_at, window.used_percent or 0)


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
    model_limits: bool = False,
) -> Decision:
    """What is wrong with the current account, and the best member of its pool to use instead.

    `excluded` holds account keys. `met_limit` says that the current account has just refused a
    turn, which counts even if its reset has passed since. With `model_limits`, the model's own
    limit is a reason to leave too.
    """
    problem = problem_of(current, now, threshold, model, model_limits)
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
        if model and limits.model_full(member.usage, model, now)[0]:
            return False
        return is_improvement(problem, problem_of(member, now, threshold, model))

    def rank(member: AccountState) -> tuple[bool, bool, bool, float]:
        percent = percent_used(member, now)
        may_lack_model = not model and limits.has_full_model(member.usage, now)
        return not member.trusted, may_lack_model, percent is None, percent or 0

    # Of equals, `min` gives the first, so ties are broken by the pool's order.
    best = min(filter(is_candidate, members), key=rank, default=None)
    return Decision(problem, best.account if best else None)


def first_to_reset(
    states: Sequence[AccountState], now: float, model: str | None = None
) -> Problem | None:
    """Of accounts that are all out, the problem that ends first."""
    problems = (problem_of(state, now, model=model) for state in states)
    ending = [problem for problem in problems if problem and problem.until]
    return min(ending, key=lambda problem: problem.until or 0, default=None)


def next_try(
    states: Sequence[AccountState], now: float, deadline: float, model: str | None = None
) -> float | None:
    """When a job should look at these accounts again. None if none can have room in time."""
    times = []
    for state in states:
        problem = problem_of(state, now, model=model)
        if not problem or problem.kind != "spent" or now >= deadline:
            continue
        if not problem.until:
            times.append(min(limits.next_check(state.usage, now), deadline))
        elif problem.until <= deadline:
            times.append(problem.until)
    return min(times, default=None)
