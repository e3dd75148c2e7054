"""Where Claude keeps sessions, and what it says of those that run."""

import os
import re
import sys
import unicodedata
from collections.abc import Callable, Iterator

from controld import system
from controld.model import Account, Activity, Observation
from controld.providers import decoding, disk, flags
from controld.providers.interface import IndexReset, Json

LONGEST_FOLDER = 200  # A longer name is cut there, and ends in a hash.
ACTIVITIES: dict[str | None, Activity] = {
    "busy": "busy",
    "idle": "idle",
    "shell": "idle",
    "waiting": "waiting",
}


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


def files(account: Account, session: str) -> list[str]:
    if not (transcript := find(account, session)):
        return []
    paths = []
    for top in transcript.removesuffix(".jsonl"), f"{account.dir}/file-history/{session}":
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


def watched_paths(account: Account, pid: int) -> list[str]:
    return [f"{account.dir}/sessions/{pid}.json"]


def status(path: str) -> Json:
    try:
        with open(path, "rb", 0) as file:
            return decoding.parsed(file.read())
    except OSError:
        return {}


def observe(
    account: Account, pid: int, cwd: str | None, since: float, known: Observation
) -> Observation:
    record = status(watched_paths(account, pid)[0])
    session = flags.session_id(decoding.text(record, "sessionId"))
    # The file outlives a CLI that was killed, and a later one may get the same pid.
    if not session or (decoding.number(record, "startedAt") or 0) / 1000 < since - 1:
        return known
    transcript = known.transcript if session == known.session else None
    if not transcript or not os.path.exists(transcript):
        expected = [
            f"{folder}/{session}.jsonl"
            for folder in folders(account, decoding.text(record, "cwd") or cwd)
        ]
        transcript = next(filter(os.path.exists, expected), None) or find(account, session)
        if not transcript and expected:  # It is written with the first message.
            transcript = expected[0]
    state, dialog = decoding.text(record, "status"), record.get("waitingFor") == "dialog open"
    return Observation(
        session, transcript, ACTIVITIES.get(state, "busy"), dialog, background=state == "shell"
    )


def is_running(account: Account, session: str) -> bool:
    for name in disk.names_in(f"{account.dir}/sessions"):
        pid, _, extension = name.partition(".")
        if extension == "json" and pid.isdecimal() and (born := system.birth(int(pid))):
            record = status(f"{account.dir}/sessions/{name}")
            started = decoding.text(record, "procStart") or ""
            if record.get("sessionId") == session and (
                not started.isdecimal() or int(started) == born
            ):
                return True
    return False


def is_idle_in_server(account: Account, session: str) -> bool:
    return False


def index_reset(
    target: Account, session: str, files: list[str], replaced: bool
) -> IndexReset | None:
    return None


def blanket_rejection(ask: Callable[[list[str]], str]) -> str | None:
    return None
