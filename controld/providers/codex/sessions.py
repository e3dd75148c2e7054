"""Where Codex keeps sessions.

A session with an edited message has several rollouts, and a fork needs those of its ancestors.
"""

import contextlib
import fcntl
import os
import re
import time
from collections.abc import Callable, Iterator

from msgspec import Struct

from controld import system
from controld.model import Account, Observation, Progress
from controld.providers import decoding, disk
from controld.providers.codex import transcript
from controld.providers.interface import Agent, IndexReset
from shim import Refusal

ROLLOUT = re.compile(r"rollout-[0-9T-]{19}-([0-9a-f-]{36})(?:_([0-9a-f-]{36}))?\.jsonl")
LOCK = re.compile(r"/thread-writer-locks/([0-9a-f-]{36})\.lock$")
ACCOUNT_CHECK = re.compile(r"^cli_resume_account_check\s.*\btrue\s*$", re.MULTILINE)
REFUSAL = (
    "This thread was created with a different ChatGPT account or workspace. "
    "Sign in with the original account to resume it."
)


class Rollout(Struct, gc=False):
    session: str
    # The first segment's id is the session's. Ids begin with the time, in any time zone.
    segment: str
    path: str


class Held(Struct):
    used_at: float
    rollout: str | None


def day(moment: float) -> str:
    return time.strftime("%Y/%m/%d", time.gmtime(moment))


def rollouts(root: str, since: float = 0, session: str = "") -> list[Rollout]:
    """All, or those of one session. The folders are named by local date, in any time zone."""
    first, found = day(since - 86400) if since else "", []
    for folder in (queue := [""]):
        for name in disk.names_in(f"{root}/{folder}"):
            if session in name and (match := ROLLOUT.fullmatch(name)):
                found.append(Rollout(match[1], match[2] or match[1], f"{root}/{folder}{name}"))
            elif name.isdecimal() and folder.count("/") < 3 and f"{folder}{name}/~" >= first:
                queue.append(f"{folder}{name}/")
    return found


def age(rollout: Rollout) -> tuple[bool, str, str]:
    """Sorts each session's rollouts oldest first."""
    return rollout.segment != rollout.session, rollout.segment, rollout.path


def everything(account: Account, session: str = "") -> list[Rollout]:
    roots = f"{account.dir}/archived_sessions", f"{account.dir}/sessions"
    return sorted(
        (rollout for root in roots for rollout in rollouts(root, session=session)), key=age
    )


def transcripts(
    account: Account, cwd: str | None = None, since: float = 0
) -> Iterator[tuple[str, str]]:
    newest: dict[str, Rollout] = {}
    for rollout in rollouts(f"{account.dir}/sessions", since):
        if (other := newest.setdefault(rollout.session, rollout)) is not rollout:
            newest[rollout.session] = max(rollout, other, key=age)
    return ((session, rollout.path) for session, rollout in newest.items())


def segments(known: list[Rollout], session: str) -> list[str]:
    return [rollout.path for rollout in known if rollout.session == session]


def base_of(path: str) -> str | None:
    """The segment that this one goes on from."""
    return decoding.text(transcript.meta(path), "history_base", "thread_id")


def find(account: Account, session: str) -> str | None:
    own = segments(everything(account, session), session)
    return own[-1] if own else None


def newest_transcript(account: Account, session: str, known: list[str], since: float) -> str:
    """An edit starts a new rollout, in the folder of its own day."""
    found = rollouts(f"{account.dir}/sessions", since, session)
    for path in known:
        if match := ROLLOUT.fullmatch(os.path.basename(path)):
            found.append(Rollout(session, match[2] or match[1], path))
    return max(found, key=age).path


def files(account: Account, session: str) -> list[str]:
    known = everything(account)
    sessions = {rollout.segment: rollout.session for rollout in known}
    needed, lineage = segments(known, session), {session}
    for path in (queue := list(needed)):
        ancestor = sessions.get(base_of(path) or "")
        if ancestor and ancestor not in lineage:
            lineage.add(ancestor)
            queue += segments(known, ancestor)
            needed = segments(known, ancestor) + needed
    return [path[len(account.dir) + 1 :] for path in needed]


def parse_names(data: bytes) -> dict[str, str]:
    entries = map(decoding.parsed, data.splitlines())
    pairs = ((decoding.text(entry, "id"), decoding.text(entry, "thread_name")) for entry in entries)
    return {session: decoding.title(name) for session, name in pairs if session and name}


_names, _server = disk.Cached(parse_names), disk.Cached(decoding.parsed)


def titles(account: Account) -> dict[str, str]:
    return _names(f"{account.dir}/session_index.jsonl") or {}


def is_shared(account: Account) -> bool:
    return os.path.islink(f"{account.dir}/sessions")


def expected_path(session: str, cwd: str) -> str | None:
    return None  # A rollout's name holds the local time at which it was begun.


def activity_paths(account: Account) -> list[str]:
    names = "thread-writer-locks", "sessions", "archived_sessions"
    return [f"{account.dir}/{name}" for name in names]


def watched_paths(account: Account, pid: int, known: Observation) -> list[str]:
    """A rollout appears with the first prompt, in the folder of the day in the CLI's time zone."""
    days = dict.fromkeys(day(time.time() + hours * 3600) for hours in (-12, 0, 14))
    return [
        f"{account.dir}/thread-writer-locks",
        *(f"{account.dir}/sessions/{each}" for each in days),
    ]


def held(pid: int) -> dict[str, Held]:
    """The sessions whose locks a process has. Others it is only reading."""
    paths = sorted(system.open_files(pid))
    open_rollouts = {
        match[1]: path for path in paths if (match := ROLLOUT.fullmatch(os.path.basename(path)))
    }
    found = {}
    for lock in filter(None, map(LOCK.search, paths)):
        rollout = open_rollouts.get(lock[1])
        found[lock[1]] = Held(
            max(system.modified(lock.string), system.modified(rollout or "")), rollout
        )
    return found


def held_by_server(account: Account) -> dict[str, Held]:
    """Without --no-daemon, a shared server holds the sessions of every terminal UI."""
    pid = decoding.number(_server(f"{account.dir}/app-server-daemon/daemon.pid"), "pid")
    return held(int(pid)) if pid else {}


def observe(
    account: Account, pid: int, cwd: str | None, since: float, known: Observation
) -> Observation:
    sessions, served = held(pid), False
    if (
        not sessions
        and (line := system.command_line(pid))
        and {"exec", "e", "--no-daemon"}.isdisjoint(line)
    ):
        sessions, served = held_by_server(account), True
    for session, hold in sorted(sessions.items(), key=lambda item: item[1].used_at, reverse=True):
        path = hold.rollout or (known.transcript if session == known.session else None)
        with contextlib.suppress(OSError):
            about = transcript.meta(path) if path else {}
            ours = not served or (about.get("cwd") == cwd and hold.used_at >= since)
            if ours and not transcript.of_sub_agent(about):
                return Observation(session, path)
    return known


def is_running(account: Account, session: str) -> bool:
    try:
        with open(f"{account.dir}/thread-writer-locks/{session}.lock", "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def has_had_agents(account: Account, agent: str = "") -> bool:
    return False


def agents(account: Account) -> list[Agent]:
    return []


def stop_worker(account: Account, session: str) -> list[str] | None:
    return None


def is_idle_in_server(account: Account, session: str) -> bool:
    kept = held_by_server(account).get(session)
    if not kept or not kept.rollout:
        return False
    progress = Progress(0)
    with open(kept.rollout, "rb") as rollout:
        for line in rollout:
            transcript.read_line(line, progress)
    return not progress.busy


def index_reset(
    target: Account, session: str, files: list[str], replaced: bool
) -> IndexReset | None:
    """An account resumes the rollout that it last saw, even where an edit has made a newer one."""
    known = everything(target)
    own = segments(known, session)
    if is_shared(target) and len(own) > 1:
        raise Refusal(
            f"session {session} has an edited message, and with shared history {target.name} would "
            "resume it as it was before the edit. Go on with it where it is, or /fork it first."
        )
    if not own or not (replaced or os.path.basename(own[-1]) != os.path.basename(files[-1])):
        return None
    # Deleting a thread takes those that it spawned along, and they are all younger.
    at_risk = [
        rollout for rollout in known if rollout.session == session or rollout.segment > session
    ]
    bases = {rollout.segment for rollout in known if rollout.session == session}
    for other in at_risk:
        if other.session != session and base_of(other.path) in bases:
            raise Refusal(
                f"{target.name} has a fork ({other.session}) of an earlier state of session "
                f"{session}, and Codex would resume that state. Go on with the session where it "
                "is, or /fork it and take the fork along."
            )
    return IndexReset(["delete", "--force", session], [rollout.path for rollout in at_risk])


def blanket_rejection(ask: Callable[[list[str]], str]) -> str | None:
    return REFUSAL if ACCOUNT_CHECK.search(ask(["features", "list"])) else None
