"""The daemon's requests, one JSON object a line. docs/protocol.md has them and the replies."""

import contextlib
import json
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from controld.model import Lineage, Receipt
from shim import FAILED, PROTOCOL, VERSION, Refusal

LONGEST = 8 << 20
PARENT = "TURNOUT_PARENT"
Reply = dict[str, Any]
T = TypeVar("T")


def op_name(class_name: str) -> str:
    return class_name.removesuffix("Request").lower()


class Request(Struct, tag_field="op", tag=op_name, kw_only=True):
    version: int = PROTOCOL
    release: str | None = None
    pulse: bool = False
    pid: int = 0
    cwd: str | None = None
    env: dict[str, str] = {}


class LaunchRequest(Request, kw_only=True):
    provider: str
    args: list[str] = []
    tty: bool = False
    binary: str | None = None
    patient: bool = False  # It was told to ask `again`, because a probe has to come first.


class NextRequest(LaunchRequest, kw_only=True):
    receipt: Receipt
    status: int | None = None  # None: no attempt has just ended.
    ended: bool = False  # The caller asked for the end, or stopped reading.
    session: str | None = None


class HookRequest(Request, kw_only=True):
    provider: str | None = None  # None: the one that has hooks.
    payload: str


class WhichRequest(Request):
    provider: str | None = None


class ShellRequest(Request):
    """From the shell hook: what the shell should export in its directory."""

    at_cd: bool = False  # It asks in the middle of a command, and not at a prompt.


class ExecRequest(Request, kw_only=True):
    """From `ctl run` and `ctl exec`: the environment to start a program in."""

    program: str
    found: bool = True  # One that is not on PATH will not start, and is not recorded.


class AuditRequest(Request):
    """Look now for sessions that ran outside the shims, and record a `mismatch` for each."""


class ResolveRequest(Request, kw_only=True):
    account: str


class ReportRequest(Request):
    """With `columns`, the reply is drawn for a screen of that width."""

    columns: int = 0
    colour: bool = False


class ListRequest(ReportRequest):
    pass


class PsRequest(ReportRequest):
    pass


class UsageRequest(ReportRequest):
    account: str | None = None
    refresh: bool = False
    wait: bool = True
    samples: bool = False


class OverviewRequest(UsageRequest):
    """The replies to `usage` and `ps` in one."""


class TokensRequest(Request):
    """`ctl report`. The ledger's worker answers it, and draws it if there are `columns`."""

    by: tuple[str, ...] = ("account", "project")
    since: float | None = None  # Seconds since the epoch.
    until: float | None = None
    account: str | None = None
    columns: int = 0
    colour: bool = False


class StatuslineRequest(Request):
    format: str = "plain"
    launch: str | None = None  # Asks for this launch's line, which is empty if it is unknown.


class HistoryRequest(ReportRequest):
    since: float | None = None  # Seconds ago.
    kinds: list[str] | None = None
    limit: int | None = None
    account: str | None = None
    directory: str | None = None
    label: str | None = None
    subcommands: bool = False


class EventsRequest(HistoryRequest):
    start: float | None = None  # Like `since`, but in seconds since the epoch.


class AlertRequest(Request):
    """Sends a test alert."""


class SessionsRequest(ReportRequest):
    text: str | None = None
    all: bool = False
    account: str | None = None
    limit: int | None = None


class SessionRequest(Request, kw_only=True):
    """One session, with how to open it. `account` is where a hand-off would start."""

    session: str
    handoff: bool = False
    account: str | None = None


class MoveRequest(Request, kw_only=True):
    session: str
    account: str
    replace: bool = False
    keep: bool = False
    while_running: bool = False


class SwitchRequest(Request):
    account: str | None = None
    launch: str | None = None
    all: bool = False
    when_idle: bool = False
    cancel: bool = False
    force: bool = False


class StatusRequest(Request):
    pass


class StopRequest(Request):
    pass


AnyRequest = (
    LaunchRequest
    | NextRequest
    | HookRequest
    | WhichRequest
    | ShellRequest
    | ExecRequest
    | AuditRequest
    | ResolveRequest
    | ListRequest
    | PsRequest
    | UsageRequest
    | OverviewRequest
    | TokensRequest
    | StatuslineRequest
    | HistoryRequest
    | EventsRequest
    | AlertRequest
    | SessionsRequest
    | SessionRequest
    | MoveRequest
    | SwitchRequest
    | StatusRequest
    | StopRequest
)
_requests: dict[str, type[Request]] = {op_name(kind.__name__): kind for kind in AnyRequest.__args__}


def loads(data: bytes | str, kind: type[T]) -> T:
    """Raises ValueError. msgspec's own JSON would refuse the surrogates for non-UTF-8 bytes."""
    try:
        return msgspec.convert(json.loads(data), kind)
    except (msgspec.ValidationError, RecursionError) as error:
        raise ValueError(str(error)) from None


def dumps(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), default=msgspec.to_builtins)


def lineage(env: Mapping[str, str]) -> Lineage:
    if PARENT in env:
        with contextlib.suppress(ValueError):
            return loads(env[PARENT], Lineage)
    return Lineage()


def own_value(env: Mapping[str, str], provider: str, variable: str) -> str | None:
    """A provider's variable as the user set it. None where a launch did."""
    value = env.get(variable)
    return value if value and value != lineage(env).values.get(provider) else None


def decode(line: bytes) -> Request:
    try:
        fields = json.loads(line)
        if not isinstance(fields, dict) or fields.get("version", PROTOCOL) != PROTOCOL:
            raise ValueError(f"expected an object of protocol version {PROTOCOL}")
        if not isinstance(op := fields.get("op"), str) or op not in _requests:
            raise ValueError(f'"op" must be one of {", ".join(_requests)}')
        return msgspec.convert(fields, _requests[op])
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise Refusal(f"bad request: {error}.", FAILED) from None


def refused(refusal: Refusal) -> Reply:
    return {"error": str(refusal), "status": refusal.status}


def encode(reply: Reply) -> bytes:
    return dumps({"version": PROTOCOL, "release": VERSION} | reply).encode() + b"\n"
