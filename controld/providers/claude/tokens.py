"""The tokens in a Claude transcript."""

from collections.abc import Iterable, Iterator
from datetime import datetime

import msgspec
from msgspec import Struct

from controld.model import login_of
from controld.providers import decoding
from controld.providers.counting import (
    Context,
    Count,
    Credential,
    Request,
    TokenSource,
    decode,
    request_id,
)

HEAD = 200  # A user's line names its type within this many bytes. These are the long lines.


class CacheWrites(Struct, gc=False):
    ephemeral_1h_input_tokens: Count | None = None


class ToolUse(Struct, gc=False):
    web_search_requests: Count | None = None


class Usage(Struct, gc=False):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_creation: CacheWrites | None = None
    server_tool_use: ToolUse | None = None
    speed: str | None = None
    iterations: "list[Usage] | None" = None
    # Only an iteration has these two.
    type: str | None = None
    model: str | None = None


class Message(Struct, gc=False):
    id: str
    usage: Usage
    model: str | None = None


class Origin(Struct, rename="camel", gc=False):
    session_id: str | None = None


class Answer(Struct, rename="camel", gc=False):
    message: Message
    timestamp: datetime
    session_id: str = ""
    cwd: str | None = None
    is_sidechain: bool = False
    # A fork repeats its parent's answers, and names the parent in one of these.
    request_session_id: str | None = None
    forked_from: Origin | None = None


ANSWERS = msgspec.json.Decoder(Answer)


def counted(name: str, at: float, usage: Usage) -> Request:
    return Request(
        request_id(name),
        at,
        usage.input_tokens or 0,
        usage.output_tokens or 0,
        usage.cache_read_input_tokens or 0,
        usage.cache_creation_input_tokens or 0,
        (usage.cache_creation and usage.cache_creation.ephemeral_1h_input_tokens) or 0,
        (usage.server_tool_use and usage.server_tool_use.web_search_requests) or 0,
    )


class Reader(Struct, array_like=True):
    credential: Credential | None = None
    creator: str | None = None
    resumed: bool = False  # The run that started the session has ended.
    forked: bool = False
    routes: set[Credential] = set()
    route_is_new: bool = False  # No answer has followed the last new route yet.

    def read(self, lines: Iterable[bytes]) -> Iterator[tuple[Context, Request]]:
        """An answer has a line for each of its blocks, and is given again if its counts change."""
        previous = None
        for line in lines:
            if line.find(b'"type":"user"', 0, HEAD) >= 0:
                continue
            if b'"usage"' in line:
                answer = decode(ANSWERS, line)
                # Claude also writes answers of its own, such as errors.
                if answer and answer.message != previous and answer.message.model != "<synthetic>":
                    previous, self.route_is_new = answer.message, False
                    yield from self.requests(answer)
            elif line.startswith(b'{"type"'):
                self.take_note(line)

    def take_note(self, line: bytes) -> None:
        kind = line[:40]
        if b'"cost-state"' in kind:
            self.resumed = True
            if len(self.routes) > 1:
                self.credential = "either"
        elif b'"session-owner"' in kind:
            owner = decoding.parsed(line)
            self.creator = login_of(owner.get("accountUuid"), owner.get("organizationUuid"))
        elif b'"api-request-route"' in kind:
            route = decoding.parsed(line)
            own_service = route.get("provider", "anthropic") == "anthropic"
            is_login = own_service and route.get("credential") == "login"
            self.take_route("login" if is_login else "other")

    def take_route(self, route: Credential) -> None:
        """Each run repeats every route that the session has used. Only a new one says who pays."""
        if route not in self.routes:
            self.routes.add(route)
            self.credential, self.route_is_new = route, True
        elif len(self.routes) > 1 and not self.route_is_new:
            self.credential = "either"

    def context(self, answer: Answer, model: str | None) -> Context:
        speed = answer.message.usage.speed
        parent = answer.forked_from.session_id if answer.forked_from else None
        session = answer.request_session_id or parent or answer.session_id
        if session != answer.session_id:
            # A fork's notes are about the fork's own run, but its owner is copied from the parent.
            self.forked = True
            if len(self.routes) > 1:  # They were copied too, so none of them was new.
                self.credential = "either"
            return Context(session, model, answer.cwd, speed)
        if self.forked or answer.is_sidechain or not self.creator:
            return Context(session, model, answer.cwd, speed, self.credential)
        return Context(
            session, model, answer.cwd, speed, self.credential, self.creator, not self.resumed
        )

    def requests(self, answer: Answer) -> Iterator[tuple[Context, Request]]:
        message, at = answer.message, answer.timestamp.timestamp()
        yield self.context(answer, message.model), counted(message.id, at, message.usage)
        for number, step in enumerate(message.usage.iterations or ()):
            # An advisor is another model, whose tokens are not part of the answer's.
            if step.type == "advisor_message":
                yield self.context(answer, step.model), counted(f"{message.id}/{number}", at, step)


SOURCE = TokenSource(
    folders=("projects",),
    skipped=("tool-results", "memory"),
    reader=Reader,
    vendor="anthropic",
    tier_key="speed",
)
