"""Which of the threads that a Codex process holds is the one in a terminal. Nothing here does I/O.

Codex keeps a thread open for a minute or more after the user has left it, and its shared server
holds the threads of every terminal without saying whose they are.
"""

from collections.abc import Sequence

from msgspec import Struct

from controld.providers.interface import Terminal


class Thread(Struct, frozen=True):
    id: str
    rollout: str | None
    used_at: float  # When it was opened, or its last task began.
    opened_at: float = 0
    busy: bool = False
    cwd: str | None = None  # Unknown until it has a rollout.
    helper: bool = False  # A sub-agent or a side chat, which is never a terminal's session.
    parent: str | None = None  # The thread that a helper works for.


class Choice(Struct, frozen=True):
    thread: Thread | None
    certain: bool


def last_used(threads: Sequence[Thread]) -> Thread | None:
    return max(threads, key=lambda thread: thread.used_at, default=None)


def could_be_in(terminal: Terminal, thread: Thread, others: Sequence[Terminal]) -> bool:
    if thread.id == terminal.session:
        return True
    if thread.used_at < terminal.since:
        return False
    elsewhere = thread.cwd not in (None, terminal.cwd)
    return not any(
        other.session == thread.id or (elsewhere and other.cwd == thread.cwd) for other in others
    )


def on_server(
    threads: Sequence[Thread],
    terminal: Terminal,
    others: Sequence[Terminal],
    clients: int | None,
    seen_until: float,
    was_certain: bool,
) -> Choice:
    """The thread of one terminal on a shared server, which has `clients` connections.

    `seen_until` is the newest `used_at` at the last look, or 0 if this is the first.
    """
    possible = [thread for thread in threads if could_be_in(terminal, thread, others)]
    own = next((thread for thread in possible if thread.id == terminal.session), None)
    newest = last_used(possible)
    if not newest or newest is own:
        return Choice(own, certain=own is not None)
    if own and was_certain and newest.used_at <= seen_until:
        return Choice(own, certain=True)  # The newer one is that of a terminal which has closed.
    if clients != 1 + len(others):  # One is still connecting, or was not started by turnout.
        return Choice(own, certain=False)
    contested = any(could_be_in(other, newest, [terminal]) for other in others)
    if not contested and 0 < seen_until < newest.used_at:
        return Choice(newest, certain=True)
    # Every terminal shows a thread, so one that can have only this thread does have it.
    taken = {other.session for other in others}
    free = [thread for thread in threads if thread.id not in taken]
    without_thread = 1 + sum(other.session is None for other in others)
    if len(possible) == 1 and len(free) >= without_thread and not (terminal.picks and contested):
        return Choice(newest, certain=True)
    return Choice(own, certain=False)
