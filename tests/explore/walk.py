"""What every walk has: two homes, numbered prompts, the accounts' state and a table of actions."""

import collections
import dataclasses
import itertools
import re
import threading
from collections.abc import Callable

from . import oracle
from .homes import ACCOUNTS, Reference, Subject, Violation
from .mocks import Plan


@dataclasses.dataclass(frozen=True)
class Action:
    run: Callable
    weight: float = 1
    choices: tuple = ()  # A step names one of these after a colon.
    only: str | None = None  # This is the provider, if the other has no such action.
    during: frozenset = frozenset()  # Any other unfinished work is finished first.
    possible: Callable = lambda walk: True


@dataclasses.dataclass
class Conversation:
    ids: dict  # It has another id in each home.
    owner: str
    accounts: set  # These have a copy of it.
    shared: bool = False  # Two terminals had it open, so its id no longer names one history.

    def moved_to(self, account):
        self.owner = account
        self.accounts.add(account)


def shell_call(provider, number, before="", background=False):
    """A tool call that leaves one line in the file `effects`."""
    command = f": call-{number}; {before}printf 'out-%s\\n' {number} | tee -a effects"
    if provider == "claude":
        return "Bash", {"command": command, "description": "Work", "run_in_background": background}
    return "exec_command", {"cmd": command, "yield_time_ms": 250 if background else 30000}


def compact(text):
    return "\n".join(line for line in text.splitlines() if line.strip(" │"))


class Walk:
    def __init__(self, setup):
        self.setup, self.provider = setup, setup.provider
        self.reference, self.subject = self.homes = Reference(setup), Subject(setup)
        self.numbers = itertools.count(1)
        self.cut, self.spent = set(), set()
        self.tally = collections.Counter()
        self.checked = 0

    def start(self):
        for home in self.homes:
            home.prepare()

    def close(self):
        for home in self.homes:
            home.close()

    def plan(self, tool=None, held=False, limit=None):
        """Numbers a new prompt. `tool` makes its tool call from that number."""
        number = next(self.numbers)
        for home in self.homes:
            home.service.plans[number] = Plan(
                tool and tool(number), gate=threading.Event() if held else None
            )
        plan = self.subject.service.plans[number]
        if tool:
            plan.limit_after_tool = limit
        else:
            plan.limit_at_once = limit
        return number

    def with_room(self, current):
        return [name for name in ACCOUNTS if name != current and name not in self.spent]

    def target(self, wanted, current):
        """A step must work without the steps before it, so it may get another account."""
        others = self.with_room(current)
        return wanted if wanted in others else others[0]

    def may_start_on(self, account):
        """The walk lifts each limit once it is past it, and turnout may or may not know that."""
        return set(ACCOUNTS) if self.setup.pooled and account in self.spent else {account}

    def set_limit(self, account, mode):
        self.subject.service.accounts[account].mode = mode

    def move(self, conversation, target):
        session = conversation.ids[self.subject]
        done = self.subject.run("ctl", "move", session, f"{self.provider}:{target}")
        self.tally["moves asked"] += 1
        if done.returncode == 0:
            self.tally["moves made"] += 1
            conversation.moved_to(target)
        else:
            self.note_decline(done.stderr)

    def note_decline(self, reason):
        if "Traceback" in reason:
            raise Violation("crash", reason)
        general = re.sub(r"\b[0-9a-f-]{8,}\b", "ID", " ".join(reason.split()))
        self.tally[f"declined: {general[:160]}"] += 1

    def check_prompt(self, number):
        seen, expected = self.subject.answer(number), self.reference.answer(number)
        oracle.check_conversation(seen, expected, self.cut)
        oracle.check_settings(seen.settings, expected.settings)

    def check_log(self, payers):
        """Checks all that was sent since the last call."""
        log = list(self.subject.service.log)
        fresh, self.checked = log[self.checked :], len(log)
        oracle.check_payer(fresh, payers)
        oracle.check_nothing_added(fresh, self.reference.service.log, self.cut)
        oracle.check_done_once(log, self.subject.effects(), self.reference.effects())

    def describe(self):
        """What a person needs to see after a failure."""
        parts = [self.subject.run("ctl", name).stdout for name in ("ps", "history")]
        for home in self.homes:
            label = "with turnout" if home is self.subject else "without turnout"
            parts += [f"--- A terminal {label}\n{compact(each.text)}" for each in home.terminals]
            parts.append(f"--- The last requests {label}")
            for seen in home.service.log[-6:]:
                outcome = "refused" if seen.refused else "accepted"
                marks = " ".join(seen.marks)
                parts.append(
                    f"{seen.account} {seen.session[-6:]} {seen.purpose} {outcome}: {marks}"
                )
        return "\n".join(parts)
