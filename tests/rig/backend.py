"""What the two mock backends have in common: subscriptions that a test can steer, and a record of the turns.

Words in a prompt steer the reply: `RUN:<command>` asks for a shell tool call, `RUNBG:` for one in the background,
`SLOW:<seconds>` holds the reply back, and `SAY:<text>` is the answer.
"""

import collections
import dataclasses
import itertools
import re
import time


@dataclasses.dataclass
class Subscription:
    # ok, limit, weekly, model_limit, throttled, overloaded, billing, revoked, foreign (refuses another's reasoning)
    mode: str = "ok"
    after_tool: str | None = None  # The mode that takes over once a tool call is sent.
    used: tuple = (23, 41)  # Percent of the five-hour and the weekly window.
    reset_in: int = 7200
    extra: bool = False  # Paid usage with room, past the windows.
    models: tuple = ("mock-model",)
    usage_status: int = 200
    token_delay: float = 0
    refreshes: int = 0  # Refresh tokens work once: this is the number of the one that is valid.
    since: int = dataclasses.field(default_factory=lambda: int(time.time()))

    def windows(self):
        """(percent, reset) of the five-hour and the weekly window. One with a passed reset opens again."""
        if self.mode == "limit" and time.time() >= self.since + self.reset_in:
            self.mode, self.reset_in = "ok", self.reset_in + 18000
        short = 100 if self.mode == "limit" else self.used[0]
        week = 100 if self.mode == "weekly" else self.used[1]
        return (short, self.since + self.reset_in), (week, self.since + 3 * 86400)


@dataclasses.dataclass
class Turn:
    at: float
    account: str
    body: dict
    prompt: str
    status: int = 200


class Backend:
    def __init__(self):
        self.accounts = collections.defaultdict(Subscription)
        self.requests, self.turns, self.serial = [], [], itertools.count(1)

    def answer(self, request):
        name = self.account_of(request)
        self.requests.append((name, request))
        return self.route(request, name, self.accounts[name])

    def refresh(self, token):
        """The account whose refresh token this is, if it is the valid one. It is used up before the reply is sent."""
        name, _, number = token.rpartition("-fake-")[2].rpartition(".")
        account = self.accounts[name]
        if account.mode == "revoked" or int(number) != account.refreshes:
            return None
        account.refreshes += 1
        time.sleep(account.token_delay)
        return name

    def script(self, turn, tool_answered):
        """(command, in the background, text) that the prompt asks for."""
        account = self.accounts[turn.account]
        if not tool_answered:
            if slow := re.search(r"SLOW:(\d+)", turn.prompt):
                time.sleep(int(slow[1]))
            if run := re.search(r"RUN(BG)?:(.+)", turn.prompt):
                account.mode, account.after_tool = account.after_tool or account.mode, None
                return run[2], bool(run[1]), None
        said = re.search(r"SAY:(.+)", turn.prompt)
        return None, False, said[1] if said else f"answered by {turn.account}"
