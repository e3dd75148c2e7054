"""A session's requests, each stored once however many transcripts repeat it."""

import sqlite3
from collections.abc import Iterable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from controld.providers.counting import Context, Request


class Sighting(Struct, frozen=True, array_like=True, gc=False):
    """Where requests were found."""

    holders: tuple[int, ...]  # The accounts that write to those folders.
    # The folder was read after the requests were made and did not have them then, so they are
    # copies.
    late: bool = False

    def joined(self, other: "Sighting") -> "Sighting":
        if self.late != other.late:
            return other if self.late else self
        return Sighting(tuple(sorted({*self.holders, *other.holders})), self.late)


class Series(Struct, array_like=True, gc=False):
    context: Context
    sighting: Sighting
    requests: list[Request]


class Record(Struct, array_like=True, gc=False):
    series: list[Series] = []
    held_by: set[int] = set()  # The accounts whose folders have had any part of the session.


RECORDS = msgspec.msgpack.Decoder(Record)


def larger(one: Request, other: Request) -> Request:
    """An answer's first lines are written before its tokens are all counted."""
    final = other if other.output > one.output else one
    return replace(final, at=min(one.at, other.at))


def better(known: Context, new: Context) -> Context:
    """A fork's copy of a request says less about it than the original does."""
    says_more = (new.credential and not known.credential) or (new.creator and not known.creator)
    return new if says_more and new.session == known.session else known


def merged(stored: list[Series], found: Iterable[Series]) -> list[Series]:
    """Merging the same requests again changes nothing, so a transcript can be read twice."""
    entries = {
        request.id: (series.context, series.sighting, request)
        for series in stored
        for request in series.requests
    }
    for series in found:
        for request in series.requests:
            if request.id in entries:
                context, sighting, known = entries[request.id]
                entries[request.id] = (
                    better(context, series.context),
                    sighting.joined(series.sighting),
                    larger(known, request),
                )
            else:
                entries[request.id] = series.context, series.sighting, request
    groups: dict[tuple[Context, Sighting], list[Request]] = {}
    for context, sighting, request in entries.values():
        groups.setdefault((context, sighting), []).append(request)
    return [Series(context, sighting, requests) for (context, sighting), requests in groups.items()]


def load(db: sqlite3.Connection, session: int) -> Record:
    (data,) = db.execute("SELECT record FROM sessions WHERE id = ?", [session]).fetchone()
    return RECORDS.decode(data) if data else Record()


def extend(db: sqlite3.Connection, session: int, found: list[Series]) -> None:
    record = load(db, session)
    record.series = merged(record.series, found) if record.series else found
    for series in found:
        record.held_by.update(series.sighting.holders)
    data = msgspec.msgpack.encode(record)
    db.execute("UPDATE sessions SET record = ? WHERE id = ?", [data, session])
    db.execute("INSERT OR IGNORE INTO outdated VALUES (?)", [session])


def session_id(db: sqlite3.Connection, provider: str, name: str) -> int:
    key = name, provider
    row = db.execute("SELECT id FROM sessions WHERE name = ? AND provider = ?", key).fetchone()
    if row:
        return int(row[0])
    return db.execute("INSERT INTO sessions (name, provider) VALUES (?, ?)", key).lastrowid or 0


def add(db: sqlite3.Connection, provider: str, found: list[Series]) -> None:
    """Stores one transcript's requests. One that is known stays with the session that has it."""
    by_session: dict[int, list[Series]] = {}
    for series in found:
        session = session_id(db, provider, series.context.session)
        rows = [(request.id, session) for request in series.requests]
        inserted = db.executemany("INSERT OR IGNORE INTO requests VALUES (?, ?)", rows).rowcount
        if inserted == len(rows):
            by_session.setdefault(session, []).append(series)
            continue
        parts: dict[int, list[Request]] = {}
        for request in series.requests:
            row = db.execute("SELECT session FROM requests WHERE id = ?", [request.id]).fetchone()
            parts.setdefault(row[0], []).append(request)
        for home, requests in parts.items():
            part = Series(series.context, series.sighting, requests)
            by_session.setdefault(home, []).append(part)
    for session, own in by_session.items():
        extend(db, session, own)
