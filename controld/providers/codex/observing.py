"""What a running Codex is doing, from the threads whose locks it or its shared server holds."""

import contextlib
import json
import re
from collections.abc import Sequence

from msgspec.structs import replace

from controld import system
from controld.model import Account, Observation
from controld.providers import decoding, disk
from controld.providers.codex import arguments, rollouts, threads, transcript
from controld.providers.codex.threads import Choice, Thread
from controld.providers.interface import Terminal

LOCK = re.compile(r"/thread-writer-locks/([0-9a-f-]{36})\.lock$")
REMEDY = "To switch it, type this there: !ctl switch NAME"
SHARED = f"Codex's shared server does not say which thread this terminal shows. {REMEDY}"
RESUMED = f"Codex does not say which of its open threads /resume went to. {REMEDY}"
UNSAVED = (
    "Codex saves no model, mode or permissions before the first message, so they would be lost. "
    "Send a message first, or quit and run: ctl run NAME codex"
)
SERVER, SERVER_STARTS_IN = "app-server-daemon/daemon.pid", 20  # Seconds.
SETTING_COMMANDS = ("model", "permissions", "plan")
COMMANDS = "slash_command_usage.json"
OPENING_COMMANDS = ("new", "clear", "fork", "resume")

_server = disk.Cached(decoding.parsed)
_commands = disk.Cached(lambda data: decoding.sequence(json.loads(data)))


def server_of(account: Account) -> int:
    """The pid of the account's shared server, or 0."""
    return int(decoding.number(_server(f"{account.dir}/{SERVER}"), "pid") or 0)


def read_thread(session: str, rollout: str | None, locked_at: float) -> Thread:
    if rollout:
        with contextlib.suppress(OSError):
            about = transcript.meta(rollout)
            began, unfinished = transcript.last_task(rollout)
            return Thread(
                session,
                rollout,
                opened_at=locked_at,
                used_at=max(locked_at, began),
                # A task that an earlier process left unfinished is not running.
                busy=unfinished and began >= locked_at - system.TICK,
                cwd=decoding.text(about, "cwd"),
                helper=transcript.of_helper(about),
                parent=transcript.parent_of(about),
            )
    return Thread(session, rollout, locked_at, locked_at)


def held(account: Account, pid: int) -> list[Thread]:
    """The threads whose locks a process has. Others it is only reading."""
    paths = system.open_files(pid) if pid else []
    opened = list(filter(None, map(rollouts.at, paths)))
    found = []
    for lock in filter(None, map(LOCK.search, set(paths))):
        session, locked_at = lock[1], system.modified(lock.string)
        # After an edit, the new rollout is on disk some time before Codex opens it.
        recent = rollouts.under(f"{account.dir}/sessions", locked_at, session)
        own = [each for each in opened + recent if each.session == session]
        found.append(
            read_thread(session, max(own, key=rollouts.age).path if own else None, locked_at)
        )
    return found


def commands_used(account: Account) -> list[object]:
    """The slash commands that were typed in any of its terminals, the latest last."""
    return _commands(f"{account.dir}/{COMMANDS}") or []


def untraced_change(account: Account, own: Thread, can_go_back: bool) -> str | None:
    """What a slash command may have changed that has left no other trace."""
    typed_at, used = system.modified(f"{account.dir}/{COMMANDS}"), commands_used(account)
    opening = [name for name in used if name in OPENING_COMMANDS]
    if can_go_back and opening[-1:] == ["resume"] and typed_at > own.used_at:
        return RESUMED
    if used and used[-1] in SETTING_COMMANDS and typed_at > own.opened_at:
        with contextlib.suppress(OSError):
            if not own.rollout or not transcript.has_settings(own.rollout):
                return UNSAVED
    return None


def while_starting(account: Account, since: float, known: Observation) -> Observation:
    """The first terminal on an account installs the server, which takes several seconds."""
    up_at = system.modified(f"{account.dir}/{SERVER}")
    return replace(known, server=server_of(account), ready_at=up_at or since + SERVER_STARTS_IN)


def observe(
    account: Account,
    pid: int,
    cwd: str | None,
    since: float,
    known: Observation,
    others: Sequence[Terminal] = (),
) -> Observation:
    everything, server = held(account, pid), None
    line = [] if everything else system.command_line(pid)
    call = arguments.parse(line[1:], tty=True)
    if line and call.kind == "terminal" and "--no-daemon" not in line:
        server = server_of(account)
        everything = held(account, server)
    sessions = [thread for thread in everything if not thread.helper]
    if not sessions:
        return known if server is None else while_starting(account, since, known)
    choice = Choice(threads.last_used(sessions), certain=True)
    if server:
        # A new daemon cannot tell whether a terminal is still in the session that it began with.
        taken = {call.session, *(other.session for other in others)}
        may_have_left = any(each.id not in taken and each.opened_at >= since for each in sessions)
        expected = known.session or (None if call.fork or may_have_left else call.session)
        terminal, clients = Terminal(since, cwd, expected, call.picks), system.clients_of(server)
        choice = threads.on_server(
            sessions, terminal, others, clients, known.seen_until, known.unknown != SHARED
        )
    rollouts_held = sorted(thread.rollout for thread in everything if thread.rollout)
    seen = Observation(
        unknown=SHARED,
        server=server,
        seen_until=max(thread.used_at for thread in sessions),
        watched=tuple(rollouts_held) if len(everything) > 1 else (),
    )
    own = choice.thread
    if not own:
        return seen
    can_go_back = len(sessions) > 1
    # Stopping the CLI ends all of its threads, but a server's other sessions go on unharmed.
    also_working = any(
        each.busy and each is not own and (not server or each.parent == own.id)
        for each in everything
    )
    unknown = untraced_change(account, own, can_go_back) if choice.certain else SHARED
    return replace(
        seen,
        watched=tuple(rollouts_held) if unknown else seen.watched,
        session=own.id,
        transcript=own.rollout or (known.transcript if own.id == known.session else None),
        activity="busy" if also_working else None,
        unknown=unknown,
    )


def in_server(account: Account, session: str) -> list[Thread]:
    """The session and its helpers, as far as the shared server holds them."""
    return [each for each in held(account, server_of(account)) if session in (each.id, each.parent)]
