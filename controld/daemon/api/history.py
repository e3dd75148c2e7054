"""Events for `ctl history` and `ctl events`: those of the past, and the stream of new ones."""

import contextlib
import itertools
import time
from collections.abc import Awaitable, Callable

import trio

from controld import protocol
from controld.accounts.registry import Registry
from controld.daemon.api.replies import PAGE, Rows
from controld.daemon.events import EventBus, row
from controld.daemon.launches.table import LaunchTable
from controld.daemon.runtime import Runtime
from controld.model import Event
from controld.protocol import EventsRequest, HistoryRequest
from controld.providers import PROVIDERS
from controld.store.event_filter import EventFilter
from controld.store.history import History
from shim import Refusal

MOST_UNREAD_EVENTS = 1000
Send = Callable[[bytes], Awaitable[None]]


class HistoryReports:
    def __init__(
        self,
        runtime: Runtime,
        registry: Registry,
        history: History,
        events: EventBus,
        launches: LaunchTable,
    ) -> None:
        self._runtime, self._registry, self._history = runtime, registry, history
        self._events, self._launches = events, launches

    async def answer(self, request: HistoryRequest) -> Rows:
        wanted = await self._filter(request)
        await self._launches.running()  # A launch that has just ended has its events first.
        since = 0 if request.since is None else time.time() - request.since
        return Rows("events", map(row, self._history.events(since, request.limit, wanted)))

    async def stream(self, request: EventsRequest, send: Send) -> None:
        """Ends if the reader falls too far behind, which tells it that it has missed something."""
        sender, receiver = trio.open_memory_channel[Event](MOST_UNREAD_EVENTS)
        # An event that comes during the replay may be in the history already.
        during_replay: set[Event] = set()
        replaying = True

        def enqueue(event: Event) -> None:
            if not wanted.accepts(event):
                return
            if replaying:
                during_replay.add(event)
            try:
                sender.send_nowait(event)
            except trio.WouldBlock:
                sender.close()
            except trio.ClosedResourceError:
                pass

        try:
            with contextlib.suppress(Refusal):
                self._registry.refresh()
            wanted = await self._filter(request)
            with self._events.subscription(enqueue):
                await send(protocol.encode({"subscribed": True}))
                await self._replay(request, wanted, during_replay, send)
                replaying = False
                async for event in receiver:
                    await send(protocol.encode(row(event)))
        except Refusal as refusal:
            await send(protocol.encode(protocol.refused(refusal)))

    async def _replay(
        self, request: EventsRequest, wanted: EventFilter, but_for: set[Event], send: Send
    ) -> None:
        start = request.start if request.since is None else time.time() - request.since
        if start is None:
            return
        past = self._history.events(start, request.limit, wanted)

        def next_page() -> list[Event]:
            return list(itertools.islice(past, PAGE))

        with contextlib.closing(past):
            while page := await self._runtime.in_thread(next_page):
                rows = [row(event) for event in page if event not in but_for]
                await send(b"".join(map(protocol.encode, rows)))

    async def _filter(self, request: HistoryRequest) -> EventFilter:
        return EventFilter(
            kinds=request.kinds,
            accounts=None if request.account is None else await self._accounts(request.account),
            directory=request.directory,
            label=request.label,
            subcommands=request.subcommands,
        )

    async def _accounts(self, text: str) -> list[tuple[str, str]]:
        """An account that was renamed or removed is still found by the name that it had."""
        try:
            return [(each.provider, each.name) for each in self._registry.resolve(text)]
        except Refusal:
            provider, _, name = text.rpartition(":")
            former = [(each, name) for each in PROVIDERS if provider in ("", each)]
            newest = self._history.events(0, 1, EventFilter(accounts=former))
            if not former or not await self._runtime.in_thread(lambda: list(newest)):
                raise
            return former
