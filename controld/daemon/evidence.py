"""Reading what launches write: which session each holds, how its turns end, and what that says of its account."""

import contextlib
import os
import time

from controld import system
from controld.accounts import logins
from controld.daemon import monitor
from controld.daemon.core import Core, Launch
from controld.model import Live, Probed, Progress
from controld.rules import limits
from controld.words import clock

TAIL = 1 << 20  # How far back a transcript is read when it is first seen.
BACKLOG = 16 << 20  # And when more than this is new, so that its size never matters.
COARSE = 0.02  # Seconds by which a file's time may lag the clock.
SETTLING = 3  # Seconds after a sign of change in which a CLI may still be opening its files.


def read_on(launch: Launch, path: str, progress: Progress) -> bool:
    """Digests the whole lines that are new. Whether there were any."""
    if not (stamp := system.stamp(path)):
        return False
    _, size, inode = stamp
    known = (
        launch.followed
        if launch.followed and launch.followed[:2] == (path, inode) and launch.followed[2] <= size
        else None
    )
    if known and known[2] == size:
        return False
    start = max(known[2], size - BACKLOG) if known else max(0, size - TAIL)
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
    if progress.failure == "signed_out" and f"signed out {progress.started}" not in launch.told:
        launch.told.add(f"signed out {progress.started}")
        logins.note(core.registry, account, Probed(signed_in=False))
    if progress.failure == "limit":
        spent, until = limits.spent(core.usage(account), now)
        if spent:
            reason = f"spent until {clock(until, now)}" if until else "spent"
            core.emit("limit", receipt, reason, once=f"limit:{receipt.id}:{receipt.key}:{until}")
        elif readings and core.resident:
            core.spawn(monitor.probe, core, account)


def hold(core: Core, launch: Launch, live: Live) -> None:
    assert launch.account
    if live.session != launch.live.session:
        if launch.live.session:  # After /clear or /resume, nothing of the last session's state holds.
            moved = core.history.moves(f"{launch.receipt.provider}:{live.session}").values()
            launch.progress = Progress(max(time.time() - SETTLING, launch.receipt.at, *moved))
        if live.session:
            # A daemon that adopts a launch must not take back a session that was moved since that began.
            since = time.time() if launch.live.session else launch.receipt.at
            core.history.keep_owner(f"{launch.receipt.provider}:{live.session}", launch.account.key, since)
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
        hold(core, launch, sessions.live(launch.account, launch.cli[0], launch.receipt.cwd, launch.receipt.at, before))
    if launch.live.transcript and launch.live.activity != "idle":
        watched[launch.live.transcript] = system.stamp(launch.live.transcript)
    if grown := bool(launch.live.transcript and read_on(launch, launch.live.transcript, launch.progress)):
        conclude(core, launch, launch.progress)
        core.used_at[launch.receipt.provider] = now
    if changed := grown or launch.live != before:
        launch.stirred_at = now
    launch.watched = watched if now > max(launch.stirred_at + SETTLING, launch.unsettled_until) else {}
    return changed


def attributable(core: Core, launch: Launch, session: str, path: str) -> bool | None:
    """Whether what was written to a session during this launch was written under its account.

    None: with shared history and the login not yet known, nothing speaks for it but that no other launch could have.
    """
    assert launch.account
    receipt, account, written_at = launch.receipt, launch.account, os.stat(path).st_mtime
    key = f"{receipt.provider}:{session}"
    if written_at < receipt.at - COARSE or core.history.owner(key) not in (None, account.key):
        return False
    summary = launch.provider.transcript.summary(path)
    if summary.cwd != receipt.cwd or any(at > receipt.at for at in core.history.moves(key).values()):
        return False
    if (login := logins.identity(core.registry, account).login) and summary.creator:
        return summary.creator == login
    accounts = core.registry.accounts[account.provider].values()
    if not any(map(launch.provider.sessions.shared, accounts)):
        return True
    if summary.creator and any(logins.identity(core.registry, other).login == summary.creator for other in accounts):
        return False
    others = [each.receipt for each in core.launches.values() if each.receipt.key != account.key]
    rival = any((o.provider, o.cwd) == (receipt.provider, receipt.cwd) and o.at < written_at for o in others)
    return False if rival else None


def sessions_of(core: Core, launch: Launch) -> dict[str, str]:
    """The transcripts that a launch whose session was never seen has written to, by session."""
    assert launch.account
    receipt, taken = launch.receipt, {other.live.session for other in core.launches.values()}
    verdicts: dict[bool | None, dict[str, str]] = {True: {}, False: {}, None: {}}
    since = 0 if receipt.resumes else receipt.at - COARSE
    for session, path in launch.provider.sessions.transcripts(launch.account, receipt.cwd, since):
        with contextlib.suppress(OSError):
            verdicts[session not in taken and attributable(core, launch, session, path)][session] = path
    return verdicts[True] or (verdicts[None] if len(verdicts[None]) == 1 else {})


def harvest(core: Core, launch: Launch, session: str | None = None) -> None:
    """Reads what an ended attempt left. A short run is over before anyone has seen which session it had."""
    account, receipt, sessions = launch.account, launch.receipt, launch.provider.sessions
    if (
        (launch.harvested and not session)
        or not account
        or receipt.kind == "command"
        or (receipt.asleep and not session)
    ):
        return
    launch.harvested = True
    if session := session or launch.live.session or receipt.session:
        known = launch.live.transcript if session == launch.live.session else None
        path = known if known and os.path.exists(known) else sessions.find(account, session)
        if path and session != launch.live.session:
            core.history.keep_owner(f"{receipt.provider}:{session}", account.key, receipt.at)
        launch.live = Live(session, path)
        if path and read_on(launch, path, launch.progress):
            conclude(core, launch, launch.progress)
        return
    found = sessions_of(core, launch)
    for session, path in found.items():
        read_on(launch, path, progress := launch.progress if len(found) == 1 else Progress(launch.progress.since))
        conclude(core, launch, progress)
        if progress.started:
            core.history.keep_owner(f"{receipt.provider}:{session}", account.key, receipt.at)
