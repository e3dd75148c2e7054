"""Copying one session's files to another account. Everything here runs in a thread."""

import contextlib
import glob
import logging
import os
import re
import sqlite3
from collections.abc import Callable, Iterator
from typing import Literal

from controld.accounts import commands
from controld.accounts.commands import Command
from controld.daemon.sessions import errands
from controld.model import Account
from controld.providers import PROVIDERS
from controld.providers.interface import IndexReset
from controld.spelling import quote
from controld.store import copies, files
from controld.store.copies import Part
from shim import Refusal

# What to do when the target's copy has conversation that the source's lacks.
OnConflict = Literal["refuse", "replace", "keep"]
CliOf = Callable[[Account], Command]
SESSION_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
LOCKS = "locks/move-"


def files_of(account: Account, session: str) -> list[str]:
    """Relative to its dir. The last is the transcript."""
    found = PROVIDERS[account.provider].sessions.files(account, session)
    return [relative for relative in found if not copies.is_ours(relative)]


def check_closed(target: Account, session: str) -> None:
    provider = PROVIDERS[target.provider]
    if not provider.sessions.is_running(target, session):
        return
    if provider.records and provider.records.is_left_in_server(target, session):
        return  # Resetting the target's index closes it.
    remedy = "Quit it there first."
    if provider.sessions.is_idle_in_server(target, session):
        remedy = "Its shared server closes it a minute after its last terminal has left it."
    raise Refusal(f"session {session} is running on {target.name}. {remedy}")


def prepare(source: Account, target: Account, session: str, cli_of: CliOf) -> None:
    """Refuses accounts that no session can go between, and makes both copies comparable."""
    records = PROVIDERS[source.provider].records
    if not records:
        return
    objection = records.objection(source, target, cli_of(target).env)
    if objection:
        raise Refusal(objection)
    records.unpack(source, session)
    records.unpack(target, session)


def carry_records(source: Account, target: Account, session: str, cli_of: CliOf) -> None:
    """The conversation has arrived by now, so nothing that fails here undoes the move."""
    records = PROVIDERS[source.provider].records
    if not records:
        return
    try:
        cli = cli_of(target)
        errand = records.carry(source, target, session, cli.env)
        failure = errand and errands.run(cli, errand)
    except (OSError, Refusal, sqlite3.Error) as error:
        failure = str(error)
    if failure:
        logging.warning("session %s did not take its name and goal along: %s", session, failure)


def parts_to_copy(
    source: Account, target: Account, session: str, relatives: list[str], on_conflict: OnConflict
) -> list[Part]:
    """Refuses whatever can be seen to go wrong ahead of the copy."""
    provider = PROVIDERS[source.provider]
    if not relatives:
        cause = f"session {session} has no transcript on {source.name}"
        raise Refusal(f"{cause}, so there is nothing to move.")
    parts = copies.compare_all(source.real, target.real, relatives, provider.transcript.message_id)
    same_file = parts[-1].source == parts[-1].target
    if not same_file:
        check_closed(target, session)
    own = [part for part in parts if part.transcript and session in part.source]
    went_on_in_new_file = not set(files_of(target, session)[-1:]) <= set(relatives)
    if went_on_in_new_file or any(part.conflicts for part in own):
        if on_conflict == "keep":
            return []
        if on_conflict == "refuse":
            move = f"ctl move {session} {quote(target.name)}"
            raise Refusal(
                f"the copies of session {session} on {source.name} and {target.name} have "
                f"diverged. To set {target.name}'s aside, run: {move} --replace. "
                f"To go on with it instead: {move} --keep"
            )
    ancestors = [part for part in parts if part.transcript and session not in part.source]
    if any(part.relation == "diverged" for part in ancestors):
        cause = f"session {session} is a fork, and {target.name}'s copy of its origin has diverged."
        raise Refusal(f"{cause} Move the origin first.")
    for part in ancestors:
        # A CLI that has the old file open would go on writing to that, and not to the new one.
        origin = SESSION_ID.search(os.path.basename(part.target))
        is_replaced = part.relation in ("behind", "outdated")
        if origin and is_replaced and provider.sessions.is_running(target, origin[0]):
            cause = f"session {session} is a fork, and its origin is still open on {target.name}."
            raise Refusal(f"{cause} Quit it there, and try again in a minute.")
    complete = [part for part in ancestors if part.relation == "ahead"]
    return [part for part in parts if part.relation != "same" and part not in complete]


def check(source: Account, target: Account, session: str, cli_of: CliOf) -> None:
    """For a session whose CLI is about to be stopped."""
    prepare(source, target, session, cli_of)
    records = PROVIDERS[source.provider].records
    if records and (hold := records.hold_on(source, target, session)):
        raise Refusal(hold)
    relatives = files_of(source, session)
    parts = parts_to_copy(source, target, session, relatives, "refuse")
    rewritten = any(part.relation == "outdated" for part in parts)
    PROVIDERS[source.provider].sessions.index_reset(target, session, relatives, rewritten)


@contextlib.contextmanager
def exclusively(lock_path: str) -> Iterator[int]:
    """One move of a session at a time. The lock file is also the journal of spared files."""
    with files.locked(lock_path, 120) as lock:
        copies.bring_back(lock)
        yield lock


def recover(state: str) -> None:
    """Finishes what a daemon that was killed during a move left undone."""
    for path in glob.glob(f"{glob.escape(state)}/{LOCKS}*"):
        if os.path.getsize(path):
            with exclusively(path):
                logging.info("brought back the files of a move that was cut off")


def reset_index(reset: IndexReset, cli: Command, lock: int, failure: str) -> None:
    try:
        with copies.spared(reset.at_risk, lock):
            # The CLI holds the lock too. If the daemon dies, the next one waits for the CLI.
            commands.output(cli, reset.args, 60, pass_fds=(lock,))
    except Refusal:
        raise Refusal(failure) from None


def copy_session(
    state: str,
    source: Account,
    target: Account,
    session: str,
    on_conflict: OnConflict,
    cli_of: CliOf,
) -> list[str]:
    """Returns the files that were set aside."""
    with exclusively(f"{state}/{LOCKS}{session[-1]}") as lock:
        prepare(source, target, session, cli_of)
        relatives = files_of(source, session)
        parts = parts_to_copy(source, target, session, relatives, on_conflict)
        if on_conflict == "keep" and not parts:
            return []
        theirs = files_of(target, session) if on_conflict == "replace" else []
        surplus = [
            relative
            for relative in theirs
            if session in relative and copies.is_transcript(relative) and relative not in relatives
        ]
        rewritten = bool(surplus) or any(p.conflicts or p.relation == "outdated" for p in parts)
        kept = PROVIDERS[source.provider].sessions
        if reset := kept.index_reset(target, session, relatives, rewritten):
            failure = f"{target.name} did not drop its older state of session {session}. Try again."
            reset_index(reset, cli_of(target), lock, failure)
        asides = copies.copy(parts)
        asides += [files.set_aside(f"{target.dir}/{one}", copies.REPLACED) for one in surplus]
        carry_records(source, target, session, cli_of)
        return asides
