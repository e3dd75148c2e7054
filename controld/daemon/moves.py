"""Taking a session to another account. It is copied, never moved, and runs in one place at a time."""

import contextlib
import glob
import logging
import os
import time
from collections.abc import Iterator
from typing import Literal

import trio

from controld.accounts import commands
from controld.accounts.commands import Command
from controld.daemon import refusals
from controld.daemon.core import Core
from controld.model import Account
from controld.providers import PROVIDERS
from controld.store import copies, files
from controld.store.copies import Part
from controld.text import quote
from shim import Refusal

Conflict = Literal["refuse", "replace", "keep"]
LOCKS = "locks/move-"


def files_of(account: Account, session: str) -> list[str]:
    """Relative to its dir. The last is the transcript."""
    found = PROVIDERS[account.provider].sessions.parts(account, session)
    return [relative for relative in found if not copies.is_ours(relative)]


def needed(
    source: Account, target: Account, session: str, conflict: Conflict
) -> tuple[list[str], list[Part]]:
    """Everything that can be checked ahead. Gives the session's files, and those of them that must be copied."""
    if not (relatives := files_of(source, session)):
        raise Refusal(
            f"session {session} has no transcript on {source.name}, so there is nothing to move."
        )
    parts = copies.survey(source.real, target.real, relatives)
    same_file = parts[-1].source == parts[-1].target
    if not same_file and PROVIDERS[source.provider].sessions.running(target, session):
        raise Refusal(f"session {session} is running on {target.name}. Quit it there first.")
    own = [part for part in parts if part.transcript and session in part.source]
    extra = set(files_of(target, session)[-1:]) - set(
        relatives
    )  # It went on there, in a file that we lack.
    if extra or any(part.conflicts for part in own):
        if conflict == "keep":
            return relatives, []
        if conflict == "refuse":
            move = f"ctl move {session} {quote(target.name)}"
            raise Refusal(
                f"{target.name} has a copy of session {session} that went its own way. To set that aside, run: "
                f"{move} --replace, or to go on with it: {move} --keep"
            )
    ancestors = [part for part in parts if part.transcript and session not in part.source]
    if any(part.state == "diverged" for part in ancestors):
        cause = (
            f"session {session} is a fork, and {target.name}'s copy of its origin went its own way."
        )
        raise Refusal(f"{cause} Move that first.")
    further = [part for part in ancestors if part.state == "ahead"]
    return relatives, [part for part in parts if part.state != "level" and part not in further]


@contextlib.contextmanager
def turn(path: str) -> Iterator[int]:
    """One move of a session at a time. The lock is the journal of spared files too, which a killed move leaves."""
    with files.locked(path, 120) as lock:
        copies.bring_back(lock)
        yield lock


async def recover(core: Core) -> None:
    def finish(path: str) -> None:
        with turn(path):
            logging.info("brought back the files of a move that was cut off")

    for path in glob.glob(f"{glob.escape(core.places['state'])}/{LOCKS}*"):
        if os.path.getsize(path):
            await trio.to_thread.run_sync(finish, path)


def transfer(
    state: str,
    source: Account,
    target: Account,
    session: str,
    conflict: Conflict,
    cli: Command | Refusal,
) -> list[str]:
    with turn(f"{state}/{LOCKS}{session[-1]}") as lock:
        relatives, parts = needed(source, target, session, conflict)
        if conflict == "keep" and not parts:
            return []
        theirs = files_of(target, session) if conflict == "replace" else []
        extra = [
            each
            for each in theirs
            if session in each and copies.is_transcript(each) and each not in relatives
        ]
        replaced = bool(extra) or any(part.conflicts for part in parts)
        if forgetting := PROVIDERS[source.provider].sessions.forget(
            target, session, relatives, replaced
        ):
            if isinstance(cli, Refusal):
                raise cli
            try:
                with copies.spared(forgetting.at_risk, lock):
                    # The CLI has the lock too, so that if we are killed nothing is brought back before it is done.
                    commands.output(cli, forgetting.args, 60, pass_fds=(lock,))
            except Refusal:
                cause = f"{target.name} would not let go of its older state of session {session}."
                raise Refusal(f"{cause} Try again.") from None
        return copies.copy(parts) + [
            files.set_aside(f"{target.dir}/{each}", copies.REPLACED) for each in extra
        ]


async def check(source: Account, target: Account, session: str) -> None:
    def ahead() -> None:
        relatives, _ = needed(source, target, session, "refuse")
        PROVIDERS[source.provider].sessions.forget(target, session, relatives, False)

    await trio.to_thread.run_sync(ahead)


async def copy(
    core: Core, source: Account, target: Account, session: str, conflict: Conflict = "refuse"
) -> list[str]:
    """Gives the files that were set aside."""
    cli: Command | Refusal
    try:
        cli = commands.official_cli(core.registry, target, core.probe_env or {})
    except Refusal as refusal:  # It matters only if the CLI turns out to be needed.
        cli = refusal
    try:
        return await trio.to_thread.run_sync(
            transfer, core.places["state"], source, target, session, conflict, cli
        )
    except OSError as error:
        cause = f"cannot copy session {session} to {target.name}: {error.strerror}."
        raise Refusal(f"{cause} Nothing was changed.") from None


async def move(
    core: Core, source: Account, target: Account, session: str, conflict: Conflict = "refuse"
) -> list[str]:
    asides = await copy(core, source, target, session, conflict)
    core.history.keep_move(source, target, session, time.time())
    return asides


async def undo(core: Core, source: Account, target: Account, session: str) -> None:
    """The session is the source's again. What the target made of its copy is set aside."""
    core.history.keep_owner(source, session, time.time())
    if PROVIDERS[source.provider].sessions.find(target, session):
        with contextlib.suppress(Refusal):
            await copy(core, source, target, session, "replace")


async def level(core: Core, account: Account, session: str) -> None:
    """Brings the older copies in the pool up to date, so that the CLI's own picker opens no stale one."""
    pool, moved = (
        core.registry.pools.get(account.key),
        core.history.moves(account.provider, session),
    )
    if not pool or not moved or core.history.owner(account.provider, session) != account.key:
        return
    for other in core.registry.members(pool, account.provider):
        if other.key != account.key and PROVIDERS[account.provider].sessions.find(other, session):
            with contextlib.suppress(Refusal):
                await copy(core, account, other, session)


async def check_and_move(core: Core, source: Account, target: Account, session: str) -> None:
    """A move that nobody is there to watch."""
    if reason := await refusals.standing(core, target, session):
        raise Refusal(f"{target.name} refused this session before: {reason}")
    if PROVIDERS[source.provider].sessions.running(source, session):
        raise Refusal(f"session {session} is running on {source.name}.")
    await move(core, source, target, session)
