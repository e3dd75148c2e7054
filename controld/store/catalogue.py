"""sessions.sqlite: a summary of each transcript, so that none is read twice.

It is only a cache, and may be deleted at any time. It is a file of its own so that a long scan
never holds a lock that the history needs.
"""

import contextlib
import os
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from msgspec import Struct

from controld.model import Summary
from controld.store import files
from controld.store.database import PATIENT, Database, Statement

SCHEMA = """
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS transcripts (
    account TEXT NOT NULL, path TEXT NOT NULL, session TEXT NOT NULL, modified REAL NOT NULL,
    size INTEGER NOT NULL, cwd TEXT, title TEXT, creator TEXT, scripted INTEGER, hidden INTEGER,
    UNIQUE (account, path));
CREATE INDEX IF NOT EXISTS by_session ON transcripts (session, hidden);
CREATE INDEX IF NOT EXISTS by_time ON transcripts (modified);
CREATE INDEX IF NOT EXISTS by_directory ON transcripts (account, cwd, session, path);
CREATE TABLE IF NOT EXISTS scans (
    account TEXT PRIMARY KEY, at REAL NOT NULL, activity TEXT NOT NULL, size INTEGER NOT NULL);
PRAGMA user_version = 1;
COMMIT;
"""
BATCH = 500  # Rows that are written in one transaction.


class Entry(Struct, frozen=True, gc=False):
    account: str  # Its key.
    path: str
    session: str
    modified: float
    size: int
    summary: Summary


class Scan(Struct, frozen=True):
    """The last time that all of an account's transcripts were looked at."""

    at: float = 0
    activity: str = ""  # The stamps of the paths that change whenever its CLI runs.
    size: int = 0  # How many transcripts it had.


def prepare(db: sqlite3.Connection) -> None:
    if not db.execute("PRAGMA user_version").fetchone()[0]:
        db.executescript(SCHEMA)


def entry_of(row: Sequence[Any]) -> Entry:
    values: list[Any] = [os.fsdecode(cell) if isinstance(cell, bytes) else cell for cell in row]
    account, path, session, modified, size, cwd, title, creator, scripted, hidden = values
    summary = Summary(cwd, title, creator, bool(scripted), bool(hidden))
    return Entry(account, path, session, modified, size, summary)


def row_of(entry: Entry) -> tuple[object, ...]:
    about = entry.summary
    # A title that was cut short in JavaScript can end in half a character.
    title = about.title and about.title.encode(errors="replace").decode()
    file = entry.account, entry.path, entry.session, entry.modified, entry.size
    return *file, about.cwd, title, about.creator, about.scripted, about.hidden


class Catalogue:
    """Every method may wait for a lock, and raises StoreError where the file is unusable."""

    def __init__(self, state: str) -> None:
        self._database = Database(f"{state}/sessions.sqlite", prepare, on_damage=files.remove)

    def _read(self, sql: str, *values: object) -> list[Any]:
        return self._database.read(sql, *values, patience=PATIENT)

    def _write(self, statements: list[Statement]) -> None:
        for start in range(0, len(statements), BATCH):
            self._database.write(statements[start : start + BATCH])

    def entry(self, account: str, path: str) -> Entry | None:
        rows = self._read("SELECT * FROM transcripts WHERE account = ? AND path = ?", account, path)
        return entry_of(rows[0]) if rows else None

    def paths_of(self, session: str) -> list[tuple[str, str]]:
        """The account and the path of each copy."""
        rows = self._read("SELECT account, path FROM transcripts WHERE session = ?", session)
        return [(os.fsdecode(account), os.fsdecode(path)) for account, path in rows]

    def paths_in(self, account: str, cwd: str) -> dict[str, str]:
        """Sessions by path: those of this directory, and those whose directory is not yet known."""
        sql = """SELECT path, session FROM transcripts WHERE account = ?1 AND cwd = ?2
            UNION ALL SELECT path, session FROM transcripts WHERE account = ?1 AND cwd IS NULL"""
        rows = self._read(sql, account, cwd)
        # Few paths are blobs, and a launch waits for this.
        return {path if type(path) is str else os.fsdecode(path): session for path, session in rows}

    def versions(self, account: str) -> dict[str, tuple[float, int]]:
        """The time and the size at which each of an account's transcripts was read."""
        rows = self._read("SELECT path, modified, size FROM transcripts WHERE account = ?", account)
        return {os.fsdecode(path): (modified, size) for path, modified, size in rows}

    def newest_first(self) -> Iterator[tuple[Entry, int]]:
        """Each transcript, and the number of copies that its session has."""
        copies = "SELECT count(*) FROM transcripts WHERE session = own.session"
        sql = f"SELECT *, ({copies}) FROM transcripts AS own ORDER BY modified DESC"
        with self._database.connection(PATIENT) as db, contextlib.closing(db.execute(sql)) as rows:
            for *row, count in rows:
                yield entry_of(row), count

    def count_sessions(self) -> int:
        sql = "SELECT count(DISTINCT session) FROM transcripts WHERE NOT hidden"
        return int(self._read(sql)[0][0])

    def sessions_beginning(self, beginning: str, most: int) -> list[str]:
        sql = "SELECT DISTINCT session FROM transcripts WHERE session BETWEEN ? AND ? LIMIT ?"
        return [row[0] for row in self._read(sql, beginning, f"{beginning}~", most)]

    def scans(self, account: str | None = None) -> dict[str, Scan]:
        if account:
            rows = self._read("SELECT * FROM scans WHERE account = ?", account)
        else:
            rows = self._read("SELECT * FROM scans")
        return {os.fsdecode(key): Scan(*scan) for key, *scan in rows}

    def add(self, entries: Collection[Entry]) -> None:
        sql = "REPLACE INTO transcripts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        self._write([(sql, row_of(entry)) for entry in entries])

    def finish_scan(self, account: str, gone: Collection[str], scan: Scan) -> None:
        removal = "DELETE FROM transcripts WHERE account = ? AND path = ?"
        statements: list[Statement] = [(removal, (account, path)) for path in gone]
        row = account, scan.at, scan.activity, scan.size
        self._write([*statements, ("REPLACE INTO scans VALUES (?, ?, ?, ?)", row)])

    def keep_only(self, accounts: Collection[str]) -> None:
        """Forgets the transcripts of every other account."""
        # Each step of the recursion jumps to the next account, instead of visiting every row.
        sql = """WITH RECURSIVE known (key) AS (SELECT min(account) FROM transcripts UNION ALL
            SELECT (SELECT min(account) FROM transcripts WHERE account > key) FROM known
            WHERE key IS NOT NULL) SELECT key FROM known WHERE key IS NOT NULL"""
        for (key,) in self._read(sql):
            if os.fsdecode(key) not in accounts:
                tables = "transcripts", "scans"
                self._write([(f"DELETE FROM {t} WHERE account = ?", (key,)) for t in tables])
