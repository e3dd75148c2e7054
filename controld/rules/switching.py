"""The switch machine: `step(switch, observed)` gives the next state and the actions to carry out.

    requested -> checked -> stopping -> copying -> starting -> confirmed -> done
         |          |          |           |          |            |
         +----------+----------+           |          v            v
                    v                      +----> rolled_back <- returning
                called_off

`TRANSITIONS` is the whole truth. A driver carries out the actions, and reports what came of them.
"""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from controld.model import Failure, Step, Switch

CONTINUE = "Continue."
MOST_RESTARTS = 4
DIALOG_AFTER = 4  # Seconds after which a successor without its session must be asking something.
PROMPT_LOST_AFTER = 1.5  # Seconds after which a prompt that began no turn counts as lost.
EXIT_WITHIN = 60  # Seconds that a CLI gets to end.

FINAL: frozenset[Step] = frozenset(["done", "rolled_back", "called_off"])
# In these steps the user may replace the switch by another: no CLI is being stopped or started.
REPLACEABLE: frozenset[Step] = FINAL | {"checked", "confirmed", "at_menu"}
# These steps last only as long as one request, which is made again if the daemon dies in it.
NOT_STORED: frozenset[Step] = frozenset(["requested", "copying", "explaining", "returning"])
STOPS_SUCCESSOR: frozenset[Step] = frozenset(["restarting", "rejected"])
LEADS_TO_A_STOP: frozenset[Step] = STOPS_SUCCESSOR | {"checked", "stopping"}

Action = Literal[
    "check",  # Is there any reason against it? Reports "passed" or "failed".
    "terminate",  # Ask the CLI to end. Reports "signalled".
    "copy",  # Take the session to the target. Reports "copied" or "failed".
    "start_target",  # Start the successor. Reports "failed", "handed_off" or nothing.
    "explain",  # Ask the target's CLI why it ended. Reports "explained".
    "record_rejection",
    "take_back",  # Make the session the source's again. Reports "taken_back" or "failed".
    "resume_source",
    "probe_target",
    "tell_switched",
    "tell_dialog",
    "tell_prompt_lost",
    "tell_called_off",
]
Result = Literal[
    "requested",
    "cancelled",
    "passed",
    "signalled",
    "copied",
    "explained",
    "taken_back",
    "handed_off",
    "failed",
]
Event = (
    Result
    | Literal[
        "at_rest",
        "overdue",
        "holds_session",
        "silent",
        "menu_open",
        "prompt_lost",
        "prompt_lost_again",
        "rejected",
        "moved_on",
        "exited",
        "exited_early",
        "exited_rejected",
        "met_limit",
        "quit",
    ]
)


class Turns(Struct, frozen=True):
    """What the transcript says of the turns of one attempt."""

    started: int = 0
    answered: bool = False
    failure: Failure | None = None
    reason: str = ""

    @property
    def first_was_rejected(self) -> bool:
        """Work that ran is never rolled back, so one answer rules this out."""
        return self.failure == "rejected" and self.started <= 1 and not self.answered


class Reported(Struct, frozen=True):
    """What came of an action, or what the user asked for."""

    now: float
    result: Result
    reason: str | None = None


class Running(Struct, frozen=True):
    """A look at a launch whose parent has not reported an exit."""

    now: float
    alive: bool = True  # Its CLI is confirmed, and still runs.
    at_rest: bool = False  # Stopping it would interrupt nothing.
    session: str | None = None
    waiting: bool = False  # It waits for the user to answer something.
    menu_open: bool = False
    turns: Turns = Turns()
    objection: str | None = None  # Why it must not be stopped after all.
    may_lose_prompt: bool = False
    ready_at: float = 0  # Before then, a CLI without its session is only slow to start.


class Exited(Struct, frozen=True):
    """The CLI has ended, so its transcript is whole."""

    now: float
    status: int | None = None
    by_caller: bool = False  # The caller ended the launch, or the terminal was closed.
    session: str | None = None  # None if nothing was said in it.
    cut_short: bool = False  # A limit ended its last turn.
    turns: Turns = Turns()


Observed = Reported | Running | Exited
Transition = tuple[Step, tuple[Action, ...]]

AWAITING_SUCCESSOR: dict[Event, Transition] = {
    "holds_session": ("confirmed", ("tell_switched",)),
    "exited_early": ("explaining", ("explain",)),
    "exited_rejected": ("returning", ("record_rejection", "take_back")),
    "exited": ("done", ()),
    "quit": ("done", ()),
}
AWAITING_FIRST_ANSWER: dict[Event, Transition] = {
    "moved_on": ("done", ()),
    "rejected": ("rejected", ("terminate",)),
    "exited": ("done", ()),
    "quit": ("done", ()),
}
TRANSITIONS: dict[Step, dict[Event, Transition]] = {
    "requested": {
        "requested": ("requested", ("check",)),
        "passed": ("checked", ()),
        "failed": ("called_off", ()),
        "cancelled": ("called_off", ()),
        "exited": ("called_off", ()),
        "quit": ("called_off", ()),
    },
    "checked": {
        "at_rest": ("stopping", ("terminate",)),
        "met_limit": ("copying", ("copy",)),  # A headless run has ended by itself.
        "failed": ("called_off", ("tell_called_off",)),
        "cancelled": ("called_off", ()),
        "exited": ("called_off", ()),
        "quit": ("called_off", ()),
    },
    "stopping": {
        "at_rest": ("stopping", ("terminate",)),  # A daemon died before it sent the signal.
        "signalled": ("stopping", ()),
        "overdue": ("called_off", ("tell_called_off",)),
        "failed": ("called_off", ("tell_called_off",)),
        "exited": ("copying", ("copy",)),
        "quit": ("called_off", ()),
    },
    "copying": {
        "copied": ("starting", ("start_target",)),
        "failed": ("rolled_back", ("resume_source",)),
    },
    "starting": AWAITING_SUCCESSOR
    | {
        "silent": ("at_dialog", ("tell_dialog",)),
        "handed_off": ("done", ()),  # The successor is a launch of its own.
        "failed": ("returning", ("take_back",)),
    },
    "at_dialog": AWAITING_SUCCESSOR,
    "confirmed": AWAITING_FIRST_ANSWER
    | {
        "menu_open": ("at_menu", ("probe_target",)),  # The target may be out of room as well.
        "prompt_lost": ("restarting", ("terminate",)),
        "prompt_lost_again": ("done", ("tell_prompt_lost",)),
    },
    "at_menu": AWAITING_FIRST_ANSWER,
    "restarting": {
        "at_rest": ("restarting", ("terminate",)),
        "signalled": ("restarting", ()),
        "overdue": ("done", ()),
        "failed": ("done", ("tell_prompt_lost",)),
        "exited": ("starting", ("start_target",)),
        "quit": ("done", ()),
    },
    "rejected": {
        "at_rest": ("rejected", ("terminate",)),
        "signalled": ("rejected", ()),
        "overdue": ("done", ()),
        "failed": ("done", ()),
        "exited_rejected": ("returning", ("record_rejection", "take_back")),
        "exited": ("starting", ("start_target",)),  # It got an answer after all.
        "quit": ("done", ()),
    },
    "explaining": {
        "explained": ("returning", ("take_back",)),
        "failed": ("returning", ("take_back",)),
    },
    "returning": {
        "taken_back": ("rolled_back", ("resume_source",)),
        "failed": ("rolled_back", ("resume_source",)),
    },
    "done": {},
    "rolled_back": {},
    "called_off": {},
}


def while_stopping(switch: Switch, seen: Running) -> Event | None:
    if not seen.alive:
        return None  # Its parent is about to report the exit.
    if seen.now - switch.since > EXIT_WITHIN:
        return "overdue"
    return "at_rest" if seen.at_rest and not switch.signalled else None


def while_starting(switch: Switch, seen: Running) -> Event | None:
    has_session = seen.session is not None and switch.session in (None, seen.session)
    # A turn proves it too, because the user may have gone on to another session since.
    if seen.alive and not seen.waiting and (has_session or seen.turns.started):
        return "holds_session"
    return "silent" if seen.now - max(switch.since, seen.ready_at) > DIALOG_AFTER else None


def while_confirmed(switch: Switch, seen: Running) -> Event | None:
    """The successor holds the session. Its service may yet reject it, or it may lose the prompt."""
    turns = seen.turns
    in_other_session = seen.session is not None and switch.session != seen.session
    if in_other_session or switch.session is None:
        return "moved_on"
    if turns.first_was_rejected:
        return "rejected" if seen.at_rest else None
    if turns.answered or turns.failure or turns.started > 1:
        return "moved_on"
    if not switch.carry_on:
        return None
    if seen.menu_open:
        return "menu_open"
    waited_enough = seen.now - switch.since > PROMPT_LOST_AFTER * 2**switch.restarts
    if seen.may_lose_prompt and not turns.started and seen.at_rest and waited_enough:
        return "prompt_lost" if switch.restarts < MOST_RESTARTS else "prompt_lost_again"
    return None


def event_while_running(switch: Switch, seen: Running) -> Event | None:
    match switch.step:
        case "checked" if seen.alive and seen.at_rest:
            return "failed" if seen.objection else "at_rest"
        case "stopping" | "restarting" | "rejected":
            return while_stopping(switch, seen)
        case "starting" | "at_dialog":
            return while_starting(switch, seen)
        case "confirmed" | "at_menu" if seen.alive:
            return while_confirmed(switch, seen)
    return None


def event_at_exit(switch: Switch, exited: Exited) -> Event:
    if exited.by_caller:
        return "quit"
    if switch.step == "checked" and switch.headless:
        return "met_limit"
    if switch.step in ("starting", "at_dialog", "rejected"):
        if exited.turns.first_was_rejected:
            return "exited_rejected"
        if not exited.turns.started and not exited.turns.answered:
            # After a rejection, no turn shows if a daemon died just after taking the session back.
            return "exited_rejected" if switch.step == "rejected" else "exited_early"
    return "exited"


def event_of(switch: Switch, observed: Observed) -> Event | None:
    if isinstance(observed, Reported):
        return observed.result
    if isinstance(observed, Running):
        return event_while_running(switch, observed)
    return event_at_exit(switch, observed)


def reason_for(event: Event, observed: Observed) -> str | None:
    """What to tell the user in place of the reason that the switch had so far."""
    if isinstance(observed, Reported):
        return observed.reason
    if event in ("rejected", "exited_rejected"):
        return observed.turns.reason
    if event == "overdue":
        return f"the CLI did not end within {EXIT_WITHIN} s."
    if isinstance(observed, Running):
        return observed.objection if event == "failed" else None
    if event == "exited_early":
        return f"the CLI ended with status {observed.status} before it had the session."
    return None


def with_facts(switch: Switch, event: Event, observed: Observed) -> Switch:
    """What the switch must remember of an observation, other than its next step."""
    switch = replace(switch, reason=reason_for(event, observed) or switch.reason)
    if event == "signalled":
        return replace(switch, signalled=True)
    if isinstance(observed, Running) and switch.step == "checked":
        return replace(switch, session=observed.session)
    if isinstance(observed, Exited) and switch.step in ("checked", "stopping"):
        # Only now can a session count as empty: a CLI is idle before its turn is on disk.
        carry_on = observed.cut_short and observed.session is not None
        return replace(switch, session=observed.session, carry_on=carry_on)
    if isinstance(observed, Exited) and event == "exited" and switch.step in STOPS_SUCCESSOR:
        # "Continue." is sent again only if the whole transcript shows that it never arrived.
        carry_on = switch.carry_on and not observed.turns.started
        # Once work has run on the target, a rollback must not leave it.
        source = switch.target if observed.turns.answered else switch.source
        return replace(switch, source=source, carry_on=carry_on, restarts=switch.restarts + 1)
    return switch


def step(switch: Switch, observed: Observed) -> tuple[Switch, tuple[Action, ...]]:
    """An observation that means nothing in the current step changes nothing."""
    event = event_of(switch, observed)
    if event is None or event not in TRANSITIONS[switch.step]:
        return switch, ()
    next_step, actions = TRANSITIONS[switch.step][event]
    switch = with_facts(switch, event, observed)
    if next_step != switch.step:
        switch = replace(switch, step=next_step, since=observed.now, signalled=False)
    return switch, actions


def is_under_way(switch: Switch | None) -> bool:
    """Whether the launch is between two accounts, or waits to leave its own."""
    return switch is not None and (switch.step == "checked" or switch.step not in REPLACEABLE)


def must_be_stored(before: Switch, after: Switch) -> bool:
    """Whether another daemon would need this step, to go on from the attempt's files.

    The steps that follow an exit are not stored. They end in a plan, whose receipt holds the
    switch, and a parent that gets no plan reports the exit again.
    """
    if after.headless or after.step == before.step or after.step in NOT_STORED:
        return False
    if before.step == "requested":
        return after.step == "checked"
    return before.step not in NOT_STORED and after.step != "starting"
