"""Finding the sessions of a run that was over before the daemon had seen which one it held."""

import contextlib
from collections.abc import Collection
from typing import Literal

from controld import system
from controld.accounts import logins
from controld.accounts.registry import Registry
from controld.daemon.launches.launch import Launch
from controld.daemon.runtime import Runtime
from controld.daemon.sessions.index import SessionIndex
from controld.model import Account, Summary

# "possible": history is shared and the login unknown, but no other launch could have written it.
Verdict = Literal["ours", "possible", "not ours"]


def written_during(launch: Launch, account: Account) -> dict[str, str]:
    """By session, the transcripts that may have been written since the launch began."""
    receipt = launch.receipt
    began = receipt.at - system.TICK
    # A run that resumes writes to a transcript that was begun earlier.
    found = launch.provider.sessions.transcripts(
        account, receipt.cwd, 0 if receipt.resumes else began
    )
    return {session: path for session, path in found if system.modified(path) >= began}


def by_creator(
    registry: Registry,
    launch: Launch,
    account: Account,
    summary: Summary,
    written_at: float,
    others: Collection[Launch],
) -> Verdict:
    login, receipt = logins.identity(registry, account).login, launch.receipt
    if login and summary.creator:
        return "ours" if summary.creator == login else "not ours"
    accounts = registry.of(account.provider)
    if not any(map(launch.provider.sessions.is_shared, accounts)):
        return "ours"
    known_logins = {logins.identity(registry, other).login for other in accounts}
    if summary.creator and summary.creator in known_logins:
        return "not ours"
    for other in (each.receipt for each in others):
        same_place = (other.provider, other.cwd) == (receipt.provider, receipt.cwd)
        if same_place and other.key != account.key and other.at < written_at:
            return "not ours"
    return "possible"


async def sessions_of(
    runtime: Runtime,
    registry: Registry,
    index: SessionIndex,
    launch: Launch,
    others: Collection[Launch],
) -> dict[str, str]:
    """By session, the transcripts that this launch wrote to under its own account."""
    account, receipt = launch.account, launch.receipt
    assert account
    if receipt.resumes:
        candidates = await runtime.in_thread(written_during, launch, account)
    else:
        candidates = written_during(launch, account)
    verdicts: dict[Verdict, dict[str, str]] = {"ours": {}, "possible": {}, "not ours": {}}
    for session, path in candidates.items():
        if any(other.observation.session == session for other in others):
            continue
        if await index.owner(receipt.provider, session) not in (None, account.key):
            continue
        if any(at > receipt.at for at in (await index.moves(receipt.provider, session)).values()):
            continue
        with contextlib.suppress(OSError):
            summary = await runtime.in_thread(launch.provider.transcript.summary, path)
            if summary.cwd == receipt.cwd:
                written_at = system.modified(path)
                verdict = by_creator(registry, launch, account, summary, written_at, others)
                verdicts[verdict][session] = path
    if verdicts["ours"] or len(verdicts["possible"]) != 1:
        return verdicts["ours"]
    return verdicts["possible"]
