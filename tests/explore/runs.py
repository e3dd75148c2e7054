"""Takes a walk from a seed or from a list of steps, and shortens one that fails."""

import collections
import dataclasses
import random

from . import actions, bills, headless
from .homes import Inconclusive, Violation
from .terminal_walk import TerminalWalk

SWITCHES = ("switch", "/account", "shell-switch", "switch-when-idle", "limit", "move")


@dataclasses.dataclass
class Result:
    steps: list
    tally: collections.Counter
    failure: Violation | Inconclusive | None = None
    scene: str = ""  # This is what the screens, `ctl` and the mocks showed at the failure.


def actions_of(setup):
    return (headless if setup.headless else actions).ACTIONS[setup.provider]


def random_steps(seed, count, table):
    """Chooses each step for the walk as it then is. Faults show where a switch follows a change."""

    def choose(walk):
        chance, previous = random.Random(seed), None
        # Each walk favours a few actions, so that it combines them in many ways.
        taste = {name: chance.choice((0.3, 0.3, 1, 4)) for name in table}
        for _ in range(count):
            weights = {}
            for name, action in table.items():
                if not action.possible(walk):
                    continue
                weights[name] = action.weight * (1 if name in ("say", *SWITCHES) else taste[name])
                if walk.unfinished and walk.unfinished <= action.during:
                    weights[name] *= 3
                if name in SWITCHES:
                    weights[name] *= 0.3 if previous in SWITCHES else 1.5
                if name == "say":
                    weights[name] *= 3 if previous in SWITCHES else 0.3
            if not weights:
                return
            (previous,) = chance.choices(list(weights), list(weights.values()))
            choices = table[previous].choices
            yield f"{previous}:{chance.choice(choices)}" if choices else previous

    return choose


def take(setup, steps, on_step=lambda step: None):
    """One walk in new homes. `steps` is a list, or a function that gives steps for a walk."""
    walk = headless.HeadlessWalk(setup) if setup.headless else TerminalWalk(setup)
    table = actions_of(setup)
    result = Result([], walk.tally)
    try:
        walk.start()
        for step in steps(walk) if callable(steps) else steps:
            result.steps.append(step)
            on_step(step)
            name, *choice = step.split(":")
            walk.perform(table[name], *choice)
        walk.end()
        bills.check(walk)
    except (Violation, Inconclusive) as failure:
        result.failure, result.scene = failure, walk.describe()
    finally:
        walk.close()
    return result


def shorten(result, replay, attempts):
    """Drops ever smaller runs of steps for as long as the same check fails."""
    check, tried = result.failure.check, {tuple(result.steps)}

    def candidates(steps):
        # The cause is mostly in the last few steps, and short lists are quick to try.
        for length in 2, 4, 8:
            yield steps[-length:]
        size = len(steps) // 2
        while size:
            for start in range(0, len(steps), size):
                yield steps[:start] + steps[start + size :]
            size //= 2

    for _ in range(attempts):
        steps = next((each for each in candidates(result.steps) if tuple(each) not in tried), None)
        if steps is None:
            break
        tried.add(tuple(steps))
        again = replay(steps)
        if isinstance(again.failure, Violation) and again.failure.check == check:
            result = again
            tried.add(tuple(result.steps))
    return result
