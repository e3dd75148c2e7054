"""Turning an answer into the bytes that are sent, however long it is."""

import io
import itertools
import tempfile
from collections.abc import Iterator
from typing import IO, NamedTuple

from controld import protocol
from controld.daemon import zones
from controld.daemon.runtime import Runtime
from controld.protocol import Reply, ReportRequest, Request

FEW_ROWS = 20  # Up to this many are drawn or encoded on the loop.
PAGE = 100  # Rows that are encoded in one call, during which no other thread can run.
IN_MEMORY = 1 << 20


class Rows(NamedTuple):
    """An answer that is one list of any length. Its rows are read in a thread."""

    key: str
    rows: Iterator[Reply]


Answer = Reply | Rows


def drawn(request: ReportRequest, answer: Answer) -> bytes:
    from controld.views import replies  # Its libraries would slow every start of the daemon.

    if isinstance(answer, Rows):
        rows = list(answer.rows)
        answer = {answer.key: rows, "total": len(rows)}
    text = replies.draw(request, answer, zones.zone_named(request.env.get("TZ")))
    return protocol.encode({"text": text})


def spooled(answer: Rows, folder: str) -> IO[bytes]:
    """The one line of the reply. What does not fit a little memory goes to a nameless file."""
    file = tempfile.SpooledTemporaryFile(IN_MEMORY, dir=folder)  # noqa: SIM115
    file.write(protocol.encode({answer.key: []}).removesuffix(b"]}\n"))
    total = 0
    while page := list(itertools.islice(answer.rows, PAGE)):
        file.write(b"," if total else b"")
        file.write(protocol.dumps(page)[1:-1].encode())
        total += len(page)
    file.write(b'],"total":%d}\n' % total)
    file.seek(0)
    return file


def is_long(answer: Answer) -> bool:
    if isinstance(answer, Rows):
        return True
    return any(isinstance(value, list) and len(value) > FEW_ROWS for value in answer.values())


async def encoded(runtime: Runtime, request: Request, answer: Answer) -> IO[bytes]:
    if isinstance(request, ReportRequest) and request.columns:
        if is_long(answer):
            return io.BytesIO(await runtime.in_thread(drawn, request, answer))
        return io.BytesIO(drawn(request, answer))
    if isinstance(answer, Rows):
        return await runtime.in_thread(spooled, answer, runtime.places["state"])
    return io.BytesIO(protocol.encode(answer))
