"""What a provider's token reader gives the ledger: counts of tokens, and no text."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal, Protocol, TypeVar

import msgspec
from msgspec import Struct

T = TypeVar("T")
Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 40)]
# A subscription's login; a key, a token or a cloud; or either, in a session that has used both.
Credential = Literal["login", "other", "either"]
NO_LOGIN = "none"  # The creator of a session that was started without a subscription.


class Request(Struct, array_like=True, gc=False):
    """One answered request to a model. Every copy of it has the same id."""

    id: int
    at: float
    input: int  # For both providers, without what was read from the cache or written to it.
    output: int
    cache_read: int
    cache_write: int
    cache_write_1h: int = 0  # The part of `cache_write` that is kept an hour, and costs more.
    searches: int = 0


class Context(Struct, frozen=True, array_like=True, gc=False):
    """What a series of requests have in common. None means that the transcript does not say."""

    session: str
    model: str | None
    cwd: str | None
    tier: str | None = None  # A speed that has a price of its own.
    credential: Credential | None = None
    creator: str | None = None  # The login that started the session.
    by_creator: bool | None = None  # It is certain that the creator made these requests.


class TokenReader(Protocol):
    """Reads one transcript. Its fields are stored, so that it can go on where it stopped."""

    def read(self, lines: Iterable[bytes]) -> Iterator[tuple[Context, Request]]: ...


class TokenSource(Struct, frozen=True):
    folders: tuple[str, ...]  # In an account's dir. Transcripts lie at any depth below them.
    skipped: tuple[str, ...]  # The names of folders that hold no transcripts.
    reader: type[TokenReader]
    vendor: str  # The provider's name in the price list.
    tier_key: str  # What the price list calls `Context.tier`.


def request_id(name: str) -> int:
    """A number takes a third of the room of the provider's id, and is quicker to look up."""
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), signed=True)


def decode(decoder: "msgspec.json.Decoder[T]", line: bytes) -> T | None:
    """None for a line that is damaged or has another shape."""
    try:
        return decoder.decode(line)
    except (msgspec.ValidationError, RecursionError):
        return None
    except ValueError:
        pass
    # A text that was cut inside an emoji holds half a surrogate pair, which msgspec refuses.
    try:
        value: Any = json.loads(line.decode(errors="replace"))
        return decoder.decode(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError):
        return None
