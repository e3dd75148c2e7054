"""The things that turnout speaks of. Times are seconds since the epoch."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct, field

from controld.spelling import fold

Origin = Literal[
    "named", "environment", "session", "directory", "parent", "default", "standard", "override"
]
Mode = Literal["manual", "offer", "auto"]
Activity = Literal["busy", "idle", "waiting"]
ShareItem = Literal["setup", "preferences", "plugins", "mcp", "memory", "settings", "history"]
Failure = Literal["limit", "model_limit", "signed_out", "rejected", "other"]
# The states of a switch. controld/rules/switching.py has the transitions.
Step = Literal[
    "requested",
    "checked",  # It waits until the session is idle.
    "stopping",
    "copying",
    "starting",
    "at_dialog",  # The successor is asking the user something.
    "confirmed",  # The successor holds the session, and has had no answer yet.
    "at_menu",  # The same, with a menu open.
    "restarting",  # The successor lost the prompt, and is stopped to get it again.
    "rejected",  # The target's service refused the conversation, and the successor is stopped.
    "explaining",
    "returning",
    "done",
    "rolled_back",
    "called_off",  # It ended before anything was stopped.
]
EventKind = Literal[
    "launch",
    "exec",
    "end",
    "fallback",
    "threshold",
    "limit",
    "model_limit",
    "reset",
    "signed_out",
    "offer",
    "no_room",
    "switch",
    "move",
    "handoff",
    "rollback",
    "refusal",
    "skip",
    "wait",
    "resume",
    "threshold",
    "reset",
    "model_limit",
    "signed_out",
    "test",
    "mismatch",
    "fault",
    "test",
]

STANDARD = "main"
THRESHOLD = 98  # Percent.


class Identity(Struct, frozen=True):
    login: str | None = None  # The user and organisation ids together. Never the email.
    email: str | None = None
    organization: str | None = None
    plan: str | None = None

    @property
    def organization_id(self) -> str | None:
        return self.login and self.login.partition("/")[2]


def login_of(user: object, organization: object) -> str | None:
    return f"{user}/{organization}" if user else None


class Account(Struct, frozen=True):
    provider: str
    name: str
    dir: str
    real: str  # `dir` with its links resolved, which is what tells two accounts apart.
    value: str | None  # The bytes of the provider's variable. None leaves it unset.
    adopted: bool = True
    colour: int = 0
    share: tuple[ShareItem, ...] = ()
    source: str = STANDARD  # The account that it shares with.
    history_peers: tuple[str, ...] = ()  # The dirs of the accounts that share its conversations.

    @property
    def key(self) -> str:
        return f"{self.provider}:{self.real}"

    @property
    def full_name(self) -> str:
        return f"{self.provider}:{self.name}"


class SignInState(Struct, frozen=True):
    """Who is signed in to an account, as far as is known."""

    identity: Identity = Identity()
    signed_in: bool | None = None
    signing_in: bool = False
    fault: str | None = None  # Why nothing may run on it, with the remedy.
    changed: bool = False  # The fault is that another login is there than before.


class AccountEntry(Struct, frozen=True):
    dir: str | None = None
    share: tuple[ShareItem, ...] = ()
    source: str = STANDARD


class Binding(Struct, frozen=True):
    """An account for each provider that it names: a directory's binding, or a default."""

    accounts: dict[str, str]
    strict: bool = False

    def names(self, account: Account) -> bool:
        return fold(self.accounts.get(account.provider, "")) == fold(account.name)


class Pool(Struct, frozen=True):
    name: str
    members: dict[str, tuple[str, ...]]
    mode: Mode = "offer"
    threshold: float = THRESHOLD
    model_limits: bool = False  # One model's limit moves work as the whole account's does.


class Alerts(Struct, frozen=True):
    command: tuple[str, ...]
    on: tuple[str, ...] | None = None  # Kinds of event. None stands for the default ones.


class Config(Struct, frozen=True):
    accounts: dict[str, dict[str, AccountEntry]] = {}
    defaults: dict[str, Binding] = {}
    bindings: dict[str, Binding] = {}
    pools: dict[str, Pool] = {}
    removed: tuple[str, ...] = ()
    alerts: Alerts | None = None
    switchable: bool = True  # A terminal session outside any pool can be switched in place too.

    def uses(self) -> Iterator[tuple[str, str, str]]:
        """Each provider and account name that a rule depends on, and that rule."""
        for provider, default in self.defaults.items():
            yield provider, default.accounts[provider], "the default"
        for path, binding in self.bindings.items():
            for provider, name in binding.accounts.items():
                yield provider, name, f"the binding of {path}"
        for pool in self.pools.values():
            for provider, names in pool.members.items():
                yield from ((provider, name, f"pool {pool.name}") for name in names)


class Window(Struct, frozen=True):
    name: str
    used_percent: float | None
    minutes: int | None = None
    model: str | None = None
    resets_at: float | None = None
    # Whether the whole account is out when this window is full. Not so for paid extras, a model's
    # own window and one that turnout does not know.
    account_wide: bool = field(default=True, name="binding")
    detail: str | None = None
    at: float = 0


class LimitHit(Struct, frozen=True):
    """A real request that the provider refused for a limit."""

    at: float
    until: float | None = None
    model: str | None = None  # Set where the limit is one model's own.
    count: int = 1  # How many came in a row.
    confirmed: bool = False  # A later probe showed the limit too.
    doubted: bool = False  # A later probe showed room, and the next request will tell.


class Reading(Struct, frozen=True):
    """One piece of evidence, dated by when the provider gave it. None says nothing."""

    at: float
    windows: tuple[Window, ...] = ()
    complete: bool = False  # It lists every window, so that one which it leaves out is gone.
    allowed: bool | None = None
    extra: bool | None = None  # Paid usage with room.
    models: tuple[str, ...] | None = None
    hit: LimitHit | None = None
    served: str | None = None  # A model that answered a request sent after `at`.
    undated: bool = False  # The figures were seen at `at`, but may be much older.


class Usage(Struct, frozen=True):
    """All evidence about one login, merged."""

    windows: tuple[Window, ...] = ()
    read_at: float | None = None
    complete_at: float = 0
    allowed: bool | None = None
    allowed_at: float = 0
    extra: bool = False
    extra_at: float = 0
    models: tuple[str, ...] | None = None
    hits: tuple[LimitHit, ...] = ()  # At most one for the account, and one for each model.
    spent_since: float | None = None  # Set from the event that says "limit" to that of its reset.
    warned: tuple[str, ...] = ()  # The windows whose high figure has had its event.


class ProbeResult(Struct, frozen=True):
    signed_in: bool | None = None
    identity: Identity | None = None
    reading: Reading | None = None
    error: str | None = None


class Invocation(Struct, frozen=True):
    """What a command line asks of its CLI."""

    kind: Literal["terminal", "headless", "server", "command"]
    session: str | None = None  # The id of the session that it acts on.
    agent: str | None = None  # The id of the background agent that it acts on.
    latest: bool = False  # It acts on the newest one.
    anywhere: bool = False  # The newest of any directory.
    scripted_too: bool = False  # The newest, counting those of headless runs.
    picks: bool = False  # It acts on one that only the CLI can resolve, by name or from a list.
    fork: bool = False
    new_session: str | None = None  # The id that it gives a new one.
    model: str | None = None
    cwd: str | None = None
    aimed: str | None = None  # The flag that aims it at another service.
    restartable: bool = False  # Every flag is known, and there will be a session to resume.

    @property
    def resumes(self) -> bool:
        return bool(self.session or self.latest or self.picks)


class Override(Struct, frozen=True):
    causes: tuple[str, ...]  # Names of variables or flags. Never values.
    elsewhere: bool  # It goes to another service, and does not merely outrank the login.


class Stream(Struct, frozen=True):
    """How the waiting parent treats one output stream of a headless run."""

    fd: int
    hold_all: bool = False  # Only the last attempt's is shown.
    # A line with one of these is dropped, if only such lines follow it and the run goes on.
    hold: tuple[str, ...] = ()
    # A line with one of these starts a run, so it is dropped from every attempt but the first.
    once: tuple[str, ...] = ()
    session_after: str = ""  # What comes before the session's id.


class Progress(Struct):
    """What a transcript has told so far about one attempt."""

    since: float  # Older lines belong to earlier attempts.
    saw_earlier_turn: bool = False  # So no line of this attempt was skipped.
    busy: bool = False
    in_turn: bool = False  # The model is at work, and not just a shell command of the user's.
    settles_at: float = 0  # Until then the CLI may still send a message that was queued.
    started: int = 0  # Turns.
    first_turn_at: float | None = None
    answered: int = 0  # Replies of the model.
    failure: Failure | None = None  # How the last turn ended.
    reason: str = ""
    retrying: bool = False  # The CLI calls itself busy, but only waits for a limit to reset.
    model: str | None = None
    model_chosen: str | None = None  # By the user, since the last answer.
    model_at: float = 0  # When the model last answered or was chosen.
    effort: str | None = None
    effort_at: float = 0
    permissions: str | None = None
    payer: str | None = None  # What pays for its requests, if that is known to be no login.
    cwd: str | None = None
    readings: list[Reading] = []
    last_reading: Reading | None = None  # The newest of the current turn.


class Observation(Struct, frozen=True):
    """The session that a running CLI holds."""

    session: str | None = None
    transcript: str | None = None
    activity: Activity | None = None  # None leaves it to the transcript.
    menu_open: bool = False  # What it waits at is a menu, and no permission request.
    background: bool = False
    saved: bool = False  # Its transcript has been seen to exist.
    worker: str | None = None  # The session of the background process that does its work.
    unknown: str | None = None  # Why the session or its state cannot be told, as a sentence.
    # The pid of the shared server that holds its session: 0 until that runs, None if it uses none.
    server: int | None = None
    ready_at: float = 0  # Before then, a CLI without its session is only slow to start.
    seen_until: float = 0  # When a session was last opened or used there, as of this look.
    watched: tuple[str, ...] = ()  # More files whose change would change this observation.


class Summary(Struct, frozen=True, array_like=True, gc=False):
    cwd: str | None = None
    title: str | None = None
    creator: str | None = None  # A login.
    scripted: bool = False
    hidden: bool = False  # A sub-agent's, or one without a message.


class Switch(Struct, frozen=True):
    source: str  # Account keys, which outlive a rename.
    target: str
    step: Step = "requested"
    automatic: bool = False
    force: bool = False
    carry_on: bool = False  # A limit cut the last turn short.
    restarts: int = field(default=0, name="nudges")  # Of the successor, after it lost the prompt.
    session: str | None = None
    reason: str = ""
    id: str = ""
    headless: bool = False
    handoff: bool = False  # The target is the other provider's, so it gets a fresh session.
    since: float = 0  # When it entered its step.
    signalled: bool = False  # The CLI has been asked to end in this step.


class Receipt(Struct, frozen=True, omit_defaults=True):
    """One attempt of a launch. It never holds arguments or the environment."""

    id: str
    provider: str
    origin: Origin
    pid: int
    at: float
    binary: str
    kind: str
    version: int
    birth: float | None = None
    account: str | None = None
    key: str | None = None
    value: str | None = None
    why: str = ""
    cwd: str | None = None
    tmux: tuple[str, str] | None = None  # The server's socket, and the pane.
    tty: str | None = None
    zone: str | None = None  # The caller's TZ.
    session: str | None = None
    resumes: bool = False
    model: str | None = None
    chosen: bool = False
    pool: str | None = None
    mode: Mode | None = None  # As TURNOUT_MODE set it.
    movable: bool = False
    only: str | None = None  # The strict rule that keeps it on its account.
    fallback: tuple[str, str] | None = None  # The account that it avoided, and why.
    passed: tuple[str, ...] = ()  # Other tools' shims that handed it back.
    dropped: tuple[str, ...] = ()  # Variables that would have outranked the login.
    wrapped: bool = False
    child: int | None = None
    attempt: int = 0
    began: float | None = None  # The start of the first attempt.
    deadline: float | None = None
    asleep: bool = False
    wake_at: float | None = None
    label: str | None = None  # TURNOUT_LABEL.
    tried: tuple[str, ...] = ()
    left: tuple[tuple[str, float], ...] = ()  # Accounts that it left by itself, and when.
    switch: Switch | None = None  # The one that started this attempt, or that it falls back from.
    lacks: str | None = None  # The servers and plugins that this attempt lost by its switch.


class Event(Struct, frozen=True):
    at: float
    kind: EventKind
    launch: str | None = None
    provider: str | None = None
    account: str | None = None
    to: str | None = None
    reason: str | None = None
    cwd: str | None = None
    session: str | None = None
    status: int | None = None  # A shell's exit status.
    resets_at: float | None = None
    label: str | None = None
    subcommand: bool = False  # Its launch is one such as `mcp list`, which calls no model.
    repeat: bool = False  # An earlier event reported the same limit.


class Lineage(Struct):
    """What a launch tells those started from inside it, in TURNOUT_PARENT."""

    provider: str = ""
    chosen: bool = False
    accounts: dict[str, str] = field(default_factory=dict)  # Provider to account key.
    # Provider to the value that turnout gave its variable.
    values: dict[str, str] = field(default_factory=dict)
    pid: int = 0  # The launch's process, and the variables that name its terminal.
    birth: float | None = None
    terminal: dict[str, str] = field(default_factory=dict)
