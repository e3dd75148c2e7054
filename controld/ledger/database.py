"""The ledger's file. Paths and account keys are blobs, because they need not be UTF-8."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from typing import Any

from controld.store import files
from controld.text import tilde
from shim import Refusal

NAME = "ledger.sqlite"
VERSION = 1
SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS marks (name TEXT PRIMARY KEY, value);

-- These two keep an account after it is removed, and a login after it is replaced.
CREATE TABLE IF NOT EXISTS accounts (
    id INTEGER PRIMARY KEY, key BLOB UNIQUE, provider TEXT, name TEXT, colour INT, adopted INT);
CREATE TABLE IF NOT EXISTS logins (login TEXT, account INT, PRIMARY KEY (login, account));

-- How far the transcripts have been read.
CREATE TABLE IF NOT EXISTS folders (path BLOB PRIMARY KEY, read_at REAL);
CREATE TABLE IF NOT EXISTS transcripts (
    path BLOB PRIMARY KEY, changed INT, size INT, bookmark BLOB) WITHOUT ROWID;

-- Every request is in the record of exactly one session. `requests` says which.
CREATE TABLE IF NOT EXISTS sessions (
    id INTEGER PRIMARY KEY, name TEXT, provider TEXT, record BLOB, UNIQUE (name, provider));
CREATE TABLE IF NOT EXISTS requests (id INTEGER PRIMARY KEY, session INT);

-- Copied from the daemon's history, which is pruned.
CREATE TABLE IF NOT EXISTS passages (
    name TEXT, provider TEXT, at REAL, arrives INT, account INT,
    PRIMARY KEY (name, provider, at, arrives, account)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS limits (
    at REAL, account INT, reason TEXT, PRIMARY KEY (at, account)) WITHOUT ROWID;

-- What was looked up once: a worktree may be deleted, and the price list is slow to load.
CREATE TABLE IF NOT EXISTS projects (id INTEGER PRIMARY KEY, path BLOB UNIQUE);
CREATE TABLE IF NOT EXISTS directories (cwd TEXT PRIMARY KEY, project INT, in_repository INT);
CREATE TABLE IF NOT EXISTS prices (model TEXT PRIMARY KEY, schedule BLOB);

-- Derived from all of the above. `outdated` lists the sessions whose totals must be made again.
CREATE TABLE IF NOT EXISTS totals (
    quarter INT, session INT, payer INT, project INT, model TEXT, provider TEXT, minutes INT,
    requests INT, input INT, output INT, cache_read INT, cache_write INT, cost REAL, unpriced INT,
    PRIMARY KEY (quarter, session, payer, project, model)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS totals_of_session ON totals (session);
CREATE TABLE IF NOT EXISTS outdated (session INTEGER PRIMARY KEY);
PRAGMA user_version = {VERSION};
COMMIT;
"""


@contextlib.contextmanager
def opened(state: str) -> Iterator[sqlite3.Connection]:
    """SQLite's errors become refusals. A damaged file is set aside, so the next try works."""
    path = f"{state}/{NAME}"
    if not os.path.exists(path):
        os.makedirs(state, 0o700, exist_ok=True)
        os.close(os.open(path, os.O_CREAT, 0o600))
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=30)) as db:
            prepare(db, path)
            yield db
    except sqlite3.OperationalError as error:
        raise Refusal(
            f"cannot use {tilde(path)}: {error}. Check the disk's free space and the file's "
            "permissions. Nothing was lost."
        ) from None
    except sqlite3.DatabaseError as error:
        if type(error) is not sqlite3.DatabaseError:  # Its subclasses are no sign of damage.
            raise
        aside = files.set_aside(path, "damaged")
        with contextlib.suppress(FileNotFoundError):
            os.rename(f"{path}-wal", f"{aside}-wal")
        raise Refusal(
            f"the ledger was damaged, and is set aside as {tilde(aside)}. Run ctl report again to "
            "build a new one from the transcripts that still exist."
        ) from None


def prepare(db: sqlite3.Connection, path: str) -> None:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > VERSION:
        raise Refusal(
            f"{tilde(path)} was written by a newer turnout, and is left as it is. Upgrade turnout."
        )
    db.execute("PRAGMA synchronous = NORMAL")
    db.execute("PRAGMA cache_size = -16000")  # In kilobytes.
    if version < VERSION:
        db.execute("PRAGMA journal_mode = WAL")
        db.executescript(SCHEMA)


def mark(db: sqlite3.Connection, name: str) -> Any:
    """A single stored value, or None."""
    row = db.execute("SELECT value FROM marks WHERE name = ?", [name]).fetchone()
    return row[0] if row else None


def set_mark(db: sqlite3.Connection, name: str, value: object) -> None:
    if mark(db, name) != value:
        db.execute("REPLACE INTO marks VALUES (?, ?)", [name, value])


def outdate_everything(db: sqlite3.Connection) -> None:
    db.execute("INSERT OR IGNORE INTO outdated SELECT id FROM sessions")
