"""Events, and those who hear of them."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from msgspec.structs import asdict

from controld.accounts.registry import Registry
from controld.model import Event, EventKind, Receipt
from controld.protocol import Reply
from controld.store.history import History
from controld.text import rfc3339

Subscriber = Callable[[Event], None]  # It runs on the loop, so it must not wait.
REMEMBERED = 2000
T = TypeVar("T")


def row(event: Event) -> Reply:
    """An event as scripts get it."""
    return asdict(event) | {"at": rfc3339(event.at), "resets_at": rfc3339(event.resets_at)}


def remember(recent: dict[str, T], key: str, value: T) -> None:
    recent[key] = value
    if len(recent) > REMEMBERED:
        del recent[next(iter(recent))]


class EventBus:
    """Gives each event to the history and to every subscriber, once."""

    def __init__(self, history: History, registry: Registry) -> None:
        self._history, self._registry = history, registry
        self._subscribers: list[Subscriber] = []
        # The history knows these keys too, but not while it cannot be written.
        self._recent_keys: dict[str, None] = {}
        self._sessions: dict[str, str] = {}  # By launch id.

    def note_session(self, receipt: Receipt, session: str) -> None:
        """A receipt has only the session that was known at the start, and most have none."""
        remember(self._sessions, receipt.id, session)

    def subscribe(self, subscriber: Subscriber) -> None:
        self._subscribers.append(subscriber)

    @contextlib.contextmanager
    def subscription(self, subscriber: Subscriber) -> Iterator[None]:
        self.subscribe(subscriber)
        try:
            yield
        finally:
            self._subscribers.remove(subscriber)

    def publish(self, event: Event, once: str | None = None) -> None:
        """Events with the same `once` key are one event, also across a restart of the daemon."""
        if once:
            if once in self._recent_keys or self._history.has_event(once):
                return
            remember(self._recent_keys, once, None)
        self._history.add(event, once)
        for subscriber in list(self._subscribers):
            try:
                subscriber(event)
            except Exception:
                logging.exception("a subscriber to events")

    def about(
        self, kind: EventKind, receipt: Receipt, reason: str | None, to: str | None = None
    ) -> Event:
        """An event of a launch, under the name that its account has now."""
        return Event(
            time.time(),
            kind,
            receipt.id,
            receipt.provider,
            self._registry.name_of(receipt.key) or receipt.account,
            to,
            reason,
            receipt.cwd,
            session=self._sessions.get(receipt.id, receipt.session),
            label=receipt.label,
            subcommand=receipt.kind == "command" and kind in ("launch", "end"),
        )

    def emit(
        self,
        kind: EventKind,
        receipt: Receipt,
        reason: str,
        to: str | None = None,
        once: str | None = None,
    ) -> None:
        self.publish(self.about(kind, receipt, reason, to), once)
