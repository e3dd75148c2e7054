"""history.sqlite: events, readings of limits, and the tables that `ownership` keeps in it."""

import contextlib
import json
import logging
import os
import sqlite3
import time
from collections.abc import Generator

from controld import protocol
from controld.model import Event, Usage
from controld.store.database import PATIENT, Database, Statement, StoreError
from controld.store.event_filter import EventFilter
from controld.text import tilde
from shim import Refusal

VERSION = 1
KEEP_EVENTS, KEEP_SAMPLES, KEEP_OWNERS = 90 * 86400, 8 * 86400, 360 * 86400
PAGE = 200  # Events that are read at a time.
TABLES = [
    "TABLE IF NOT EXISTS events (at REAL NOT NULL, once TEXT UNIQUE, event TEXT NOT NULL)",
    "INDEX IF NOT EXISTS events_at ON events (at)",
    "TABLE IF NOT EXISTS usage (login TEXT PRIMARY KEY, usage TEXT NOT NULL)",
    """TABLE IF NOT EXISTS samples (login TEXT, name TEXT, at REAL, percent REAL NOT NULL,
        PRIMARY KEY (login, name, at)) WITHOUT ROWID""",
    """TABLE IF NOT EXISTS owners (session TEXT PRIMARY KEY, account TEXT NOT NULL,
        at REAL NOT NULL)""",
    """TABLE IF NOT EXISTS moves (session TEXT, source TEXT, at REAL NOT NULL,
        PRIMARY KEY (session, source))""",
    """TABLE IF NOT EXISTS tenures (session TEXT, account TEXT, at REAL,
        UNIQUE (session, at, account))""",  # The ledger finds new rows by their rowid.
    """TABLE IF NOT EXISTS rejections (session TEXT, account TEXT, reason TEXT NOT NULL,
        PRIMARY KEY (session, account)) WITHOUT ROWID""",
]


class NewerFormatError(Refusal):
    pass


def copy_rejections_from_events(db: sqlite3.Connection) -> None:
    """0.2.0 kept them only as events, keyed `refusal:ACCOUNT` or `refusal:ACCOUNT:SESSION`."""
    sql = "SELECT once, event FROM events WHERE once GLOB 'refusal:*'"
    for once, event in db.execute(sql).fetchall():
        account = os.fsdecode(once).removeprefix("refusal:")
        before, _, last = account.rpartition(":")
        has_session = len(last) == 36 and "/" not in last
        row = (last, before) if has_session else ("", account)
        db.execute("REPLACE INTO rejections VALUES (?, ?, ?)", (*row, json.loads(event)["reason"]))


class History:
    def __init__(self, state: str) -> None:
        self.database = Database(f"{state}/history.sqlite", self._prepare, self._report_damage)

    def _prepare(self, db: sqlite3.Connection) -> None:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            cause = f"{tilde(self.database.path)} was written by a newer turnout"
            raise NewerFormatError(f"{cause}, and is left as it is. Upgrade turnout.")
        if db.execute("SELECT 1 FROM sqlite_master WHERE name = 'rejections'").fetchone():
            return
        db.execute("PRAGMA journal_mode = WAL")
        with db:
            db.execute("BEGIN IMMEDIATE")
            for table in TABLES:
                db.execute(f"CREATE {table}")
            copy_rejections_from_events(db)
            db.execute(f"PRAGMA user_version = {VERSION}")

    def _report_damage(self, aside: str) -> None:
        reason = f"the history was damaged, and is set aside as {tilde(aside)}"
        logging.warning(reason)
        self.add(Event(time.time(), "fault", reason=reason))

    def check_format(self) -> None:
        """Refuses a store of a newer format. One that is only unavailable costs no launch."""
        with contextlib.suppress(StoreError), self.database.connection():
            pass

    def has_event(self, once: str) -> bool:
        with contextlib.suppress(StoreError):
            return bool(self.database.read("SELECT 1 FROM events WHERE once = ?", once))
        return False

    def add(self, event: Event, once: str | None = None) -> None:
        """Events with the same `once` are one event, however many processes report it."""
        row = event.at, once, protocol.dumps(event)
        self.database.write_soon(("INSERT OR IGNORE INTO events VALUES (?, ?, ?)", row))

    def events(
        self, since: float = 0, limit: int | None = None, wanted: EventFilter | None = None
    ) -> Generator[Event, None, None]:
        """The newest `limit` of them, oldest first. It may wait, so it is not for the loop."""
        self.database.try_flush(1)
        condition, marks = (wanted or EventFilter()).sql()
        matching = f"FROM events WHERE at >= ? AND {condition}"
        sql, values = f"SELECT event {matching} ORDER BY at, rowid", [since, *marks]
        if limit is not None:
            newest = f"SELECT at, rowid AS n, event {matching} ORDER BY at DESC, n DESC LIMIT ?"
            sql = f"SELECT event FROM ({newest}) ORDER BY at, n"
            values.append(min(limit, 1 << 62))
        with self.database.connection(PATIENT) as db:
            rows = db.execute(sql, values)
            with contextlib.closing(rows):
                while page := rows.fetchmany(PAGE):
                    yield from protocol.loads(f"[{','.join(row[0] for row in page)}]", list[Event])

    def usage(self, login: str) -> Usage:
        """Raises StoreError, because a store that cannot be read is not an empty one."""
        rows = self.database.read("SELECT usage FROM usage WHERE login = ?", login)
        return protocol.loads(rows[0][0], Usage) if rows else Usage()

    def keep_usage(self, login: str, usage: Usage) -> None:
        writes: list[Statement] = [
            ("REPLACE INTO usage VALUES (?, ?)", (login, protocol.dumps(usage)))
        ]
        for window in usage.windows:
            if window.used_percent is not None:
                minute = window.at // 60 * 60  # One sample a minute is plenty for a forecast.
                row = login, window.name, minute, window.used_percent
                writes.append(("REPLACE INTO samples VALUES (?, ?, ?, ?)", row))
        self.database.write_soon(*writes)

    def samples(
        self, login: str, window: str, since: float, step: float
    ) -> list[tuple[float, float]]:
        """The last of each `step` seconds."""
        sql = """SELECT max(at), percent FROM samples WHERE login = ? AND name = ? AND at >= ?
            GROUP BY CAST(at / ? AS INT)"""
        with contextlib.suppress(StoreError):
            return sorted(self.database.read(sql, login, window, since, step))
        return []

    def prune(self, now: float) -> None:
        """By age, counted from the tenth newest row, so that a clock that jumps wipes nothing."""
        ages = {"events": KEEP_EVENTS, "samples": KEEP_SAMPLES, "owners": KEEP_OWNERS}
        for table, age in ages.items():
            tenth_newest = f"SELECT at FROM {table} ORDER BY at DESC LIMIT 1 OFFSET 9"
            sql = f"DELETE FROM {table} WHERE at < min(?, ({tenth_newest})) - ?"
            self.database.write([(sql, (now, age))])
        orphans = "DELETE FROM moves WHERE session NOT IN (SELECT session FROM owners)"
        self.database.write([(orphans, ())])
