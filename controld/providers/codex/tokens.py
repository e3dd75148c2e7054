"""The tokens in a Codex rollout.

Codex writes a `token_usage_record` for each response. Older releases wrote only `token_count`,
which has no id, is repeated, and is replayed at the start of a fork or a sub-agent.
"""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime

import msgspec
from msgspec import Struct

from controld.model import login_of
from controld.providers import decoding
from controld.providers.counting import (
    NO_LOGIN,
    Context,
    Count,
    Request,
    TokenSource,
    decode,
    request_id,
)
from controld.text import epoch

HEAD = 160  # A line's kind stands within this many bytes of its start.
KIND = re.compile(
    rb'"(token_usage_record|token_count|turn_context|session_meta|thread_settings_applied)"'
)
REPLAY_GAP = 1.0  # Seconds. A replay is written in one burst, and no model answers this soon.


class Usage(Struct, gc=False):
    input_tokens: Count = 0  # With the cached ones.
    cached_input_tokens: Count = 0
    cache_write_input_tokens: Count = 0
    output_tokens: Count = 0  # With reasoning.


class Totals(Struct, gc=False):
    total_token_usage: Usage
    last_token_usage: Usage


class Settings(Struct, gc=False):
    service_tier: str | None = None


class Payload(Struct, gc=False):
    """The fields of all four kinds of line that follow `session_meta`."""

    response_id: str | None = None
    usage: Usage | None = None
    info: Totals | None = None
    model: str | None = None
    cwd: str | None = None
    thread_settings: Settings | None = None


class Line(Struct, gc=False):
    timestamp: datetime
    payload: Payload


LINES = msgspec.json.Decoder(Line)
OBJECTS = msgspec.json.Decoder(dict[str, object])


def counted(name: str, at: float, usage: Usage) -> Request:
    read, written = usage.cached_input_tokens, usage.cache_write_input_tokens
    uncached = max(usage.input_tokens - read - written, 0)
    return Request(request_id(name), at, uncached, usage.output_tokens, read, written)


class Reader(Struct, array_like=True):
    thread: str = ""
    session: str = ""  # A sub-agent's is that of the thread which spawned it.
    cwd: str | None = None
    model: str | None = None
    tier: str | None = None
    creator: str | None = None
    other_service: bool = False
    by_creator: bool | None = None
    answered: bool = False
    has_records: bool = False
    replayed_at: float | None = None  # When the last line of a replay was written.
    total: int = 0  # The running total of the last `token_count`.

    def read(self, lines: Iterable[bytes]) -> Iterator[tuple[Context, Request]]:
        for line in lines:
            found = KIND.search(line, 0, HEAD)
            if not found or (self.has_records and found[1] == b"token_count"):
                continue
            if found[1] == b"session_meta":
                self.begin(decode(OBJECTS, line))
            elif entry := decode(LINES, line):
                yield from self.take(found[1], entry.payload, entry.timestamp.timestamp())

    def begin(self, entry: object) -> None:
        if self.thread:  # A later one is the parent's, in a replay.
            return
        about = decoding.mapping(entry, "payload")
        spawner = decoding.text(about, "source", "subagent", "thread_spawn", "parent_thread_id")
        self.thread = decoding.text(about, "id") or ""
        self.session = decoding.text(about, "session_id") or spawner or self.thread
        self.cwd = decoding.text(about, "cwd")
        self.other_service = decoding.text(about, "model_provider") not in (None, "openai")
        self.has_records = bool(about.get("history_base"))
        if spawner or about.get("forked_from_id"):
            self.replayed_at = epoch(decoding.text(entry, "timestamp"))
        if self.session != self.thread:
            return
        self.creator = login_of(about.get("creator_user_id"), about.get("creator_account_id"))
        if not self.creator and about.get("account_scoped"):
            self.creator = NO_LOGIN
        edited = about.get("history_base") and not about.get("forked_from_id")
        self.by_creator = not edited if self.creator else None

    def take(self, kind: bytes, payload: Payload, at: float) -> Iterator[tuple[Context, Request]]:
        if kind == b"turn_context":
            self.model, self.cwd = payload.model, payload.cwd or self.cwd
            # A resume leaves no mark, so any turn but the first may be another account's.
            if self.answered and self.by_creator:
                self.by_creator = False
        elif payload.thread_settings:
            self.tier = payload.thread_settings.service_tier
        elif payload.usage:
            self.has_records = self.answered = True
            name = payload.response_id or f"{self.thread}/{at}"
            yield self.context(payload.model or self.model), counted(name, at, payload.usage)
        elif payload.info and self.is_new(payload.info, at):
            self.answered = True
            name = f"{self.thread}/{self.total}/{at}"
            yield self.context(self.model), counted(name, at, payload.info.last_token_usage)

    def is_new(self, info: Totals, at: float) -> bool:
        """Whether an older release's `token_count` stands for a request of this thread."""
        before = self.total
        self.total = info.total_token_usage.input_tokens + info.total_token_usage.output_tokens
        if self.replayed_at is not None and at < self.replayed_at + REPLAY_GAP:
            self.replayed_at = max(self.replayed_at, at)
            return False
        self.replayed_at = None
        last = info.last_token_usage
        return self.total != before and last.input_tokens + last.output_tokens > 0

    def context(self, model: str | None) -> Context:
        by_key = self.other_service or (self.by_creator and self.creator == NO_LOGIN)
        return Context(
            self.session,
            model,
            self.cwd,
            self.tier,
            "other" if by_key else None,
            self.creator,
            self.by_creator,
        )


SOURCE = TokenSource(
    folders=("sessions", "archived_sessions"),
    skipped=(),
    reader=Reader,
    vendor="openai",
    tier_key="service_tier",
)
