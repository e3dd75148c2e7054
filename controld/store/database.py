"""An SQLite file that the event loop and its threads use at the same time."""

import collections
import contextlib
import logging
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from controld.store import files
from controld.text import tilde
from shim import Refusal

PATIENT = 10.0  # Seconds that a thread waits for another process's lock. The loop never waits.
LONGEST_BACKLOG = 10_000
CHECKPOINT_PAGES = 1000  # SQLite's own default.
CHECKPOINT_WRITES = 200  # About as many pages.
Statement = tuple[str, Sequence[object]]


class StoreError(Refusal):
    """The database is locked, unreadable or on a full disk."""


def storable(values: Sequence[object]) -> list[object]:
    """SQLite takes no lone surrogates as text, so a path that is not UTF-8 goes in as a blob."""

    def is_odd(value: object) -> bool:
        return isinstance(value, str) and not value.isascii() and not value.isprintable()

    def blob(text: str) -> bytes:
        try:
            return os.fsencode(text)
        except UnicodeEncodeError:  # No path has such a surrogate, but a request can.
            return text.encode(errors="replace")

    return [blob(str(value)) if is_odd(value) else value for value in values]


class Connection(sqlite3.Connection):
    _patience: float | None = None

    def set_patience(self, seconds: float) -> None:
        if seconds != self._patience:
            self.execute(f"PRAGMA busy_timeout = {int(seconds * 1000)}")
            # A checkpoint waits for the disk, so the loop leaves it to `Database.checkpoint`.
            self.execute(f"PRAGMA wal_autocheckpoint = {CHECKPOINT_PAGES if seconds else 0}")
            self._patience = seconds


class Database:
    def __init__(
        self,
        path: str,
        prepare: Callable[[sqlite3.Connection], None],
        on_damage: Callable[[str], None],
    ) -> None:
        """`prepare` runs on each new connection. `on_damage` gets a damaged file's new name."""
        self.path, self._prepare, self._on_damage = path, prepare, on_damage
        self._idle: list[Connection] = []
        self._backlog: collections.deque[Statement] = collections.deque(maxlen=LONGEST_BACKLOG)
        self._flushing = threading.Lock()
        self._writes = 0  # Since the last `checkpoint`.

    @contextlib.contextmanager
    def connection(self, patience: float = 0) -> Iterator[sqlite3.Connection]:
        """A connection that nobody else uses meanwhile. Raises StoreError."""
        idle, db = self._idle, None
        try:
            with contextlib.suppress(IndexError):
                db = idle.pop()
            db = db or self._connect(patience)
            db.set_patience(patience)
            yield db
        except sqlite3.Error as error:
            if db:
                db.close()
                db = None
            # Subclasses of DatabaseError stand for a lock, a full disk and the like.
            if type(error) is sqlite3.DatabaseError and idle is self._idle:
                self._set_aside()
            remedy = "Close what has it open, or make room on its disk, and try again."
            raise StoreError(f"cannot use {tilde(self.path)}: {error}. {remedy}") from None
        finally:
            if db:
                idle.append(db)

    def _connect(self, patience: float) -> Connection:
        db = sqlite3.connect(
            self.path, patience, isolation_level=None, check_same_thread=False, factory=Connection
        )
        try:
            self._prepare(db)
            db.execute("PRAGMA synchronous = NORMAL")
        except BaseException:
            db.close()
            raise
        return db

    def _set_aside(self) -> None:
        """The next connection starts a new file."""
        self.close()
        try:
            aside = files.set_aside(self.path, "damaged")
            for suffix in "-wal", "-shm":
                if os.path.exists(self.path + suffix):
                    os.rename(self.path + suffix, aside + suffix)
        except OSError as error:
            logging.warning("cannot set %s aside: %s", self.path, error)
        else:
            self._on_damage(aside)

    def close(self) -> None:
        idle, self._idle = self._idle, []
        while idle:
            idle.pop().close()

    def read(self, sql: str, *values: object, patience: float = 0) -> list[Any]:
        with self.connection(patience) as db:
            return db.execute(sql, storable(values)).fetchall()

    def write(self, statements: Sequence[Statement], patience: float = PATIENT) -> None:
        """All of them or none."""
        with self.connection(patience) as db, db:
            db.execute("BEGIN IMMEDIATE")
            for sql, values in statements:
                db.execute(sql, storable(values))
        self._writes += 1

    @property
    def needs_checkpoint(self) -> bool:
        return self._writes >= CHECKPOINT_WRITES

    def checkpoint(self) -> None:
        """Moves the log into the file. For a thread."""
        self._writes = 0
        with self.connection(PATIENT) as db:
            db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
            # The first write after that waits for the disk too, so it is made here.
            (version,) = db.execute("PRAGMA user_version").fetchone()
            db.execute(f"PRAGMA user_version = {version}")

    def write_soon(self, *statements: Statement) -> None:
        """For the event loop. What cannot be written at once waits for the next `flush`."""
        self._backlog.extend(statements)
        self.try_flush()

    def try_flush(self, patience: float = 0) -> None:
        with contextlib.suppress(StoreError):
            self.flush(patience)

    def flush(self, patience: float) -> None:
        if not self._backlog:
            return
        if not self._flushing.acquire(timeout=patience):
            raise StoreError(f"{tilde(self.path)} is busy. Try again.")
        try:
            statements = list(self._backlog.copy())
            self.write(statements, patience)
            for _ in statements:
                self._backlog.popleft()
        finally:
            self._flushing.release()
