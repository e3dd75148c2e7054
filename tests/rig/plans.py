"""The states that real subscriptions are known to have, each with the source of its shape.

No state was recorded from a live service by this project. A source that begins with `schema:` is a
type of the pinned CLIs: from `codex app-server generate-ts`, or from the Agent SDK's `sdk.d.ts`.
The others are public reports on GitHub that quote a payload.
"""

import contextlib
import dataclasses
import json

import psutil

from .openai import SPARK
from .terminal import eventually


@dataclasses.dataclass
class State:
    provider: str
    name: str
    source: str
    settings: dict  # Fields of `backend.Subscription`.
    model: str | None = None  # The model whose own limit is reached.

    def apply(self, mock, account):
        """Call this before signing in, because a login names its plan."""
        vars(mock.accounts[account]).update(self.settings)


def state(provider, name, source, model=None, **settings):
    return State(provider, name, source, settings, model)


def with_windows(provider, plan, source):
    """The states of every plan that has a five-hour and a weekly window."""
    variants = {
        "room": {},
        "nearly-full": {"used": (99, 99)},
        "limit": {"mode": "limit"},
        "weekly": {"mode": "weekly"},
        "paid-unused": {"extra": True},
        "paying": {"mode": "limit", "extra": True},
        "paid-empty": {"extra": True, "paid": "empty"},
        "limit-paid-empty": {"mode": "limit", "extra": True, "paid": "empty"},
    }
    # On a personal ChatGPT plan there is no cap, only a balance.
    if provider == "claude" or plan not in ("plus", "pro"):
        variants["paid-capped"] = {"extra": True, "paid": "capped"}
        variants["limit-paid-capped"] = {"mode": "limit", "extra": True, "paid": "capped"}
    return [
        state(provider, f"{plan}-{name}", source, plan=plan, **settings)
        for name, settings in variants.items()
    ]


def metered(provider, plan, source):
    """The states of a plan with no windows, on which all usage is paid."""
    return [
        state(provider, f"{plan}-metered-{paid}", source, plan=plan, metered=True, paid=paid)
        for paid in ("room", "capped", "empty")
    ]


CLAUDE_SCHEMA = "schema: SDKControlGetUsageResponse, SDKRateLimitInfo"
CODEX_SCHEMA = "schema: GetAccountRateLimitsResponse, RateLimitReachedType"
WITH_SPARK = {"plan": "pro", "models": ("mock-model", SPARK)}
STATES = [
    *with_windows("claude", "pro", CLAUDE_SCHEMA),
    *with_windows("claude", "max", CLAUDE_SCHEMA),
    *with_windows("claude", "team", f"{CLAUDE_SCHEMA}; router-for-me/CLIProxyAPI#5915"),
    *with_windows("claude", "enterprise", f"{CLAUDE_SCHEMA}; anthropics/claude-code#84443"),
    *metered("claude", "enterprise", f"{CLAUDE_SCHEMA}; anthropics/claude-code#84443"),
    state("claude", "max-opus-week", CLAUDE_SCHEMA, model="opus", mode="model_limit"),
    state(
        "claude",
        "team-fable-week",
        "router-for-me/CLIProxyAPI#5915",
        model="fable",
        plan="team",
        mode="fable_limit",
        extra=True,
        paid="capped",
    ),
    *with_windows("codex", "plus", f"{CODEX_SCHEMA}; can1357/oh-my-pi#12171"),
    *with_windows("codex", "pro", f"{CODEX_SCHEMA}; earendil-works/pi#4172"),
    # Business was once called Team, and seats with windows still report that name.
    *with_windows("codex", "team", f"{CODEX_SCHEMA}; diegosouzapw/OmniRoute#13337"),
    *metered("codex", "business", f"{CODEX_SCHEMA}; czpython/druks#245"),
    *metered("codex", "enterprise", f"{CODEX_SCHEMA}; getpaseo/paseo#4383"),
    state(
        "codex",
        "pro-spark-week",
        "getpaseo/paseo#4383",
        model=SPARK,
        mode="model_limit",
        **WITH_SPARK,
    ),
    state("codex", "plus-rounded-up", f"{CODEX_SCHEMA}: ordinaryUsageAllowed", used=(100, 41)),
]


def running_with(world, word):
    """The world's processes that have this word in their command line."""
    found = []
    for process in world.processes():
        with contextlib.suppress(psutil.Error):
            if word in " ".join(process.cmdline()):
                found.append(process)
    return found


def probe_afresh(world, provider, name):
    """The account's row of `ctl usage --refresh`, once Claude's cache has been made too old."""
    if provider == "claude":
        eventually(lambda: not running_with(world, "--safe-mode"))  # A probe writes the cache late.
        folder = world.home if name == "main" else world.dir(provider, name)
        state = json.loads((folder / ".claude.json").read_text())
        if "cachedUsageUtilization" in state:
            state["cachedUsageUtilization"]["fetchedAtMs"] -= 120_000
            (folder / ".claude.json").write_text(json.dumps(state))
    (row,) = world.json("usage", f"{provider}:{name}", "--refresh")["accounts"]
    return row
