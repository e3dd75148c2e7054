"""What Claude says of its running sessions, in one record for each process under `sessions/`."""

import os
import time
from collections.abc import Iterator

from controld import system
from controld.model import Account, Activity
from controld.providers import decoding, disk
from controld.providers.interface import Json

ACTIVITIES: dict[str | None, Activity] = {
    "busy": "busy",
    "idle": "idle",
    "shell": "idle",  # The turn is over, and a background shell still runs.
    "waiting": "waiting",
}
SAVED_WITHIN = 2  # Seconds after its end by which a turn is in the transcript.


def record_path(account: Account, pid: int) -> str:
    return f"{account.dir}/sessions/{pid}.json"


def read_record(path: str) -> Json:
    try:
        with open(path, "rb", 0) as file:
            return decoding.parsed(file.read())
    except OSError:
        return {}


def record_paths(account: Account) -> list[str]:
    """The `.key` files beside them are never opened."""
    folder = f"{account.dir}/sessions"
    return [f"{folder}/{name}" for name in disk.names_in(folder) if name.endswith(".json")]


def live_records(account: Account) -> Iterator[Json]:
    """A record outlives a process that was killed, and another process may get its pid."""
    for path in record_paths(account):
        pid = os.path.basename(path).removesuffix(".json")
        birth = system.birth(int(pid)) if pid.isdecimal() else None
        if birth:
            record = read_record(path)
            started = decoding.text(record, "procStart") or ""
            if not started.isdecimal() or int(started) == birth:
                yield record


def is_worker(record: Json) -> bool:
    """A background process that holds a session. Spare ones wait for a session to hold."""
    return record.get("kind") == "bg" and not record.get("spare")


def viewed_worker(account: Account, front: Json) -> Json | None:
    """The worker whose session a terminal shows after the agents view. None if it is unknown.

    The terminal's record names only the worker that took over its first session. It does not
    follow the user into another, which merely stops being marked as unwatched.
    """
    records = list(live_records(account))
    watched = [each for each in records if is_worker(each) and not each.get("unwatched")]
    own = [each for each in watched if each.get("jobId") == front.get("parkedJobId")]
    terminals = [each for each in records if each.get("parkedJobId")]
    if len(watched) == 1 and len(terminals) == 1:
        return watched[0]
    # With several terminals, one of them may show another's worker.
    parked = {each.get("parkedJobId") for each in terminals}
    return own[0] if own and {each.get("jobId") for each in watched} == parked else None


def activity_of(record: Json) -> Activity:
    return ACTIVITIES.get(decoding.text(record, "status"), "busy")


def is_still_saving(record: Json) -> bool:
    idle_since = (decoding.number(record, "statusUpdatedAt") or 0) / 1000
    return abs(time.time() - idle_since) < SAVED_WITHIN
