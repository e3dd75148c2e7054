"""Where Codex keeps sessions. One that was edited has several rollouts, and a fork leans on its ancestors'."""

import contextlib
import fcntl
import os
import re
import time
from collections.abc import Callable, Iterator

import psutil

from controld import system
from controld.model import Account, Live, Progress
from controld.providers import reading
from controld.providers.codex import transcript
from shim import Refusal

ROLLOUT = re.compile(r"rollout-[0-9T-]{19}-([0-9a-f-]{36})(?:_([0-9a-f-]{36}))?\.jsonl")
LOCK = re.compile(r"/thread-writer-locks/([0-9a-f-]{36})\.lock$")
ACCOUNT_CHECK = re.compile(r"^cli_resume_account_check\s.*\btrue\s*$", re.MULTILINE)
REFUSAL = (
    "This thread was created with a different ChatGPT account or workspace. "
    "Sign in with the original account to resume it."
)


def day(moment: float) -> str:
    return time.strftime("%Y/%m/%d", time.localtime(moment))


def rollouts(root: str, since: float = 0) -> Iterator[tuple[str, str, str]]:
    """Session id, segment id and path, oldest first. The folders are named by local date, in any time zone."""
    first = day(since - 86400) if since else ""

    def below(folder: str, depth: int) -> Iterator[tuple[str, str, str]]:
        for name in sorted(reading.names_in(f"{root}/{folder}")):
            if match := ROLLOUT.fullmatch(name):
                yield match[1], match[2] or match[1], f"{root}/{folder}{name}"
            elif depth < 3 and name.isdecimal() and f"{folder}{name}/~" >= first:
                yield from below(f"{folder}{name}/", depth + 1)

    return below("", 0)


def everything(account: Account) -> list[tuple[str, str, str]]:
    """In the order of their segment ids, which begin with the time, whatever the time zone was."""
    found = [*rollouts(f"{account.dir}/archived_sessions"), *rollouts(f"{account.dir}/sessions")]
    return sorted(found, key=lambda rollout: rollout[1])


def transcripts(account: Account, cwd: str | None = None, since: float = 0) -> Iterator[tuple[str, str]]:
    found = sorted(
        rollouts(f"{account.dir}/sessions", since), key=lambda rollout: (rollout[0] != rollout[1], rollout[1])
    )
    return iter({session: path for session, _, path in found}.items())


def segments(known: list[tuple[str, str, str]], session: str) -> list[str]:
    own = [(segment != session, path) for each, segment, path in known if each == session]
    return [path for _, path in sorted(own, key=lambda pair: pair[0])]


def find(account: Account, session: str) -> str | None:
    return next(reversed(segments(everything(account), session)), None)


def parts(account: Account, session: str) -> list[str]:
    known = everything(account)
    sessions = {segment: each for each, segment, _ in known}
    needed, lineage = segments(known, session), {session}
    for path in (queue := list(needed)):
        base = sessions.get(reading.text(transcript.meta(path), "history_base", "thread_id") or "")
        if base and base not in lineage:
            lineage.add(base)
            queue += segments(known, base)
            needed = segments(known, base) + needed
    return [path[len(account.dir) + 1 :] for path in needed]


def parse_names(data: bytes) -> dict[str, str]:
    entries = [
        (reading.text(entry, "id"), reading.text(entry, "thread_name"))
        for entry in map(reading.parsed, data.splitlines())
    ]
    return {session: reading.title(name) for session, name in entries if session and name}


_names, _server = reading.Cached(parse_names), reading.Cached(reading.parsed)


def names(account: Account) -> dict[str, str]:
    return _names(f"{account.dir}/session_index.jsonl") or {}


def shared(account: Account) -> bool:
    return os.path.islink(f"{account.dir}/sessions")


def signs(account: Account, pid: int) -> list[str]:
    return [f"{account.dir}/thread-writer-locks", f"{account.dir}/sessions/{day(time.time())}"]


def held(pid: int) -> dict[str, tuple[float, str | None]]:
    """The sessions whose locks a process has, each with its last use and its rollout. Others it is only reading."""
    paths: list[str] = []
    with contextlib.suppress(psutil.Error, ValueError, OverflowError):
        paths = sorted(file.path for file in psutil.Process(pid).open_files())
    open_rollouts = {match[1]: path for path in paths if (match := ROLLOUT.fullmatch(os.path.basename(path)))}
    found = {}
    for lock in filter(None, map(LOCK.search, paths)):
        rollout = open_rollouts.get(lock[1])
        found[lock[1]] = max((system.stamp(path) or (0,))[0] for path in (lock.string, rollout or "")) / 1e9, rollout
    return found


def held_by_server(account: Account) -> dict[str, tuple[float, str | None]]:
    """Without --no-daemon, a shared server holds the sessions of every terminal UI."""
    pid = reading.number(_server(f"{account.dir}/app-server-daemon/daemon.pid"), "pid")
    return held(int(pid)) if pid else {}


def live(account: Account, pid: int, cwd: str | None, since: float, known: Live) -> Live:
    sessions, served = held(pid), False
    with contextlib.suppress(psutil.Error):
        if not sessions and not {"exec", "e", "--no-daemon"} & set(psutil.Process(pid).cmdline()):
            sessions, served = held_by_server(account), True
    for session, (at, path) in sorted(sessions.items(), key=lambda item: item[1][0], reverse=True):
        if not path and session == known.session:
            path = known.transcript
        with contextlib.suppress(OSError):
            about = transcript.meta(path) if path else {}
            ours = not served or (about.get("cwd") == cwd and at >= since)
            if ours and not isinstance(about.get("source"), dict):  # A dict there marks a sub-agent.
                return Live(session, path)
    return known


def running(account: Account, session: str) -> bool:
    try:
        with open(f"{account.dir}/thread-writer-locks/{session}.lock", "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def lingers(account: Account, session: str) -> bool:
    if not (path := held_by_server(account).get(session, (0, None))[1]):
        return False
    progress = Progress(0)
    with open(path, "rb") as rollout:
        for line in rollout:
            transcript.digest(line, progress)
    return not progress.busy


def forget(target: Account, session: str, parts: list[str], replaced: bool) -> tuple[list[str], list[str]] | None:
    """An account that knows a session resumes the rollout that it last saw, even where an edit has made a newer one."""
    known = everything(target)
    own = segments(known, session)
    if shared(target) and len(own) > 1:
        raise Refusal(
            f"session {session} has an edited message, and with shared history {target.name} would resume it as it was "
            "before the edit. Go on with it where it is, or /fork it first."
        )
    if not own or not (replaced or os.path.basename(own[-1]) != os.path.basename(parts[-1])):
        return None
    # Deleting a thread takes those that it spawned along, and they are all younger.
    at_risk = [(each, path) for each, segment, path in known if each == session or segment > session]
    bases = {segment for each, segment, _ in known if each == session}
    for other, path in at_risk:
        if other != session and reading.text(transcript.meta(path), "history_base", "thread_id") in bases:
            raise Refusal(
                f"{target.name} has a fork ({other}) of an earlier state of session {session}, and Codex would resume "
                "that state. Go on with the session where it is, or /fork it and take the fork along."
            )
    return ["delete", "--force", session], [path for _, path in at_risk]


def refusal(ask: Callable[[list[str]], str]) -> str | None:
    return REFUSAL if ACCOUNT_CHECK.search(ask(["features", "list"])) else None
