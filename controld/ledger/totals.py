"""Adding up a session's requests by payer, project, model and quarter of an hour.

Every time zone's midnight falls on a quarter, so these totals serve callers anywhere.
"""

import bisect
import collections
import sqlite3
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from controld.ledger import evidence, payers, prices, records
from controld.ledger.projects import Projects
from controld.ledger.records import Record, Series
from controld.providers.counting import Context, Request

QUARTER = 900
Row = tuple[Any, ...]  # As in the table `totals`.


class Sum:
    def __init__(self) -> None:
        self.minutes = 0  # A bit for each minute of the quarter in which there was a request.
        self.requests = self.input = self.output = self.cache_read = self.cache_write = 0
        self.cost = 0.0
        self.unpriced = 0

    def add(self, requests: list[Request], schedule: prices.Schedule) -> None:
        self.requests += len(requests)
        for request in requests:
            self.minutes |= 1 << int(request.at % QUARTER // 60)
            self.input += request.input
            self.output += request.output
            self.cache_read += request.cache_read
            self.cache_write += request.cache_write
            if schedule:
                self.cost += prices.cost(schedule, request)
        if not schedule:
            self.unpriced += len(requests)

    def columns(self) -> Row:
        tokens = self.input, self.output, self.cache_read, self.cache_write
        return self.minutes, self.requests, *tokens, self.cost, self.unpriced


def with_inherited(record: Record) -> Iterator[Series]:
    """A sub-agent's transcript does not say who runs it. The request before it in the session
    does."""
    silent, telling = [], []
    for series in record.series:
        context = series.context
        if context.creator is None and context.credential is None:
            silent.append(series)
        else:
            telling.append(series)
    yield from telling
    if not silent or not telling:
        yield from silent
        return
    timeline = [(request.at, series.context) for series in telling for request in series.requests]
    timeline.sort(key=lambda pair: pair[0])
    for series in silent:
        parts: dict[Context, list[Request]] = {}
        for request in series.requests:
            position = bisect.bisect(timeline, request.at, key=lambda pair: pair[0])
            context = series.context
            if position:
                parent = timeline[position - 1][1]
                context = replace(
                    context,
                    credential=parent.credential,
                    creator=parent.creator,
                    by_creator=parent.by_creator,
                )
            parts.setdefault(context, []).append(request)
        yield from (Series(context, series.sighting, part) for context, part in parts.items())


class Adder:
    def __init__(self, db: sqlite3.Connection, home: str) -> None:
        self.db = db
        self.logins = evidence.load_logins(db)
        self.prices = prices.PriceList(db)
        self.projects = Projects(db, home)

    def rows(self, session: int, since: float = 0) -> list[Row]:
        sql = "SELECT provider, name FROM sessions WHERE id = ?"
        provider, name = self.db.execute(sql, [session]).fetchone()
        record = records.load(self.db, session)
        if not record.series:
            return []
        passages = evidence.load_passages(self.db, provider, name)
        changes = [passage.at for passage in passages]
        started_in = min(record.series, key=lambda series: series.requests[0].at).context.cwd

        sums: dict[tuple[int, int, int, str], Sum] = collections.defaultdict(Sum)
        for series in with_inherited(record):
            context = series.context
            project = self.projects.of(context.cwd, started_in)
            schedule = self.prices.schedule(provider, context)
            # Between two passages the payer stays the same.
            parts: dict[tuple[int, int], list[Request]] = {}
            for request in series.requests:
                if request.at >= since:
                    part = int(request.at // QUARTER), bisect.bisect(changes, request.at)
                    parts.setdefault(part, []).append(request)
            for (quarter, _), requests in parts.items():
                tenant = payers.tenant(passages, requests[0].at, context) if passages else None
                holders = series.sighting.holders
                payer = payers.payer(context, holders, record.held_by, tenant, self.logins)
                key = quarter, payer, project, context.model or ""
                sums[key].add(requests, schedule)
        return [
            (quarter, session, payer, project, model, provider, *total.columns())
            for (quarter, payer, project, model), total in sums.items()
        ]

    def store(self, session: int) -> None:
        rows = self.rows(session)
        self.db.execute("DELETE FROM totals WHERE session = ?", [session])
        self.db.executemany(f"INSERT INTO totals VALUES ({', '.join('?' * 14)})", rows)
        self.db.execute("DELETE FROM outdated WHERE session = ?", [session])
