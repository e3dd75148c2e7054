"""Where Claude keeps sessions, and what it says of those that run."""

import os
import re
import sys
import unicodedata
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from controld import system
from controld.model import Account, Observation
from controld.providers import decoding, disk, flags
from controld.providers.claude import running
from controld.providers.interface import Agent, IndexReset, Json

LONGEST_FOLDER = 200  # A longer name is cut there, and ends in a hash.
SLUG = re.compile(rb'"slug": ?"([\w-]+)"')
NOT_SAVED = (
    "Claude keeps no transcript of this session, so its conversation cannot be taken along. "
    "Is CLAUDE_CODE_SKIP_PROMPT_HISTORY set?"
)
NOT_TOLD = "Claude does not say which agent this terminal shows. Open the session, and try again."


def folder_name(cwd: str) -> str:
    """One dash for each UTF-16 unit that is no letter or digit, as JavaScript counts them."""
    composed = unicodedata.normalize("NFC", cwd) if sys.platform == "darwin" else cwd
    return re.sub(r"[^a-zA-Z0-9]", lambda match: "--" if match[0] > "\uffff" else "-", composed)


def folders(account: Account, cwd: str | None) -> list[str]:
    """Those that may hold this directory's sessions, or with no directory all of them."""
    root, name = f"{account.dir}/projects", folder_name(cwd or "")
    if name and len(name) <= LONGEST_FOLDER:
        return [f"{root}/{name}"]
    beginning = name[:LONGEST_FOLDER]
    return [f"{root}/{each}" for each in disk.names_in(root) if each.startswith(beginning)]


def expected_path(session: str, cwd: str) -> str | None:
    return f"projects/{folder_name(cwd)}/{session}.jsonl"


def transcripts(
    account: Account, cwd: str | None = None, since: float = 0
) -> Iterator[tuple[str, str]]:
    for folder in folders(account, cwd):
        if since and system.modified(folder) < since:
            continue
        for name in disk.names_in(folder):
            if name[36:] == ".jsonl":
                yield name[:36], f"{folder}/{name}"


def find(account: Account, session: str) -> str | None:
    """Every project is tried. `os.access` fails three times as fast as `os.path.exists`."""
    paths = (f"{folder}/{session}.jsonl" for folder in folders(account, None))
    return max(
        (path for path in paths if os.access(path, os.F_OK)), key=system.modified, default=None
    )


def newest_transcript(account: Account, session: str, known: list[str], since: float) -> str:
    return max(known, key=system.modified)


def plan_files(account: Account, transcript: str) -> list[str]:
    """A plan is named after a slug that only the transcript holds."""
    folder = f"{account.dir}/plans"
    names = disk.names_in(folder)
    if not names:
        return []
    with open(transcript, "rb") as file:
        found = {slug.decode() for line in file for slug in SLUG.findall(line)}
    own = (name for name in names if name.removesuffix(".md").partition("-agent-")[0] in found)
    return [f"{folder}/{name}" for name in own if name.endswith(".md")]


def files(account: Account, session: str) -> list[str]:
    transcript = find(account, session)
    if not transcript:
        return []
    paths = plan_files(account, transcript)
    tops = [f"{account.dir}/{folder}/{session}" for folder in ("file-history", "tasks")]
    for top in transcript.removesuffix(".jsonl"), *tops:
        for folder, subfolders, names in os.walk(top):
            links = [name for name in subfolders if os.path.islink(f"{folder}/{name}")]
            paths += [f"{folder}/{name}" for name in names + links]
    return [path[len(account.dir) + 1 :] for path in [*paths, transcript]]


def titles(account: Account) -> dict[str, str]:
    return {}


def is_shared(account: Account) -> bool:
    return os.path.islink(f"{account.dir}/projects")


def activity_paths(account: Account) -> list[str]:
    return [f"{account.dir}/sessions", f"{account.dir}/projects"]


def watched_paths(account: Account, pid: int, known: Observation) -> list[str]:
    if known.worker or known.unknown:
        return [f"{account.dir}/sessions", *running.record_paths(account)]
    return [running.record_path(account, pid)]


def transcript_of(
    account: Account, record: Json, cwd: str | None, known: Observation
) -> str | None:
    """Where it is, or else where it will be written with the first message."""
    session = record["sessionId"]
    if session == known.session and known.transcript and os.path.exists(known.transcript):
        return known.transcript
    own_folders = folders(account, decoding.text(record, "cwd") or cwd)
    expected = [f"{folder}/{session}.jsonl" for folder in own_folders]
    found = next(filter(os.path.exists, expected), None) or find(account, session)
    return found or next(iter(expected), None)


def observation_of(
    account: Account, record: Json, cwd: str | None, known: Observation
) -> Observation:
    session, transcript = record["sessionId"], transcript_of(account, record, cwd, known)
    saved = (session == known.session and known.saved) or os.path.exists(transcript or "")
    seen = Observation(
        session,
        transcript,
        running.activity_of(record),
        menu_open=record.get("waitingFor") == "dialog open",
        background=record.get("status") == "shell",
        saved=saved,
    )
    # Something was said, so the lack of a transcript does not mean that the session is empty.
    if record.get("promptedAt") and not saved and seen.activity != "busy":
        if running.is_still_saving(record):
            return replace(seen, activity="busy")
        return replace(seen, unknown=NOT_SAVED)
    return seen


def observe(
    account: Account,
    pid: int,
    cwd: str | None,
    since: float,
    known: Observation,
    others: object = (),
) -> Observation:
    record = running.read_record(running.record_path(account, pid))
    # The record outlives a CLI that was killed, and a later one may get the same pid.
    is_current = (decoding.number(record, "startedAt") or 0) / 1000 >= since - 1
    if not is_current or not flags.session_id(decoding.text(record, "sessionId")):
        return known
    if not record.get("parkedJobId"):
        return observation_of(account, record, cwd, known)
    # The agents view has handed the conversation to a worker, under a new id.
    worker = running.viewed_worker(account, record)
    if not worker or not flags.session_id(decoding.text(worker, "sessionId")):
        return replace(known, activity=None, unknown=NOT_TOLD)
    seen = observation_of(account, worker, cwd, known)
    is_own_fork = worker.get("jobId") == record["parkedJobId"]
    if is_own_fork and not seen.saved and not worker.get("promptedAt"):
        # The worker writes its copy only with its first turn. Until then the original is whole.
        original = observation_of(account, record, cwd, known)
        seen = replace(seen, session=original.session, transcript=original.transcript)
    return replace(seen, worker=worker["sessionId"])


def is_running(account: Account, session: str) -> bool:
    return any(record.get("sessionId") == session for record in running.live_records(account))


def has_had_agents(account: Account, agent: str = "") -> bool:
    return os.access(f"{account.dir}/jobs/{agent}", os.F_OK)


def agents(account: Account) -> list[Agent]:
    found = []
    for record in filter(running.is_worker, running.live_records(account)):
        job, session = decoding.text(record, "jobId"), decoding.text(record, "sessionId")
        pid, started = decoding.number(record, "pid"), decoding.number(record, "startedAt")
        if job and job.isalnum() and session and pid and started:
            found.append(
                Agent(job, int(pid), session, decoding.text(record, "cwd"), started / 1000)
            )
    return found


def stop_worker(account: Account, session: str) -> list[str] | None:
    for record in running.live_records(account):
        if running.is_worker(record) and record.get("sessionId") == session:
            return ["stop", str(record.get("jobId"))]
    return None


def is_idle_in_server(account: Account, session: str) -> bool:
    return False


def index_reset(
    target: Account, session: str, files: list[str], replaced: bool
) -> IndexReset | None:
    return None


def blanket_rejection(ask: Callable[[list[str]], str]) -> str | None:
    return None
