"""What must hold before a running CLI is stopped for a switch."""

from controld.model import Activity
from controld.rules import fallback, wording
from controld.rules.fallback import AccountState
from controld.rules.wording import TimeFormat
from controld.spelling import quote


def is_at_rest(activity: Activity | None, menu_open: bool, limited: bool) -> bool:
    """Whether stopping the CLI interrupts nothing. The menu that a limit opens is not work."""
    return activity == "idle" or (activity == "waiting" and menu_open and limited)


def objection(
    source: AccountState,
    target: AccountState,
    model: str | None,
    background_work: bool,
    force: bool,
    now: float,
    format_time: TimeFormat,
) -> str | None:
    """Why the session should not go to this target, with the remedy."""
    name = target.account.name
    if source.account.key == target.account.key:
        return f"this session is on {name} already."
    costs = []
    problem = fallback.problem_of(target, now, model=model)
    if problem:
        text = wording.sentence(problem, format_time)
        match problem.kind:
            case "fault":
                return text
            case "sign_in":
                return f"{text}. Run: ctl login {quote(name)}"
            case "spent" if not problem.model:
                return f"{text}. See where there is room: ctl usage"
        costs.append(text)
    if background_work:
        costs.append("a background shell would be killed")
    login = source.sign_in.identity.login
    if login and login == target.sign_in.identity.login:
        costs.append(f"{name} is the same login, with the same limits")
    if costs and not force:
        return f"{' and '.join(costs)}. To switch all the same, add --force."
    return None
