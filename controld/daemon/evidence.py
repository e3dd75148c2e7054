"""Reading what a running launch writes: which session it holds, how its turns end, and what that says of its limits."""

import os
import time

from controld import system
from controld.accounts import logins
from controld.daemon import monitor
from controld.daemon.core import Core, Launch
from controld.model import Observation, ProbeResult, Progress
from controld.rules import limits
from controld.text import spent_until

TAIL = 1 << 20  # How far back a transcript is read when it is first seen.
BACKLOG = 16 << 20  # And when more than this is new, so that its size never matters.
SETTLING = 3  # Seconds after a sign of change in which a CLI may still be opening its files.


def read_on(launch: Launch, path: str, progress: Progress) -> bool:
    """Digests the whole lines that are new. Whether there were any."""
    if not (stamp := system.stamp(path)):
        return False
    _, size, inode = stamp
    if launch.followed and launch.followed[:2] == (path, inode) and launch.followed[2] <= size:
        start = max(launch.followed[2], size - BACKLOG)
    else:
        start = max(0, size - TAIL)
    if start == size:
        return False
    try:
        with open(path, "rb", 0) as file:
            data = os.pread(file.fileno(), size - start, start)
    except OSError:
        return False
    *lines, partial = data.split(b"\n")
    for line in lines:
        launch.provider.transcript.digest(line, progress)
    launch.followed = path, inode, size - len(partial)
    return bool(lines)


def conclude(core: Core, launch: Launch, progress: Progress) -> None:
    assert launch.account
    account, receipt, now = launch.account, launch.receipt, time.time()
    readings, progress.readings = progress.readings, []
    core.record(account, readings)
    if progress.failure == "signed_out" and launch.first_time(f"signed out {progress.started}"):
        logins.record_probe(core.registry, account, ProbeResult(signed_in=False))
    if progress.failure == "limit":
        spent, until = limits.spent(core.usage(account), now)
        if spent:
            core.emit(
                "limit",
                receipt,
                spent_until(until, now),
                once=f"limit:{receipt.id}:{receipt.key}:{until}",
            )
        elif readings and core.resident:
            core.spawn(monitor.probe, core, account)


def hold(core: Core, launch: Launch, live: Observation) -> None:
    assert launch.account
    if live.session != launch.live.session:
        if (
            launch.live.session
        ):  # After /clear or /resume, nothing of the last session's state holds.
            moved = core.history.moves(launch.receipt.provider, live.session).values()
            launch.progress = Progress(max(time.time() - SETTLING, launch.receipt.at, *moved))
        if live.session:
            # A daemon that adopts a launch must not take back a session that was moved since that began.
            since = time.time() if launch.live.session else launch.receipt.at
            core.history.keep_owner(launch.account, live.session, since)
    launch.live = live


def observe(core: Core, launch: Launch, afresh: bool = False) -> bool:
    """Catches up with a running CLI. Whether anything changed."""
    if not launch.account or not launch.cli or launch.receipt.kind in ("command", "server"):
        return False
    sessions, before, now = launch.provider.sessions, launch.live, time.time()
    paths = sessions.signs(launch.account, launch.cli[0])
    watched = {path: system.stamp(path) for path in paths}
    signs: list[object] = list(watched.values())
    if signs != launch.signs:
        launch.signs, launch.unsettled_until = signs, now + SETTLING
        afresh = True
    if afresh or (now < launch.unsettled_until and not before.transcript and any(signs)):
        hold(
            core,
            launch,
            sessions.live(
                launch.account, launch.cli[0], launch.receipt.cwd, launch.receipt.at, before
            ),
        )
    if launch.live.transcript and launch.live.activity != "idle":
        watched[launch.live.transcript] = system.stamp(launch.live.transcript)
    if grown := bool(
        launch.live.transcript and read_on(launch, launch.live.transcript, launch.progress)
    ):
        conclude(core, launch, launch.progress)
        core.used_at[launch.receipt.provider] = now
    if changed := grown or launch.live != before:
        launch.stirred_at = now
    launch.watched = (
        watched if now > max(launch.stirred_at + SETTLING, launch.unsettled_until) else {}
    )
    return changed
