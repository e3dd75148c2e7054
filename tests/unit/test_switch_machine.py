"""The switch machine: every state against every observation, and a simulation with crashes."""

import collections
import random
from typing import get_args

import pytest
from msgspec.structs import replace

from controld.model import Step, Switch
from controld.rules import switching
from controld.rules.switching import Exited, Reported, Running, Turns

REJECTED = Turns(started=1, failure="rejected", reason="not yours")
IDLE = Running(1, at_rest=True, session="s")
OBSERVATIONS = {
    **{result: Reported(1, result) for result in get_args(switching.Result)},
    "idle": IDLE,
    "idle, with an objection": replace(IDLE, objection="no room"),
    "busy": Running(1, session="s", turns=Turns(started=1)),
    "no session yet": Running(1),
    "no session for long": Running(30),
    "at a menu": Running(1, session="s", waiting=True, menu_open=True),
    "idle for long": replace(IDLE, now=30, may_lose_prompt=True),
    "still there after a minute": Running(99, session="s"),
    "in another session": replace(IDLE, session="t"),
    "answered": replace(IDLE, turns=Turns(started=1, answered=True)),
    "rejected": replace(IDLE, turns=REJECTED),
    "gone": replace(IDLE, alive=False),
    "exit": Exited(1, 143, session="s"),
    "exit after a turn": Exited(1, 0, session="s", turns=Turns(started=1, answered=True)),
    "exit after a rejection": Exited(1, 1, session="s", turns=REJECTED),
    "ended by the caller": Exited(1, 143, by_caller=True),
}
EXITS = "exit", "exit after a turn", "exit after a rejection"
AT_REST = "idle", "idle for long", "in another session", "answered", "rejected"
HOLDING = (
    "idle",
    "idle, with an objection",
    "busy",
    "idle for long",
    "still there after a minute",
    "answered",
    "rejected",
)
BY_CALLER = "ended by the caller"
TAKE_BACK = "returning record_rejection take_back"
SUCCESSOR = {
    HOLDING: "confirmed tell_switched",
    "exit": "explaining explain",
    "exit after a rejection": TAKE_BACK,
    ("exit after a turn", BY_CALLER): "done",
}
FIRST_ANSWER = {
    ("in another session", "answered", *EXITS, BY_CALLER): "done",
    "rejected": "rejected terminate",
}
# The next step and the actions. Whatever is not listed must change nothing.
EXPECTED = {
    "requested": {
        "requested": "requested check",
        "passed": "checked",
        ("failed", "cancelled", *EXITS, BY_CALLER): "called_off",
    },
    "checked": {
        AT_REST: "stopping terminate",
        ("failed", "idle, with an objection"): "called_off tell_called_off",
        ("cancelled", *EXITS, BY_CALLER): "called_off",
    },
    "stopping": {
        (*AT_REST, "idle, with an objection"): "stopping terminate",
        ("failed", "still there after a minute"): "called_off tell_called_off",
        EXITS: "copying copy",
        BY_CALLER: "called_off",
    },
    "copying": {"copied": "starting start_target", "failed": "rolled_back resume_source"},
    "starting": SUCCESSOR
    | {"no session for long": "at_dialog tell_dialog", "failed": "returning take_back"}
    | {"handed_off": "done"},
    "at_dialog": SUCCESSOR,
    "confirmed": FIRST_ANSWER
    | {"at a menu": "at_menu probe_target", "idle for long": "restarting terminate"},
    "at_menu": FIRST_ANSWER,
    "restarting": {
        (*AT_REST, "idle, with an objection"): "restarting terminate",
        ("still there after a minute", BY_CALLER): "done",
        "failed": "done tell_prompt_lost",
        EXITS: "starting start_target",
    },
    "rejected": {
        (*AT_REST, "idle, with an objection"): "rejected terminate",
        ("still there after a minute", "failed", BY_CALLER): "done",
        ("exit", "exit after a rejection"): TAKE_BACK,
        "exit after a turn": "starting start_target",
    },
    "explaining": {("explained", "failed"): "returning take_back"},
    "returning": {("taken_back", "failed"): "rolled_back resume_source"},
    "done": {},
    "rolled_back": {},
    "called_off": {},
}


def switch_in(step, **fields):
    return Switch("a", "b", step, **{"session": "s", "carry_on": True} | fields)


@pytest.mark.parametrize("step", get_args(Step))
def test_every_state_and_observation(step):
    expected = dict.fromkeys(OBSERVATIONS, step)
    for names, result in EXPECTED[step].items():
        expected |= dict.fromkeys([names] if isinstance(names, str) else names, result)
    found = {}
    for name, observed in OBSERVATIONS.items():
        switch, actions = switching.step(switch_in(step), observed)
        found[name] = " ".join([switch.step, *actions])
    assert found == expected


def test_a_headless_run_is_copied_when_it_has_ended_by_itself():
    exited = Exited(1, 1, session="s", cut_short=True)
    switch, actions = switching.step(switch_in("checked", headless=True, carry_on=False), exited)
    assert (switch.step, switch.carry_on, actions) == ("copying", True, ("copy",))


def test_a_cli_is_signalled_once():
    switch, _ = switching.step(switch_in("stopping"), Reported(1, "signalled"))
    assert switching.step(switch, IDLE) == (switch, ())


@pytest.mark.parametrize("session", ["s", None])
@pytest.mark.parametrize("cut_short", [True, False])
def test_continue_is_for_a_turn_that_a_limit_cut(session, cut_short):
    exited = Exited(1, 143, session=session, cut_short=cut_short)
    switch, _ = switching.step(switch_in("stopping"), exited)
    assert (switch.session, switch.carry_on) == (session, cut_short and session == "s")


def test_a_prompt_is_given_up_on_after_some_restarts():
    switch = switch_in("confirmed", restarts=switching.MOST_RESTARTS)
    switch, actions = switching.step(switch, replace(IDLE, now=999, may_lose_prompt=True))
    assert (switch.step, actions) == ("done", ("tell_prompt_lost",))


def test_a_switch_is_confirmed_only_by_way_of_its_successor():
    sources = {
        step
        for step, transitions in switching.TRANSITIONS.items()
        if any(next_step == "confirmed" for next_step, _ in transitions.values())
    }
    assert sources == {"starting", "at_dialog"}


class CrashError(Exception):
    """The daemon dies. What is on disk and the processes stay."""


class Simulation:
    """A launch, its waiting parent and a daemon that may die before or after any effect."""

    def __init__(self, rng):
        self.rng, self.now, self.calm = rng, 0.0, False
        self.account, self.owner, self.session = "a", "a", "s"
        self.running, self.signalled, self.busy = True, False, False
        self.turns, self.prompt, self.cut_short = Turns(), False, True
        self.in_receipt = self.on_disk = self.switch = None
        self.continues, self.steps = 0, set()

    def chance(self, probability):
        return not self.calm and self.rng.random() < probability

    def maybe_crash(self):
        if self.chance(0.06):
            raise CrashError

    def feed(self, observed):
        while observed and self.switch:
            before = self.switch
            self.switch, actions = switching.step(before, observed)
            self.steps.add(self.switch.step)
            self.maybe_crash()
            if switching.must_be_stored(before, self.switch):
                self.on_disk = self.switch
            observed = None
            for action in actions:
                self.maybe_crash()
                result = self.perform(action, self.switch)
                observed = result and Reported(self.now, result)
                self.maybe_crash()

    def perform(self, action, switch):
        if action in ("check", "copy", "start_target") and self.chance(0.1):
            return "failed"
        match action:
            case "check":
                return "passed"
            case "terminate":
                assert not self.busy, "a turn was interrupted"
                self.signalled = True
                return "signalled"
            case "copy":
                assert not self.running, "a running session was copied"
                self.owner = switch.target
                return "copied"
            case "explain":
                return "explained"
            case "take_back":
                assert self.account == switch.source or not self.turns.answered, "work is lost"
                self.owner = switch.source
                return "taken_back"
            case "start_target":
                self.start(switch.target, switch, switch.carry_on)
            case "resume_source":
                self.start(switch.source, switch, False)
        return None

    def start(self, account, switch, prompt):
        assert not self.running, "two CLIs run at once"
        self.account, self.in_receipt, self.on_disk = account, switch, None
        self.running, self.signalled, self.turns, self.prompt = True, False, Turns(), prompt
        self.owner = account  # The daemon records this when it sees the CLI hold the session.
        self.switch = switch

    def cli_acts(self):
        if not self.running:
            return
        if self.signalled:
            self.running = self.signalled = False
        elif self.prompt:
            self.prompt = False
            if not self.chance(0.4):  # Otherwise it has lost the prompt.
                self.continues += 1
                self.begin_turn()
        elif self.busy:
            self.busy = False
            was_moved = self.account != "a" and self.turns.started == 1
            rejected = was_moved and self.chance(0.4)
            self.turns = REJECTED if rejected else replace(self.turns, answered=True)
        elif self.in_receipt and self.switch.step == "starting" and not self.turns.started:
            self.running = not self.chance(0.3)  # A successor may fail to start.

    def begin_turn(self):
        self.busy, self.cut_short = True, False
        self.turns = replace(self.turns, started=self.turns.started + 1, failure=None)

    def daemon_looks(self):
        if self.running:
            idle = not self.busy and not self.prompt
            seen = Running(self.now, True, idle, self.session, turns=self.turns)
            self.feed(replace(seen, may_lose_prompt=True))
        else:
            exited = Exited(self.now, 143, False, self.session, self.cut_short, self.turns)
            self.feed(exited)
            assert self.running, f"the launch was lost in {self.switch}"

    def user_asks(self):
        previous = self.switch
        if self.running and (not previous or previous.step in switching.REPLACEABLE):
            target = self.rng.choice([name for name in "abc" if name != self.account])
            self.switch = Switch(self.account, target)
            self.feed(Reported(self.now, "requested"))
            if self.switch.step == "called_off":
                self.switch = previous

    def user_cancels(self):
        self.feed(Reported(self.now, "cancelled"))

    def user_talks(self):
        if self.running and not self.signalled and not self.busy and not self.prompt:
            self.begin_turn()

    def user_starts_new_session(self):
        confirmed = self.switch and self.switch.step in switching.REPLACEABLE
        if self.running and confirmed and not self.busy and not self.prompt:
            self.session, self.turns, self.cut_short = self.session + "'", Turns(), False

    def tick(self, act):
        self.now += self.rng.uniform(0, 1)
        try:
            act()
        except CrashError:
            self.switch = self.on_disk or self.in_receipt


def test_any_order_of_events_ends_with_one_cli_and_at_most_one_continue():
    endings, steps = collections.Counter(), set()
    for seed in range(3000):
        world = Simulation(random.Random(seed))
        acts = [world.cli_acts, world.daemon_looks] * 8 + [world.user_asks] * 2
        acts += [world.user_cancels, world.user_talks, world.user_starts_new_session]
        for _ in range(40):
            world.tick(world.rng.choice(acts))
        world.calm = True
        for _ in range(20):
            for act in world.daemon_looks, world.cli_acts:
                world.tick(act)
        # A successor that nobody talks to stays "confirmed". The user's next turn ends that.
        for act in world.user_talks, world.cli_acts, world.daemon_looks:
            world.tick(act)
        step = world.switch.step if world.switch else "called_off"
        assert step in switching.FINAL and world.running and not world.signalled, seed
        assert world.continues <= 1 and world.owner == world.account, seed
        endings[step] += 1
        steps |= world.steps
    assert min(endings[step] for step in switching.FINAL) > 100
    assert steps >= set(get_args(Step)) - {"at_menu", "at_dialog"}
