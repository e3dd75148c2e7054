"""Keeping copied MCP servers and preferences current, with no command and off every launch's path.

A thread looks for changes. The writes are left to a process of their own, because rewriting a file
of many megabytes would hold Python's global lock, and so delay launches.
"""

import logging
import subprocess
import time

import trio
from msgspec import Struct

from controld import protocol, system
from controld.accounts import copying
from controld.accounts.copying import Copier, Reader
from controld.accounts.merging import Change
from controld.accounts.registry import Registry
from controld.daemon import polling
from shim import Refusal

LOOK_EVERY = polling.SLOW / 2  # Seconds.
# A file that changed more recently may be in the middle of being saved.
SAVE_TIME = 0.2
RETRY_AFTER = 60.0  # For changes that could not be made.


class Watch(Struct):
    """What is known of one account between two looks."""

    seen: object = None  # The account, and the state of the files, when nothing was left to do.
    writers: list[tuple[int, float | None]] = []  # The CLIs for whose end its changes wait.
    tried: list[Change] | None = None
    tried_at: float = 0


class SetupWatcher:
    def __init__(self, registry: Registry) -> None:
        self.registry, self.reader = registry, Reader()
        self.watches: dict[str, Watch] = {}  # By account key.
        self.accounts: object = None  # The registry's accounts, from which the next two are made.
        self.copiers: list[Copier] = []
        self.paths: list[str] = []
        self.quiet: object = None  # The state of those paths when no account had anything to do.

    async def run(self) -> None:
        is_needed = False
        while True:
            # With nothing to watch, it wakes only when the daemon does anyway.
            tick = polling.next_slow_tick()
            soon = tick - LOOK_EVERY if tick - LOOK_EVERY > trio.current_time() else tick
            await trio.sleep_until(soon if is_needed else tick)
            try:
                is_needed = await self.look()
            except Refusal:
                continue  # The config is broken, which every launch reports.
            except Exception:
                logging.exception("shared set-up")  # Launches must go on all the same.

    async def look(self) -> bool:
        """Returns whether any account has copies to keep current."""
        accounts = self.registry.refresh().by_key
        if accounts is not self.accounts:  # The registry makes a new one at every change.
            self.accounts, self.copiers = accounts, copying.copiers(self.registry, self.reader)
            self.paths = list({path for each in self.copiers for path in each.watched_paths()})
            self.quiet = None
        if not self.copiers:
            return False
        # Usually nothing has changed, and these few stats cost less than waking a thread.
        stamps = [system.stamp(path) for path in self.paths]
        if stamps == self.quiet:
            return True
        if await trio.to_thread.run_sync(self.any_behind, self.copiers):
            await self.update()
        is_waiting = any(self.watches[each.target.key].seen is None for each in self.copiers)
        self.quiet = None if is_waiting else stamps
        return True

    async def update(self) -> None:
        places = self.registry.places
        argv = [places["python"], "-EPXutf8", "-m", "controld.accounts.updater"]
        try:
            await trio.run_process(
                argv, stdin=protocol.dumps(places).encode(), stdout=subprocess.DEVNULL, check=False
            )
        except OSError:
            return  # It is tried again later, and meanwhile `ctl doctor` says what is behind.

    def any_behind(self, copiers: list[Copier]) -> bool:
        behind = False
        for copier in copiers:  # Each is looked at, since one update serves them all.
            watch = self.watches.setdefault(copier.target.key, Watch())
            behind |= self.is_behind(copier, watch)
        return behind

    def is_behind(self, copier: Copier, watch: Watch) -> bool:
        if any(system.birth(pid) == birth for pid, birth in watch.writers):
            return False
        stamps = [system.stamp(path) for path in copier.watched_paths()]
        state = copier.source, copier.target, stamps
        if state == watch.seen:
            return False
        watch.seen = None
        newest = max((stamp[0] / 1e9 for stamp in stamps if stamp), default=0)
        if abs(time.time() - newest) < SAVE_TIME:
            time.sleep(SAVE_TIME)
        try:
            plan = copier.plan()
            unlinked = any(step.action == "link" for step in copier.preference_links())
        except (Refusal, OSError):
            watch.seen = state  # Whoever fixes the file changes it.
            return False
        due = plan.due(guarded_too=False)
        if plan.is_saved and not due and not unlinked:
            watch.seen, watch.tried = state, None
            return False
        writers = [
            (pid, system.birth(pid)) for pid in copier.sharing.unlocked_writers(copier.target)
        ]
        watch.writers = [(pid, birth) for pid, birth in writers if birth is not None]
        if writers:
            watch.tried = None
            return False
        if due == watch.tried and time.monotonic() - watch.tried_at < RETRY_AFTER:
            return False
        watch.tried, watch.tried_at = due, time.monotonic()
        return True
