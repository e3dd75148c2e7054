"""One list of sessions across accounts, and the account that each belongs to."""

import os
from collections.abc import Iterable

import trio
from msgspec import Struct

from controld.accounts import logins
from controld.daemon.core import Core
from controld.model import Account, Invocation, Summary
from controld.providers import PROVIDERS
from controld.store import copies
from controld.store.history import Indexed
from shim import Refusal

READERS = 4
UNREADABLE = Summary(hidden=True)


class Copy(Struct, gc=False):
    session: str
    account: Account
    path: str
    at: float
    size: int
    inode: int


def copy_at(session: str, account: Account, path: str) -> Copy | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return Copy(session, account, path, status.st_mtime, status.st_size, status.st_ino)


def index(core: Core) -> dict[str, Indexed]:
    if core.index is None:
        core.index = core.history.summaries()
    return core.index


def summary(known: dict[str, Indexed], copy: Copy, changed: dict[str, Indexed]) -> Summary:
    entry = known.get(copy.path)
    if not entry or entry[0] != copy.at or entry[1] != copy.size:
        try:
            about = PROVIDERS[copy.account.provider].transcript.summary(copy.path)
        except OSError:
            return UNREADABLE
        entry = known[copy.path] = changed[copy.path] = copy.at, copy.size, about
    return entry[2]


def went_further(copy: Copy, other: Copy) -> bool:
    """Whether more was said in this copy, as without the shims. A CLI also appends when it merely quits."""
    if copy.size <= other.size or os.path.basename(copy.path) != os.path.basename(other.path):
        return False
    with open(copy.path, "rb") as file:
        file.seek(other.size)
        spoken = any(map(PROVIDERS[copy.account.provider].transcript.said, file))
    return spoken and copies.compare(copy.path, other.path, True) == "behind"


def current(core: Core, held: list[Copy]) -> Copy:
    """The copy of the account that last ran the session, or else of the one that holds it."""
    if len(held) == 1:
        return held[0]
    owner = core.history.owner(held[0].account.provider, held[0].session)
    best = next((copy for copy in held if copy.account.key == owner), None)
    if not best:
        creator = summary({}, held[0], {}).creator

        def rank(copy: Copy) -> tuple[bool, float, bool, bool]:
            made_it = (
                creator is not None
                and logins.identity(core.registry, copy.account).login == creator
            )
            own_folder = not PROVIDERS[copy.account.provider].sessions.shared(copy.account)
            return core.registry.adopted(copy.account), copy.at, made_it, own_folder

        best = max(held, key=rank)
    for copy in held:
        best = copy if went_further(copy, best) else best
    return best


def holders(core: Core, provider: str, session: str) -> list[Copy]:
    paths = {
        account: PROVIDERS[provider].sessions.find(account, session)
        for account in core.registry.of(provider)
    }
    return [
        copy
        for account, path in paths.items()
        if path and (copy := copy_at(session, account, path))
    ]


def gather(
    accounts: Iterable[Account], cwd: str | None, known: dict[str, Indexed], beginning: str = ""
) -> list[list[Copy]]:
    """The copies of each session whose id has that beginning. Those known to be of another directory cost no stat."""
    held: dict[str, list[Copy]] = {}
    elsewhere = []

    def take(session: str, account: Account, path: str) -> None:
        if copy := copy_at(session, account, path):
            held.setdefault(session, []).append(copy)

    for account in accounts:
        for session, path in PROVIDERS[account.provider].sessions.transcripts(account, cwd):
            if cwd and path in known and known[path][2].cwd not in (None, cwd):
                elsewhere.append((session, account, path))
            elif session.startswith(beginning):
                take(session, account, path)
    for session, account, path in elsewhere:
        if (
            session in held
        ):  # It went on in another directory, which may make the copy here a stale one.
            take(session, account, path)
    return list(held.values())


def newest(
    core: Core, selected: Account, call: Invocation, cwd: str | None, alone: bool
) -> tuple[Copy, bool] | None:
    """What `--continue` means here, and whether the CLI would find something else by itself.

    It looks at the selected account, the sessions moved from it and, unless the account stands `alone`, its pool.
    """
    pool = None if alone else core.registry.pools.get(selected.key)
    reach = {
        account.key
        for account in (core.registry.members(pool, selected.provider) if pool else [selected])
    }
    moved, known = core.history.moved(), core.index or {}
    groups = gather(core.registry.of(selected.provider), None if call.anywhere else cwd, known)
    groups = [held for held in groups if any(copy.account.key in reach for copy in held)]
    copied = any(
        held[0].session in moved or len({copy.inode for copy in held}) > 1 for held in groups
    )
    found = sorted(
        ((current(core, held), held) for held in groups), key=lambda pair: pair[0].at, reverse=True
    )
    for copy, held in found:
        if copy.account.key not in reach and selected.key not in core.history.moves(
            selected.provider, copy.session
        ):
            # With shared history the selected account has this very file, and the session is as much its own.
            own = next(
                (
                    each
                    for each in held
                    if each.account.key == selected.key and each.inode == copy.inode
                ),
                None,
            )
            if not own and not any(each.account.key == selected.key for each in held):
                continue
            copy = own or copy
        about = summary(known, copy, {})
        if (
            not about.hidden
            and (call.scripted_too or not about.scripted)
            and (call.anywhere or about.cwd == cwd)
        ):
            return copy, copied or copy.account.key != selected.key
    return None


async def listing(core: Core, cwd: str | None) -> list[tuple[Copy, Summary]]:
    """Newest first. `cwd` keeps those of one directory."""
    known, accounts = index(core), core.registry.all()
    changed: dict[str, Indexed] = {}
    groups = await trio.to_thread.run_sync(gather, accounts, cwd, known)
    found = sorted((current(core, held) for held in groups), key=lambda copy: copy.at, reverse=True)
    unread = [copy for copy in found if known.get(copy.path, ())[:2] != (copy.at, copy.size)]

    def read(share: list[Copy]) -> None:
        for copy in share:
            summary(known, copy, changed)

    async with trio.open_nursery() as readers:  # Most of it is waiting for the disk.
        for start in range(min(READERS, len(unread))):
            readers.start_soon(trio.to_thread.run_sync, read, unread[start::READERS])
    summaries = [entry[2] if (entry := known.get(copy.path)) else UNREADABLE for copy in found]
    gone = [] if cwd else list(known.keys() - {copy.path for copy in found})
    for path in gone:
        del known[path]
    if changed or gone:
        core.history.keep_summaries(changed, gone)
    pairs = zip(found, summaries, strict=True)
    return [(copy, about) for copy, about in pairs if not about.hidden and cwd in (None, about.cwd)]


async def resolve(core: Core, text: str, cwd: str | None) -> tuple[Copy, Summary]:
    """The session that a SESSION on the command line means."""
    text = text.strip().lower()
    if text == "last":
        if found := await listing(core, cwd):
            return found[0]
        raise Refusal(
            "no session was run in this directory. See the others with: ctl sessions --all"
        )
    matches = (
        await trio.to_thread.run_sync(gather, core.registry.all(), None, {}, text) if text else []
    )
    if not matches:
        raise Refusal(
            f'no session "{text}" has a transcript. See those that do with: ctl sessions --all'
        )
    if len(matches) > 1:
        raise Refusal(f'"{text}" begins the ids of {len(matches)} sessions. Type more of it.')
    copy = current(core, matches[0])
    return copy, summary({}, copy, {})
