"""Reading what an ended attempt left. A short run is over before anyone has seen which session it had."""

import contextlib
import os

from controld import system
from controld.accounts import logins
from controld.daemon.core import Core, Launch
from controld.daemon.evidence import conclude, read_on
from controld.model import Observation, Progress


def attributable(core: Core, launch: Launch, session: str, path: str) -> bool | None:
    """Whether what was written to a session during this launch was written under its account.

    None: with shared history and the login not yet known, nothing speaks for it but that no other launch could have.
    """
    assert launch.account
    receipt, account, written_at = launch.receipt, launch.account, os.stat(path).st_mtime
    owner = core.history.owner(receipt.provider, session)
    if written_at < receipt.at - system.TICK or owner not in (None, account.key):
        return False
    summary = launch.provider.transcript.summary(path)
    moved_since = any(
        at > receipt.at for at in core.history.moves(receipt.provider, session).values()
    )
    if summary.cwd != receipt.cwd or moved_since:
        return False
    if (login := logins.identity(core.registry, account).login) and summary.creator:
        return summary.creator == login
    accounts = core.registry.of(account.provider)
    if not any(map(launch.provider.sessions.shared, accounts)):
        return True
    if summary.creator and any(
        logins.identity(core.registry, other).login == summary.creator for other in accounts
    ):
        return False
    others = [each.receipt for each in core.launches.values() if each.receipt.key != account.key]
    rival = any(
        (o.provider, o.cwd) == (receipt.provider, receipt.cwd) and o.at < written_at for o in others
    )
    return False if rival else None


def sessions_of(core: Core, launch: Launch) -> dict[str, str]:
    """The transcripts that a launch whose session was never seen has written to, by session."""
    assert launch.account
    receipt, taken = launch.receipt, {other.live.session for other in core.launches.values()}
    verdicts: dict[bool | None, dict[str, str]] = {True: {}, False: {}, None: {}}
    since = 0 if receipt.resumes else receipt.at - system.TICK
    for session, path in launch.provider.sessions.transcripts(launch.account, receipt.cwd, since):
        with contextlib.suppress(OSError):
            verdicts[session not in taken and attributable(core, launch, session, path)][
                session
            ] = path
    return verdicts[True] or (verdicts[None] if len(verdicts[None]) == 1 else {})


def harvest(core: Core, launch: Launch, session: str | None = None) -> None:
    """`session`: the one that it had, where its parent knows better."""
    account, receipt, sessions = launch.account, launch.receipt, launch.provider.sessions
    if (
        not account
        or receipt.kind == "command"
        or (not session and (launch.harvested or receipt.asleep))
    ):
        return
    launch.harvested = True
    if session := session or launch.live.session or receipt.session:
        known = launch.live.transcript if session == launch.live.session else None
        path = known if known and os.path.exists(known) else sessions.find(account, session)
        if path and session != launch.live.session:
            core.history.keep_owner(account, session, receipt.at)
        launch.live = Observation(session, path)
        if path and read_on(launch, path, launch.progress):
            conclude(core, launch, launch.progress)
        return
    found = sessions_of(core, launch)
    for session, path in found.items():
        progress = launch.progress if len(found) == 1 else Progress(launch.progress.since)
        read_on(launch, path, progress)
        conclude(core, launch, progress)
        if progress.started:
            core.history.keep_owner(account, session, receipt.at)
