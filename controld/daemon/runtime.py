"""How the daemon's work is run, so that nothing keeps a waiting shim from its answer."""

import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import TypeVar, TypeVarTuple

import trio

from controld.store.places import Places
from shim import Refusal

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")
TIME_SLICE = 0.0005  # Seconds of work on the loop after which other requests go first.


class Runtime:
    def __init__(self, places: Places, nursery: trio.Nursery | None, resident: bool) -> None:
        """A process that is not `resident` answers one request and ends.

        Inside a CLI's sandbox it has no event loop, and so no nursery. It then does everything at
        once, and no background work.
        """
        self.places, self.resident = places, resident
        self.started_at = time.time()
        self._nursery = nursery

    @property
    def has_event_loop(self) -> bool:
        return self._nursery is not None

    def spawn(self, work: Callable[[*Arguments], Awaitable[object]], *args: *Arguments) -> None:
        """Starts background work, whose failure costs nothing but itself."""

        async def guarded() -> None:
            try:
                await work(*args)
            except Refusal as refusal:
                logging.info("%s: %s", work.__name__, refusal)
            except Exception:
                logging.exception(work.__name__)

        if self._nursery:
            self._nursery.start_soon(guarded)

    async def in_thread(self, work: Callable[[*Arguments], T], *args: *Arguments) -> T:
        """For work that may wait for the disk or a lock, or that grows with the user's data."""
        if not self._nursery:
            return work(*args)
        return await trio.to_thread.run_sync(work, *args)

    async def paced(self, items: Iterable[T]) -> AsyncIterator[T]:
        """The items, with a turn for other requests whenever a time slice is used up."""
        slice_began = time.perf_counter()
        for item in items:
            yield item
            if self._nursery and time.perf_counter() - slice_began > TIME_SLICE:
                await trio.lowlevel.checkpoint()
                slice_began = time.perf_counter()
