"""What the two mock backends share: subscriptions that a test can steer, and a record of the turns.

Words in a prompt steer the reply: `RUN:<command>` asks for a shell tool call, `RUNBG:` for one in
the background, `SLOW:<seconds>` holds the reply back, and `SAY:<text>` is the answer.
`plans.py` lists the states that real subscriptions are known to have, with their sources.
"""

import collections
import dataclasses
import itertools
import re
import time
from typing import Literal

Mode = Literal[
    "ok",
    "limit",
    "weekly",
    "model_limit",  # Opus, or SPARK.
    "fable_limit",
    "throttled",
    "overloaded",
    "billing",
    "revoked",
    "foreign",  # It refuses another account's reasoning.
]


@dataclasses.dataclass
class Subscription:
    mode: Mode = "ok"
    after_tool: Mode | None = None  # The mode that takes over once a tool call is sent.
    used: tuple = (23, 41)  # Percent of the five-hour and the weekly window.
    reset_in: int = 7200
    plan: str | None = None  # As the provider spells it. Set it before signing in.
    extra: bool = False  # Paid usage takes over when a window is full.
    metered: bool = False  # The plan has no windows, and all of its usage is paid.
    paid: Literal["room", "capped", "empty"] = "room"  # Capped by a spend cap, empty of credits.
    usage_lags: bool = False  # The usage endpoint reports room, whatever requests are told.
    models: tuple = ("mock-model",)
    usage_status: int = 200
    token_delay: float = 0
    refreshes: int = 0  # Refresh tokens work once: this is the number of the one that is valid.
    since: int = dataclasses.field(default_factory=lambda: int(time.time()))

    @property
    def can_pay(self):
        return (self.extra or self.metered) and self.paid == "room"

    @property
    def month_end(self):
        return self.since + 20 * 86400

    def as_reported(self):
        """The subscription as its usage endpoint sees it."""
        self.windows()
        return dataclasses.replace(self, mode="ok", paid="room") if self.usage_lags else self

    def windows(self):
        """(percent, reset) of the five-hour and the weekly window. A passed reset opens it."""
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
        """The account whose valid refresh token this is. It is used up before the reply is sent."""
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
