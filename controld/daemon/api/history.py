"""The answer to `ctl history`."""

import time

import msgspec

from controld.daemon.api.replies import Rows
from controld.daemon.launches.table import LaunchTable
from controld.model import Event
from controld.protocol import HistoryRequest, Reply
from controld.store.history import History
from controld.text import rfc3339


def event_row(event: Event) -> Reply:
    return msgspec.structs.asdict(event) | {"at": rfc3339(event.at)}


class HistoryReports:
    def __init__(self, history: History, launches: LaunchTable) -> None:
        self._history, self._launches = history, launches

    async def answer(self, request: HistoryRequest) -> Rows:
        await self._launches.running()  # A launch that has just ended has its events first.
        since = 0 if request.since is None else time.time() - request.since
        events = self._history.events(since, request.limit, request.kinds)
        return Rows("events", map(event_row, events))
