"""The SQLite store: events, readings, who has which session, and the session index. No launch fails for want of it."""

import logging
import os
import sqlite3
import time
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from controld import protocol
from controld.model import Account, Event, Summary, Usage
from controld.store import files
from controld.text import tilde
from shim import Refusal

VERSION = 1
KEEP_EVENTS, KEEP_SAMPLES = 90 * 86400, 8 * 86400
SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS events (at REAL NOT NULL, once TEXT UNIQUE, event TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS events_at ON events (at);
CREATE TABLE IF NOT EXISTS usage (login TEXT PRIMARY KEY, usage TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS samples (
    login TEXT, name TEXT, at REAL, percent REAL NOT NULL, PRIMARY KEY (login, name, at)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS owners (session TEXT PRIMARY KEY, account TEXT NOT NULL, at REAL NOT NULL);
CREATE TABLE IF NOT EXISTS moves (session TEXT, source TEXT, at REAL NOT NULL, PRIMARY KEY (session, source));
CREATE TABLE IF NOT EXISTS summaries (path TEXT PRIMARY KEY, mtime REAL, size INTEGER, summary TEXT NOT NULL);
PRAGMA user_version = {VERSION};
COMMIT;
"""
Indexed = tuple[float, int, Summary]


def storable(values: Sequence[object]) -> list[object]:
    """SQLite takes no lone surrogates as text, so a path that is not UTF-8 goes in as a blob."""
    return [
        os.fsencode(v) if isinstance(v, str) and not v.isascii() and not v.isprintable() else v
        for v in values
    ]


def is_damage(error: Exception) -> bool:
    return (
        type(error) is sqlite3.DatabaseError
    )  # Its subclasses are a full disk, a lock and the like.


class History:
    def __init__(self, state: str) -> None:
        self.path = f"{state}/history.sqlite"
        self.newer = False
        self.db = self.open()

    def connect(self, path: str) -> sqlite3.Connection:
        # A short wait: the lock's holder may be a daemon that was stopped.
        db = sqlite3.connect(path, timeout=0.1, isolation_level=None)
        try:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                self.newer = True
                raise sqlite3.NotSupportedError(f"format {version} is newer")
            if version < VERSION:
                db.execute("PRAGMA journal_mode = WAL")
                db.executescript(SCHEMA)
            db.execute("PRAGMA synchronous = NORMAL")
        except sqlite3.Error:
            db.close()
            raise
        return db

    def open(self, damaged: bool = False) -> sqlite3.Connection:
        try:
            if not damaged:
                return self.connect(self.path)
            aside = files.set_aside(self.path, "damaged")
            for suffix in "-wal", "-shm":
                if os.path.exists(self.path + suffix):
                    os.rename(self.path + suffix, aside + suffix)
            self.db = self.connect(self.path)
            self.add(
                Event(
                    time.time(),
                    "fault",
                    reason=f"the history was damaged, and is set aside as {tilde(aside)}",
                )
            )
            return self.db
        except (sqlite3.Error, OSError) as error:
            logging.warning("history: %s", error)
            return (
                self.open(damaged=True)
                if is_damage(error) and not damaged
                else self.connect(":memory:")
            )

    def check(self) -> None:
        if self.newer:
            raise Refusal(
                f"{tilde(self.path)} was written by a newer turnout, and is left as it is. Upgrade turnout."
            )

    def failed(self, error: sqlite3.Error) -> None:
        logging.warning("history: %s", error)
        if is_damage(error):
            self.db.close()
            self.db = self.open(damaged=True)

    def run(self, sql: str, *values: object) -> list[Any]:
        try:
            return self.db.execute(sql, storable(values)).fetchall()
        except sqlite3.Error as error:
            self.failed(error)
            return []

    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        try:
            with self.db:
                self.db.execute("BEGIN")
                self.db.executemany(sql, map(storable, rows))
        except sqlite3.Error as error:
            self.failed(error)

    def add(self, event: Event, once: str | None = None) -> bool:
        """Whether it is news. Events with the same `once` are one event, however many processes report it."""
        if once and self.run("SELECT 1 FROM events WHERE once = ?", once):
            return False
        self.run(
            "INSERT OR IGNORE INTO events VALUES (?, ?, ?)", event.at, once, protocol.dumps(event)
        )
        return True

    def events(
        self, since: float = 0, limit: int | None = None, kinds: list[str] | None = None
    ) -> list[Event]:
        """The newest `limit` of them, oldest first."""
        # As text, since an older SQLite may lack the JSON functions. In any other field the quotes would be escaped.
        marks = [f'"kind":{protocol.dumps(kind)}' for kind in kinds or ()]
        wanted = " OR ".join(["instr(event, ?)"] * len(marks)) or "1"
        sql = f"SELECT event FROM events WHERE at >= ? AND ({wanted}) ORDER BY at DESC, rowid DESC LIMIT ?"
        rows = self.run(sql, since, *marks, -1 if limit is None else min(limit, 1 << 62))
        return protocol.loads("[" + ",".join(row[0] for row in reversed(rows)) + "]", list[Event])

    def event(self, once: str) -> Event | None:
        rows = self.run("SELECT event FROM events WHERE once = ?", once)
        return protocol.loads(rows[0][0], Event) if rows else None

    def usage(self, login: str) -> Usage:
        rows = self.run("SELECT usage FROM usage WHERE login = ?", login)
        return protocol.loads(rows[0][0], Usage) if rows else Usage()

    def keep_usage(self, login: str, usage: Usage) -> None:
        self.run("REPLACE INTO usage VALUES (?, ?)", login, protocol.dumps(usage))
        # One sample a minute is plenty for a forecast.
        rows = [
            (login, w.name, w.at // 60 * 60, w.used_percent)
            for w in usage.windows
            if w.used_percent is not None
        ]
        self.run_many("REPLACE INTO samples VALUES (?, ?, ?, ?)", rows)

    def samples(
        self, login: str, window: str, since: float, step: float
    ) -> list[tuple[float, float]]:
        """The last of each `step` seconds."""
        sql = """SELECT max(at), percent FROM samples WHERE login = ? AND name = ? AND at >= ?
            GROUP BY CAST(at / ? AS INT)"""
        return sorted(self.run(sql, login, window, since, step))

    def owner(self, provider: str, session: str) -> str | None:
        rows = self.run("SELECT account FROM owners WHERE session = ?", f"{provider}:{session}")
        return os.fsdecode(rows[0][0]) if rows else None

    def keep_owner(self, account: Account, session: str, at: float) -> None:
        """The later claim wins, unless it lies in the future."""
        sql = """INSERT INTO owners VALUES (?1, ?2, ?3)
            ON CONFLICT (session) DO UPDATE SET account = ?2, at = ?3 WHERE at <= ?3 OR at > ?4"""
        self.run(sql, f"{account.provider}:{session}", account.key, at, time.time())

    def moves(self, provider: str, session: str | None) -> dict[str, float]:
        """The accounts that a session was moved from, and when."""
        rows = self.run("SELECT source, at FROM moves WHERE session = ?", f"{provider}:{session}")
        return {os.fsdecode(key): at for key, at in rows}

    def moved(self) -> set[str]:
        """The ids of the sessions that were ever moved."""
        return {row[0].partition(":")[2] for row in self.run("SELECT DISTINCT session FROM moves")}

    def keep_move(self, source: Account, target: Account, session: str, at: float) -> None:
        self.run(
            "REPLACE INTO moves VALUES (?, ?, ?)", f"{source.provider}:{session}", source.key, at
        )
        self.keep_owner(target, session, at)

    def summaries(self) -> dict[str, Indexed]:
        rows = self.run("SELECT * FROM summaries")
        decoded = protocol.loads("[" + ",".join(row[3] for row in rows) + "]", list[Summary])
        return {
            os.fsdecode(row[0]): (row[1], row[2], summary)
            for row, summary in zip(rows, decoded, strict=True)
        }

    def keep_summaries(self, changed: dict[str, Indexed], gone: Iterable[str]) -> None:
        rows = [
            (path, at, size, protocol.dumps(msgspec.structs.astuple(s)))
            for path, (at, size, s) in changed.items()
        ]
        self.run_many("REPLACE INTO summaries VALUES (?, ?, ?, ?)", rows)
        self.run_many("DELETE FROM summaries WHERE path = ?", [(path,) for path in gone])

    def prune(self, now: float) -> None:
        """By age, counted from the tenth newest row, so that a clock that jumps ahead wipes nothing."""
        for table, keep in (
            ("events", KEEP_EVENTS),
            ("samples", KEEP_SAMPLES),
            ("owners", 4 * KEEP_EVENTS),
        ):
            newest = f"SELECT at FROM {table} ORDER BY at DESC LIMIT 1 OFFSET 9"
            self.run(f"DELETE FROM {table} WHERE at < min(?, ({newest})) - ?", now, keep)
        self.run("DELETE FROM moves WHERE session NOT IN (SELECT session FROM owners)")
