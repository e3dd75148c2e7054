"""The one place that puts an account's state into words."""

from collections.abc import Callable, Sequence

from controld.rules import fallback
from controld.rules.fallback import AccountState, Problem

# Writes a moment as the reader's clock shows it. The rules know no time zone themselves.
TimeFormat = Callable[[float], str]


def spent(until: float | None, format_time: TimeFormat, model: str | None = None) -> str:
    state = f"spent for {model}" if model else "spent"
    return f"{state} until {format_time(until)}" if until else state


def label(problem: Problem, format_time: TimeFormat) -> str:
    """A few words to stand beside the account's name."""
    match problem.kind:
        case "fault":
            return "see ctl doctor"
        case "sign_in":
            return "needs sign-in"
        case "spent":
            return spent(problem.until, format_time, problem.model)
        case "model":
            return f"does not offer {problem.detail}"
        case "threshold":
            return f"{problem.percent:.0f}%"


def sentence(problem: Problem, format_time: TimeFormat) -> str:
    """A clause that names the account, such as "work is spent until 18:00"."""
    if problem.kind == "fault":
        return problem.detail
    verb = {"spent": "is ", "threshold": "is at "}.get(problem.kind, "")
    return f"{problem.account} {verb}{label(problem, format_time)}"


def room(state: AccountState, now: float, format_time: TimeFormat) -> str:
    """How much room an account has, for a list of choices."""
    problem = fallback.problem_of(state, now)
    if problem:
        return label(problem, format_time)
    percent = fallback.percent_used(state, now)
    return "no data" if percent is None else f"{percent:.0f}% used"


def no_room(
    states: Sequence[AccountState], now: float, format_time: TimeFormat, model: str | None = None
) -> str:
    """What to say when all of these accounts are out."""
    first = fallback.first_to_reset(states, now, model)
    until = first.until if first else None
    if len(states) == 1:
        problem = fallback.problem_of(states[0], now, model=model)
        if problem and problem.kind != "model":
            return sentence(problem, format_time)
        return f"{states[0].account.name} is {spent(until, format_time)}"
    if first and until:
        what = f"room for {first.model}" if first.model else "room"
        return f"no account has {what} until {format_time(until)}, when {first.account} resets"
    return "no account has room"
