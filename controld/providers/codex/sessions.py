"""Where Codex keeps sessions.

A session with an edited message has several rollouts, and a fork needs those of its ancestors.
"""

import fcntl
import os
import re
import time
from collections.abc import Callable, Iterator

from controld.model import Account, Observation
from controld.providers import decoding, disk
from controld.providers.codex import observing, rollouts, transcript
from controld.providers.codex.rollouts import Rollout, age, day
from controld.providers.interface import Agent, IndexReset
from shim import Refusal

NAMES = "session_index.jsonl"
ACCOUNT_CHECK = re.compile(r"^cli_resume_account_check\s.*\btrue\s*$", re.MULTILINE)
REFUSAL = (
    "This thread was created with a different ChatGPT account or workspace. "
    "Sign in with the original account to resume it."
)


def everything(account: Account, session: str = "") -> list[Rollout]:
    roots = f"{account.dir}/archived_sessions", f"{account.dir}/sessions"
    return sorted(
        (rollout for root in roots for rollout in rollouts.under(root, session=session)), key=age
    )


def transcripts(
    account: Account, cwd: str | None = None, since: float = 0
) -> Iterator[tuple[str, str]]:
    newest: dict[str, Rollout] = {}
    for rollout in rollouts.under(f"{account.dir}/sessions", since):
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
    found = rollouts.under(f"{account.dir}/sessions", since, session)
    found += filter(None, map(rollouts.at, known))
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


_names = disk.Cached(parse_names)


def titles(account: Account) -> dict[str, str]:
    return _names(f"{account.dir}/{NAMES}") or {}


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
        *known.watched,
    ]


observe = observing.observe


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
    kept = observing.in_server(account, session)
    return bool(kept) and not any(thread.busy for thread in kept)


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
    if not own:
        return None
    same_rollout = os.path.basename(own[-1]) == os.path.basename(files[-1])
    # A server that still holds the session would go on from what it remembers.
    if not replaced and same_rollout and not observing.in_server(target, session):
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
