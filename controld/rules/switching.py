"""The steps of a switch, and what must hold before anything is stopped."""

from typing import Literal

from msgspec.structs import replace

from controld.model import Activity, Step, Switch
from controld.rules.failover import AccountState, trouble
from controld.text import quote

Happening = Literal["passed", "idle", "ended", "copied", "held", "dropped", "rejected", "failed"]
CONTINUE = "Continue."
NUDGES = 4

STEPS: dict[tuple[Step, Happening], Step] = {
    ("requested", "passed"): "checked",
    ("checked", "idle"): "stopping",
    ("stopping", "ended"): "copying",
    ("copying", "copied"): "starting",
    ("starting", "held"): "confirmed",
    ("confirmed", "dropped"): "stopping",  # The CLI lost the prompt: start it once more.
    (
        "confirmed",
        "rejected",
    ): "rolled_back",  # The target's service will not take the conversation.
    **{(step, "failed"): "rolled_back" for step in ("checked", "stopping", "copying", "starting")},
}


def advance(switch: Switch, happening: Happening, reason: str | None = None) -> Switch:
    step = STEPS[switch.step, happening]
    return replace(
        switch,
        step=step,
        nudges=switch.nudges + (happening == "dropped"),
        reason=reason or switch.reason,
    )


def at_rest(activity: Activity | None, dialog: bool, limited: bool) -> bool:
    """Whether stopping the CLI interrupts nothing. The menu that a limit opens is no work in progress."""
    return activity == "idle" or (activity == "waiting" and dialog and limited)


def objection(
    source: AccountState,
    target: AccountState,
    model: str | None,
    background: bool,
    force: bool,
    now: float,
) -> str | None:
    name = target.account.name
    if source.account.key == target.account.key:
        return f"this session is on {name} already."
    found = trouble(target, None, model, now)
    if found and found.kind == "fault":
        return found.text
    if found and found.kind == "sign_in":
        return f"{found.text}. Run: ctl login {quote(name)}"
    if found and found.kind == "spent":
        return f"{found.text}. See where there is room: ctl usage"
    costs = [found.text] if found else []
    if background:
        costs.append("a background shell would be killed")
    if (login := source.standing.identity.login) and login == target.standing.identity.login:
        costs.append(f"{name} is the same login, with the same limits")
    return (
        f"{' and '.join(costs)}. To switch all the same, add --force."
        if costs and not force
        else None
    )
