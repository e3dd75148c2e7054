"""Answering `ctl report` from the ledger's totals. Days are those of this process's time zone."""

import bisect
import collections
import operator
import os
import sqlite3
import time
from collections.abc import Callable, Iterable
from datetime import date, datetime, timedelta
from typing import Any

from msgspec import Struct

from controld.accounts.registry import Registry
from controld.ledger import FIELDS, payers
from controld.ledger.totals import QUARTER, Adder, Row
from controld.protocol import Reply
from controld.spelling import fold
from controld.text import rfc3339
from shim import FAILED, Refusal

PAYERS = {payers.UNKNOWN: "unknown", payers.NO_SUBSCRIPTION: "no_subscription"}
# Where each field is in a row of the table `totals`.
COLUMNS = {"session": 1, "account": 2, "project": 3, "model": 4, "provider": 5}
LAST_MOMENT = 32e9  # About the year 3000.


class Query(Struct):
    by: list[str]
    since: float | None = None  # Seconds since the epoch. None is the beginning.
    until: float | None = None  # Exclusive, and rounded up to a quarter of an hour.
    account: str | None = None


class Tally:
    """The sum of some rows of `totals`. A minute counts once, however many sessions used it."""

    def __init__(self, rows: list[Row]) -> None:
        columns = list(zip(*rows, strict=True)) or [()] * 14
        self.minutes: dict[int, int] = {}
        for quarter, minutes in zip(columns[0], columns[6], strict=True):
            self.minutes[quarter] = self.minutes.get(quarter, 0) | minutes
        self.sums = [sum(column) for column in columns[7:]]

    def figures(self) -> Reply:
        requests, uncached, output, cache_read, cache_write, cost, unpriced = self.sums
        return {
            "requests": requests,
            "input_tokens": uncached,
            "output_tokens": output,
            "cache_read_tokens": cache_read,
            "cache_write_tokens": cache_write,
            "active_minutes": sum(map(int.bit_count, self.minutes.values())),
            "cost_usd": None if unpriced else round(cost, 6),
            "priced_cost_usd": round(cost, 6),
            "unpriced_requests": unpriced,
        }


def grouped(rows: Iterable[Row], key: Callable[[Row], Any]) -> dict[Any, list[Row]]:
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def by_day(rows: list[Row]) -> dict[str, list[Row]]:
    """`rows` are in order of time."""
    days = {}
    start = 0
    while start < len(rows):
        day = date.fromtimestamp(rows[start][0] * QUARTER)
        midnight = datetime.combine(day + timedelta(1), datetime.min.time()).timestamp()
        end = bisect.bisect_left(rows, midnight / QUARTER, start + 1, key=lambda row: row[0])
        days[day.isoformat()] = rows[start:end]
        start = end
    return days


class Names:
    """What the ledger's numbers stand for."""

    def __init__(self, db: sqlite3.Connection, registry: Registry) -> None:
        self.db, self.registry = db, registry
        self.accounts: dict[int, Reply] = {}
        self.numbers: dict[str, int] = {}  # By account key.
        self.removed: list[tuple[int, str]] = []
        sql = "SELECT id, key, provider, name, colour FROM accounts"
        for number, stored_key, provider, name, colour in db.execute(sql):
            key = os.fsdecode(stored_key)
            self.numbers[key] = number
            if key not in registry.by_key:
                self.removed.append((number, provider))
                if registry.named(provider, name):  # Another account has its name now.
                    name = f"{name} (removed)"
            self.accounts[number] = {"account": name, "payer": "account", "colour": colour}

    def resolve(self, text: str) -> set[int]:
        """A removed account counts too, unless another of its provider has taken its name."""
        if not text.strip():
            raise Refusal("--account is empty. Name an account, or leave it out.", FAILED)
        wanted = fold(text)
        removed = set()
        for number, provider in self.removed:
            shown = self.accounts[number]["account"]
            if wanted in (fold(shown), fold(f"{provider}:{shown}")):
                removed.add(number)
        try:
            present = self.registry.resolve(text)
        except Refusal:
            if not removed:
                raise
            return removed
        if removed:  # A whole name outranks the beginning of another.
            present = [a for a in present if wanted in (fold(a.name), fold(a.full_name))]
        return removed | {self.numbers[account.key] for account in present}

    def fields(self, field: str, value: Any) -> Reply:
        if field == "account":
            unnamed = {"account": None, "payer": PAYERS.get(value), "colour": None}
            return self.accounts.get(value, unnamed)
        if field == "project":
            row = self.db.execute("SELECT path FROM projects WHERE id = ?", [value]).fetchone()
            value = row and os.fsdecode(row[0])
        elif field == "session":
            (value,) = self.db.execute("SELECT name FROM sessions WHERE id = ?", [value]).fetchone()
        return {field: value or None}


def select(db: sqlite3.Connection, home: str, since: float, until: float) -> list[Row]:
    """The totals of the period, in order of time."""
    first, end = int(since // QUARTER), -int(-until // QUARTER)
    sql = "SELECT * FROM totals WHERE quarter >= ? AND quarter < ? ORDER BY quarter"
    rows = db.execute(sql, [first, end]).fetchall()
    split = bisect.bisect(rows, first, key=lambda row: row[0])
    if not split or since % QUARTER == 0:
        return rows
    # The period starts inside a quarter, so that one is added up again from its requests.
    adder = Adder(db, home)
    sessions = {row[1] for row in rows[:split]}
    inside = [row for each in sessions for row in adder.rows(each, since) if row[0] == first]
    return inside + rows[split:]


def table(days: dict[str, list[Row]], by: list[str], names: Names) -> list[Reply]:
    stored = ["provider", *(field for field in by if field in COLUMNS)]
    key = operator.itemgetter(*(COLUMNS[field] for field in stored), COLUMNS["provider"])
    length = len("2000-01-01") if "day" in by else len("2000-01") if "month" in by else 0
    periods: dict[str, list[Row]] = {}
    for day, rows in days.items():
        periods.setdefault(day[:length], []).extend(rows)

    entries = []
    for period, rows in periods.items():
        for values, group in grouped(rows, key).items():
            known = dict(zip(stored, values, strict=False)) | {"day": period, "month": period[:7]}
            entry = {"provider": known["provider"]}
            for field in by:
                entry |= names.fields(field, known[field])
            entries.append(entry | Tally(group).figures())
    return ordered(entries, by)


def tokens(entry: Reply) -> int:
    kinds = "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"
    return sum(entry[kind] for kind in kinds)


def ordered(entries: list[Reply], by: list[str]) -> list[Reply]:
    """Sorts field by field: dates in order of time, and anything else with the most used first."""

    def group_of(entry: Reply, depth: int) -> tuple[Any, ...]:
        # Two providers' accounts may have the same name.
        return tuple(
            (entry["provider"], entry["payer"], entry[field])
            if field == "account"
            else entry[field]
            for field in by[: depth + 1]
        )

    for depth, field in reversed(list(enumerate(by))):
        if field in ("day", "month"):
            entries.sort(key=operator.itemgetter(field))
            continue
        used: collections.Counter[tuple[Any, ...]] = collections.Counter()
        for entry in entries:
            used[group_of(entry, depth)] += tokens(entry)
        rank = {group: place for place, (group, _) in enumerate(used.most_common())}
        entries = sorted(entries, key=lambda entry: rank[group_of(entry, depth)])
    return entries


def limits_met(
    db: sqlite3.Connection, since: float, until: float, wanted: set[int] | None, names: Names
) -> list[Reply]:
    """Release 0.2.0 noted a limit for every launch, so the same words count once a day."""
    met: dict[tuple[int, str], dict[tuple[date, str], float]] = {}
    sql = """SELECT account, provider, at, reason FROM limits JOIN accounts ON id = account
        WHERE at >= ? AND at < ? ORDER BY at"""
    for account, provider, at, reason in db.execute(sql, [since, until]):
        if wanted is None or account in wanted:
            met.setdefault((account, provider), {}).setdefault((date.fromtimestamp(at), reason), at)
    return [
        {"provider": provider}
        | names.accounts[account]
        | {"count": len(times), "last_at": rfc3339(max(times.values()))}
        for (account, provider), times in met.items()
    ]


def answer(db: sqlite3.Connection, registry: Registry, query: Query) -> Reply:
    if not query.by or not set(query.by) <= set(FIELDS):
        raise Refusal(f"a report is by {', '.join(FIELDS)}, and by nothing else.")
    # In this order of arguments, NaN becomes 0 too.
    since = min(max(0, query.since or 0), LAST_MOMENT)
    until = LAST_MOMENT if query.until is None else min(max(0, query.until), LAST_MOMENT)
    names = Names(db, registry)
    wanted = names.resolve(query.account) if query.account is not None else None
    rows = select(db, registry.home, since, until)
    if wanted is not None:
        rows = [row for row in rows if row[COLUMNS["account"]] in wanted]

    days = by_day(rows)
    total = Tally(rows).figures()
    unpriced = {row[COLUMNS["model"]] or None for row in rows if row[-1]}
    return {
        "by": query.by,
        "since": rfc3339(since) if query.since else None,
        "until": rfc3339(min(until, time.time())),
        "rows": table(days, query.by, names),
        "subtotals": table(days, query.by[:1], names),
        "total": total | {"cost_usd": total["priced_cost_usd"], "cost_complete": not unpriced},
        "unpriced_models": sorted(unpriced, key=str),
        "days": [{"day": day} | Tally(rows).figures() for day, rows in days.items()],
        "limits": limits_met(db, since, until, wanted, names),
    }
