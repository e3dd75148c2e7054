"""Taking a session to another account. It is copied, never moved, and runs in one place at a time."""

import contextlib
import time
from typing import Literal

import trio

from controld.accounts import commands
from controld.daemon.core import Core
from controld.model import Account
from controld.providers import PROVIDERS
from controld.store import copies, files
from controld.store.copies import Part
from controld.words import quote
from shim import Refusal

Conflict = Literal["refuse", "replace", "keep"]
Command = tuple[list[str], dict[str, str]]


def needed(source: Account, target: Account, session: str, conflict: Conflict) -> tuple[list[str], list[Part]]:
    """Everything that can be checked ahead. Gives the session's files, and those of them that must be copied."""
    sessions = PROVIDERS[source.provider].sessions
    if not (relatives := sessions.parts(source, session)):
        raise Refusal(f"session {session} has no transcript on {source.name}, so there is nothing to move.")
    parts = copies.survey(source.real, target.real, relatives)
    same_file = parts[-1].source == parts[-1].target
    if not same_file and sessions.running(target, session):
        raise Refusal(f"session {session} is running on {target.name}. Quit it there first.")
    own = [part for part in parts if part.transcript and session in part.source]
    extra = set(sessions.parts(target, session)[-1:]) - set(relatives)  # It went on there, in a file that we lack.
    if extra or any(part.state in ("ahead", "diverged") for part in own):
        if conflict == "keep":
            return relatives, []
        if conflict == "refuse":
            move = f"ctl move {session} {quote(target.name)}"
            raise Refusal(
                f"{target.name} has a copy of session {session} that went its own way. To set that aside, run: "
                f"{move} --replace, or to go on with it: {move} --keep"
            )
    ancestors = [part for part in parts if part.transcript and part not in own]
    if any(part.state == "diverged" for part in ancestors):
        raise Refusal(
            f"session {session} is a fork, and {target.name}'s copy of its origin went its own way. Move that first."
        )
    return relatives, [
        part for part in parts if part.state != "level" and not (part.state == "ahead" and part in ancestors)
    ]


def transfer(
    state: str, source: Account, target: Account, session: str, conflict: Conflict, cli: Command | Refusal
) -> list[str]:
    sessions = PROVIDERS[source.provider].sessions
    with files.locked(f"{state}/locks/move-{session[-1]}", 120):
        relatives, parts = needed(source, target, session, conflict)
        extra = (
            []
            if conflict != "replace"
            else [
                r
                for r in sessions.parts(target, session)
                if session in r and r.endswith(".jsonl") and r not in relatives
            ]
        )
        replaced = bool(extra) or any(part.state in ("ahead", "diverged") for part in parts)
        if conflict == "keep" and not parts:
            return []
        if forgetting := sessions.forget(target, session, relatives, replaced):
            if isinstance(cli, Refusal):
                raise cli
            copies.spare(forgetting[1])
            try:
                commands.output([*cli[0], *forgetting[0]], cli[1])
            except Refusal:
                raise Refusal(
                    f"{target.name} would not let go of its older state of session {session}. Try again."
                ) from None
            finally:
                copies.bring_back(forgetting[1])
        return copies.copy(parts) + [files.set_aside(f"{target.dir}/{relative}", "replaced") for relative in extra]


async def check(source: Account, target: Account, session: str) -> None:
    def ahead() -> None:
        relatives, _ = needed(source, target, session, "refuse")
        PROVIDERS[source.provider].sessions.forget(target, session, relatives, False)

    await trio.to_thread.run_sync(ahead)


async def copy(core: Core, source: Account, target: Account, session: str, conflict: Conflict = "refuse") -> list[str]:
    """Gives the files that were set aside."""
    cli: Command | Refusal
    try:
        cli = commands.official(core.registry, target, core.probe_env or {})
    except Refusal as refusal:  # It matters only if the CLI turns out to be needed.
        cli = refusal
    try:
        return await trio.to_thread.run_sync(transfer, core.places["state"], source, target, session, conflict, cli)
    except OSError as error:
        raise Refusal(
            f"cannot copy session {session} to {target.name}: {error.strerror}. Nothing was changed."
        ) from None


async def move(core: Core, source: Account, target: Account, session: str, conflict: Conflict = "refuse") -> list[str]:
    asides = await copy(core, source, target, session, conflict)
    core.history.keep_move(f"{source.provider}:{session}", source.key, target.key, time.time())
    return asides


async def undo(core: Core, source: Account, target: Account, session: str) -> None:
    """The session is the source's again. What the target made of its copy is set aside."""
    core.history.keep_owner(f"{source.provider}:{session}", source.key, time.time())
    if PROVIDERS[source.provider].sessions.find(target, session):
        with contextlib.suppress(Refusal):
            await copy(core, source, target, session, "replace")


async def level(core: Core, account: Account, session: str) -> None:
    """Brings the older copies in the pool up to date, so that the CLI's own picker opens no stale one."""
    key, pool = f"{account.provider}:{session}", core.registry.pools.get(account.key)
    if not pool or not core.history.moves(key) or core.history.owner(key) != account.key:
        return
    for other in core.registry.members(pool, account.provider):
        if other.key != account.key and PROVIDERS[account.provider].sessions.find(other, session):
            with contextlib.suppress(Refusal):
                await copy(core, account, other, session)


async def refusal(core: Core, target: Account) -> str | None:
    """The provider's own words, if it takes no other account's sessions on this one."""
    try:
        command, env = commands.official(core.registry, target, core.probe_env or {})
        ask = lambda args: commands.output([*command, *args], env, 10)  # noqa: E731
        return await trio.to_thread.run_sync(PROVIDERS[target.provider].sessions.refusal, ask)
    except Refusal:
        return None


async def refused_before(core: Core, target: Account, session: str) -> str | None:
    """A provider's refusal is final, for as long as the check that made it is on."""
    if event := core.history.event(f"refusal:{target.key}:{session}"):
        return event.reason
    return await refusal(core, target) if core.history.event(f"refusal:{target.key}") else None


async def check_and_move(core: Core, source: Account, target: Account, session: str) -> None:
    """A move that nobody is there to watch."""
    if reason := await refused_before(core, target, session):
        raise Refusal(f"{target.name} refused this session before: {reason}")
    if PROVIDERS[source.provider].sessions.running(source, session):
        raise Refusal(f"session {session} is running on {source.name}.")
    await move(core, source, target, session)
