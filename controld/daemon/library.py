"""The answers to `ctl`'s questions about sessions: list, open, move and hand off."""

import os
import time

import trio

from controld import protocol
from controld.daemon import choosing, moves, refusals, sessions, tracker
from controld.daemon.core import Core
from controld.daemon.sessions import Copy
from controld.model import Account, Event, Summary
from controld.protocol import Reply
from controld.providers import PROVIDERS, disk
from controld.rules import failover, names
from controld.store import files
from controld.text import fold, rfc3339, tilde
from shim import Refusal

HANDOFF_TEXT = 60_000  # Characters: about 15,000 tokens.
HANDOFF_TAIL = 32 << 20
HANDOFF_DAYS = 7


def row(copy: Copy, about: Summary, now: float) -> Reply:
    account = copy.account
    return {
        "id": copy.session,
        "provider": account.provider,
        "account": account.name,
        "cwd": about.cwd,
        "title": about.title,
        "updated_at": rfc3339(copy.at),
        "age": int(now - copy.at),
        "colour": account.colour,
    }


async def listing(core: Core, request: protocol.SessionsRequest) -> Reply:
    tracker.survey(core)
    found = await sessions.listing(
        core, None if request.all else choosing.directory(request.cwd, request.env)
    )
    ids = sorted(copy.session for copy, _ in found) if request.limit is not None else []
    if request.account:
        keys = {account.key for account in core.registry.resolve(request.account)}
        found = [(copy, about) for copy, about in found if copy.account.key in keys]
    named = {
        s: name
        for a in core.registry.all()
        for s, name in PROVIDERS[a.provider].sessions.names(a).items()
    }
    for word in fold(request.text or "").split():
        found = [
            (copy, about)
            for copy, about in found
            if word in fold(f"{named.get(copy.session, '')} {about.title or ''}")
            or copy.session.startswith(word)
        ]
    now, shown = time.time(), found[: request.limit]
    rows = [row(copy, about, now) for copy, about in shown]
    for each in rows:
        each["title"] = named.get(each["id"], each["title"])
        if ids:
            each["short"] = names.shortest(each["id"], ids)
    return {"sessions": rows, "total": len(found)}


def opening(copy: Copy, about: Summary) -> Reply:
    return row(copy, about, time.time()) | {
        "args": PROVIDERS[copy.account.provider].arguments.resume(copy.session)
    }


def recent_text(copy: Copy) -> str:
    with open(copy.path, "rb") as file:
        file.seek(max(0, copy.size - HANDOFF_TAIL))
        said = filter(None, map(PROVIDERS[copy.account.provider].transcript.said, file))
        return "".join(f"## {who}\n\n{words}\n\n" for who, words in said)[-HANDOFF_TEXT:]


def publish(core: Core, kind: str, copy: Copy, about: Summary, target: Account) -> None:
    reason = f"session {copy.session}"
    core.publish(
        Event(
            time.time(),
            kind,
            None,
            target.provider,
            copy.account.name,
            target.name,
            reason,
            about.cwd,
        )
    )


async def handoff(
    core: Core, request: protocol.SessionRequest, copy: Copy, about: Summary
) -> Reply:
    options = core.registry.resolve(request.account) if request.account else [copy.account]
    target = next(
        (account for account in options if account.provider == copy.account.provider), options[0]
    )
    choosing.permit(core, target, about.cwd or request.cwd, request.env)
    if target.key != copy.account.key and (
        reason := await refusals.standing(core, target, copy.session)
    ):
        raise Refusal(
            f"{target.name} refused this conversation, and a hand-off is no way past that: {reason}"
        )
    if not (text := await trio.to_thread.run_sync(recent_text, copy)):
        raise Refusal(f"session {copy.session} has no text to hand over.")
    folder = f"{core.places['state']}/handoffs"
    for name in disk.names_in(folder):
        if time.time() - os.path.getmtime(f"{folder}/{name}") > HANDOFF_DAYS * 86400:
            files.remove(f"{folder}/{name}")
    path = f"{folder}/{copy.session}.md"
    files.write(
        path, f"# The end of session {copy.session}\n\n{text}".encode(errors="replace"), 0o600
    )
    publish(core, "handoff", copy, about, target)
    args = PROVIDERS[target.provider].arguments.briefed(path)
    return opening(copy, about) | {
        "provider": target.provider,
        "account": target.name,
        "args": args,
        "file": path,
    }


async def one(core: Core, request: protocol.SessionRequest) -> Reply:
    tracker.survey(core)
    copy, about = await sessions.resolve(
        core, request.session, choosing.directory(request.cwd, request.env)
    )
    return await handoff(core, request, copy, about) if request.handoff else opening(copy, about)


def is_open(core: Core, account: Account, session: str) -> bool:
    kept = PROVIDERS[account.provider].sessions
    if not kept.running(account, session):
        return False
    launches = (launch for launch in core.launches.values() if launch.receipt.key == account.key)
    return any(launch.live.session == session for launch in launches) or not kept.lingers(
        account, session
    )


async def move(core: Core, request: protocol.MoveRequest) -> Reply:
    tracker.survey(core)
    copy, about = await sessions.resolve(
        core, request.session, choosing.directory(request.cwd, request.env)
    )
    source, session, provider = copy.account, copy.session, PROVIDERS[copy.account.provider]
    target = core.registry.resolve_for(provider.name, request.account)
    if target.key == source.key:
        raise Refusal(
            f"session {session} is on {target.name} already. Open it with: ctl resume {session}"
        )
    choosing.permit(core, target, about.cwd or request.cwd, request.env)
    trouble = failover.trouble(core.member(target), None, None, time.time())
    if trouble and trouble.kind == "fault":
        raise Refusal(trouble.text)
    if reason := await refusals.standing(core, target, session):
        raise Refusal(f"{provider.label} refuses this session on {target.name}: {reason}")
    running = is_open(core, source, session)
    if running and not request.while_running:
        raise Refusal(
            f"session {session} is running on {source.name}. Quit it first, use ctl switch, "
            "or copy it as it is now with --while-running."
        )
    conflict: moves.Conflict = (
        "replace" if request.replace else "keep" if request.keep else "refuse"
    )
    asides = await moves.move(core, source, target, session, conflict)
    publish(core, "move", copy, about, target)
    notes = [f"set aside: {tilde(path)}" for path in asides]
    if running:
        notes.append(
            f"it is still open on {source.name}, and may go on there by itself: quit it there."
        )
    if trouble:
        notes.append(trouble.text)
    return opening(copy, about) | {"account": target.name, "from": source.name, "notes": notes}
