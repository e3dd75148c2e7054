"""What turnout needs to know of a CLI. A provider's modules fill these protocols."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, Protocol

from msgspec import Struct

from controld.model import (
    Account,
    Identity,
    Invocation,
    Observation,
    Override,
    ProbeResult,
    Progress,
    Stream,
    Summary,
    Window,
)
from controld.providers.sharing import Sharing

Env = Mapping[str, str]
Json = dict[str, Any]
HANDOFF_TITLE = "Hand-off from session {:.8}"
BRIEFING = "{}: {}. That is the end of that session. Say where the work stands, then wait for me."


class Resumption(Struct, frozen=True):
    """What a successor is told of the session that it takes over."""

    session: (
        str | None
    )  # None where nothing has been said yet, so that the successor starts afresh.
    transcript: str
    progress: Progress
    began: float
    cwd: str  # The launch's own.
    session_cwd: str
    prompt: str | None
    moved: bool
    pooled: bool = True  # The launch began in a pool.


class Arguments(Protocol):
    def parse(self, args: Sequence[str], tty: bool) -> Invocation: ...

    def by_id(self, args: Sequence[str], session: str) -> list[str]:
        """The same call, on this session instead of the newest."""

    def consenting(self, args: Sequence[str]) -> list[str]:
        """The same call, with the user's consent to resume another account's session."""

    def wrapped(
        self, args: Sequence[str], call: Invocation, pooled: bool
    ) -> tuple[list[str], str | None]:
        """The same call in a form that can be stopped and resumed, and its session if known."""

    def streams(self, args: Sequence[str]) -> list[Stream]: ...

    def successor(self, args: Sequence[str], resumption: Resumption) -> tuple[list[str], str]:
        """Its arguments and its directory. Refuses where nothing is left of a budget."""

    def resume(self, session: str, prompt: str | None = None) -> list[str]:
        """A terminal session, or with a prompt a headless one."""

    def briefed(self, path: str, session: str) -> list[str]:
        """A fresh terminal session that is given the text of this file."""


class Keys(Protocol):
    """What can pay in the place of an account's login."""

    @property
    def VARIABLES(self) -> tuple[str, ...]:
        """Every variable that can."""

    @property
    def ADAPTER_VARIABLE(self) -> str:
        """The variable that tells the provider's ACP adapter which program to start."""

    def in_environment(self, call: Invocation, env: Env) -> Override | None: ...

    def in_settings(self, account: Account, args: Sequence[str], cwd: str) -> list[str]:
        """The settings that outrank the login and are not the account's own, with their places."""


class Profile(Protocol):
    """An account's dir, read without opening its credential."""

    def credential(self, account: Account) -> str: ...

    def identity(self, account: Account) -> Identity | None:
        """None where only a probe can tell."""

    def signed_in(self, account: Account) -> bool | None: ...

    def other_sign_in(self, account: Account, cwd: str | None) -> bool:
        """Whether its settings may let it run without a subscription's login."""

    def machine_sign_in(self) -> bool:
        """Whether the CLI would fall back on a sign-in that lies outside any account's dir."""

    def hazard(self, account: Account) -> str | None:
        """Why starting the CLI here would harm the login."""

    def trusts(self, account: Account, cwd: str) -> bool: ...

    def onboarded(self, account: Account) -> bool: ...

    def sign_in(self, command: list[str], env: Env, device: bool) -> int: ...


class Probe(Protocol):
    def question(self) -> tuple[list[str], dict[str, str], list[Json]]:
        """Arguments, environment and messages. None of them reaches a model."""

    def answer(self, account: Account, messages: list[Json], asked_at: float) -> ProbeResult | None:
        """None while the answer is incomplete."""


class IndexReset(Struct, frozen=True):
    """How to make a CLI drop a session from its own index."""

    args: list[str]
    at_risk: list[str]  # The files that it may delete with it.


class Agent(Struct, frozen=True):
    """A session that runs in the background, with no terminal of its own."""

    id: str
    pid: int
    session: str
    cwd: str | None
    started_at: float


class Terminal(Struct, frozen=True):
    """One of the terminal UIs on a shared server."""

    since: float
    cwd: str | None
    session: str | None
    picks: bool = False  # It began with a list of sessions, and may still show that.


class Errand(Struct, frozen=True):
    """Requests for a CLI that is started with these arguments. None of them reaches a model."""

    args: list[str]
    requests: list[Json]


class Records(Protocol):
    """For a CLI that keeps part of a session in databases and in a shared server."""

    def objection(self, source: Account, target: Account, env: Env) -> str | None:
        """Why no session can go from one to the other."""

    def hold_on(self, source: Account, target: Account, session: str) -> str | None:
        """Why the target could not open the session right after its CLI was stopped."""

    def is_busy_in_server(self, account: Account, session: str) -> bool: ...

    def is_left_in_server(self, account: Account, session: str) -> bool:
        """Whether it is idle in a server to which no terminal is connected."""

    def unpack(self, account: Account, session: str) -> None:
        """Gives each of its transcripts the form in which it can be compared and copied."""

    def carry(self, source: Account, target: Account, session: str, env: Env) -> Errand | None:
        """Brings the rest along after a copy. Returns what only the target's CLI can do of that."""


class Sessions(Protocol):
    """Where sessions lie, and which one a process holds."""

    def transcripts(
        self, account: Account, cwd: str | None = None, since: float = 0
    ) -> Iterator[tuple[str, str]]:
        """Ids and paths: at least those of `cwd` that were begun after `since`."""

    def find(self, account: Account, session: str) -> str | None:
        """The transcript, by a search of the whole account."""

    def newest_transcript(
        self, account: Account, session: str, known: list[str], since: float
    ) -> str:
        """The one in use, given those that existed at `since`. It is faster than `find`."""

    def expected_path(self, session: str, cwd: str) -> str | None:
        """Relative to an account's dir, where the id and the directory are enough to tell."""

    def files(self, account: Account, session: str) -> list[str]:
        """Every file that a resume needs, relative to the dir. The last is the transcript."""

    def titles(self, account: Account) -> dict[str, str]:
        """By session, where they are kept apart from the transcripts."""

    def is_shared(self, account: Account) -> bool:
        """Whether its transcripts are a link to another account's."""

    def activity_paths(self, account: Account) -> list[str]:
        """Folders that change when its CLI starts or ends. The first is empty while none runs."""

    def watched_paths(self, account: Account, pid: int, known: Observation) -> list[str]:
        """Paths that change whenever the result of `observe` would."""

    def observe(
        self,
        account: Account,
        pid: int,
        cwd: str | None,
        since: float,
        known: Observation,
        others: Sequence[Terminal] = (),
    ) -> Observation:
        """`others` are the other terminals on the account's shared server."""

    def is_running(self, account: Account, session: str) -> bool: ...

    def has_had_agents(self, account: Account, agent: str = "") -> bool:
        """Any background agent, or the one with this id, whether or not it still runs."""

    def agents(self, account: Account) -> list[Agent]:
        """The background agents that run now."""

    def stop_worker(self, account: Account, session: str) -> list[str] | None:
        """The CLI's arguments that end a background process which holds the session, if any."""

    def is_idle_in_server(self, account: Account, session: str) -> bool:
        """Whether it counts as running only because a shared server has not closed it yet."""

    def index_reset(
        self, target: Account, session: str, files: list[str], replaced: bool
    ) -> IndexReset | None:
        """What must be done first, where the target's index would hide the new copy."""

    def blanket_rejection(self, ask: Callable[[list[str]], str]) -> str | None:
        """The provider's words, if the CLI that `ask` runs refuses all other accounts' sessions."""


class Transcript(Protocol):
    def read_line(self, line: bytes, progress: Progress) -> None:
        """Adds what the line tells to `progress`."""

    def summary(self, path: str) -> Summary: ...

    def message_text(self, line: bytes) -> tuple[str, str] | None:
        """Who spoke, and the text."""

    def message_id(self, line: bytes) -> str | None:
        """The same in every copy. None for a line that is no part of the conversation."""


class HookEvent(Struct, frozen=True):
    # "ready": it can be given a draft. "resume": the user is about to open the session in `words`.
    # "refused": if there are `windows`, it got these figures with no answer, and will try again.
    kind: Literal["start", "switch", "status", "refused", "ready", "draft", "resume", "rewound"]
    words: str = ""
    session: str | None = None  # The one that the CLI holds.
    in_process: bool = False  # It comes from code that runs inside the CLI.
    windows: tuple[Window, ...] = ()


class Hooks(Protocol):
    """For a CLI that can show turnout's words itself."""

    def plugin(self, hook: str) -> dict[str, str]:
        """File names and their text. `hook` is the path of the program that takes the events."""

    def environment(self, env: Env, plugin_dir: str, wanted: bool) -> dict[str, str | None]: ...

    def parse(self, payload: str) -> HookEvent: ...

    def reply(self, call: HookEvent, text: str) -> str: ...

    def status_command(self, account: Account) -> str | None: ...

    def with_status_command(self, account: Account, command: str | None) -> tuple[str, bytes]:
        """The settings file, and what it should then hold."""


class Provider(Struct, frozen=True):
    name: str
    label: str
    variable: str
    tested: str  # The version of the CLI that the tests run.
    standard_dir: str  # In the home.
    discover: str  # How the names of its other dirs in the home begin.
    is_cli: Callable[[str, list[str]], bool]  # From a process's executable and command line.
    is_tool: Callable[
        [list[str], Env], bool
    ]  # Whether a process below it is a shell command that it runs.
    network: tuple[str, ...]  # Its own variables that a probe needs to reach the service.
    session_variable: str  # Where it tells its tools the session's id.
    switch_command: str  # How a user asks for a switch from inside it.
    reset: str  # What it would have sent the terminal on a clean exit.
    drops_prompt: bool
    login_revokes: bool
    editor_setting: str | None
    arguments: Arguments
    keys: Keys
    profile: Profile
    sharing: Sharing
    probe: Probe
    sessions: Sessions
    transcript: Transcript
    hooks: Hooks | None
    records: Records | None = None

    def standard_in(self, home: str) -> str:
        return f"{home}/{self.standard_dir}"
