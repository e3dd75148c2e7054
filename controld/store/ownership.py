"""Which account each session belongs to, and which accounts a provider refused it on.

A wrong answer here could resume a session on the wrong account. So every method but `claim_soon`
waits for a lock, and raises StoreError where it cannot read or write.
"""

import os
import time

from controld.model import Account
from controld.store.database import PATIENT, Database, Statement

EVERY_SESSION = ""  # For an account that takes no session of any other account.


def claim_statements(account: Account, session: str, at: float) -> list[Statement]:
    """The later claim wins, unless the stored one lies in the future."""
    values = f"{account.provider}:{session}", account.key, at
    is_owner = "SELECT 1 FROM owners WHERE session = ?1 AND (account = ?2 OR at > ?3 AND at <= ?4)"
    tenure = f"INSERT OR IGNORE INTO tenures SELECT ?1, ?2, ?3 WHERE NOT EXISTS ({is_owner})"
    owner = """INSERT INTO owners VALUES (?1, ?2, ?3)
        ON CONFLICT (session) DO UPDATE SET account = ?2, at = ?3 WHERE at <= ?3 OR at > ?4"""
    return [(sql, (*values, time.time())) for sql in (tenure, owner)]


class Ownership:
    def __init__(self, database: Database) -> None:
        self._database = database

    def claim_soon(self, account: Account, session: str, at: float) -> None:
        """For the event loop. No owner is read until this claim has been written."""
        self._database.write_soon(*claim_statements(account, session, at))

    def claim(self, account: Account, session: str, at: float) -> None:
        self._database.write(claim_statements(account, session, at))

    def record_move(self, source: Account, target: Account, session: str, at: float) -> None:
        move = f"{source.provider}:{session}", source.key, at
        claim = claim_statements(target, session, at)
        self._database.write([("REPLACE INTO moves VALUES (?, ?, ?)", move), *claim])

    def owner(self, provider: str, session: str) -> str | None:
        self._database.flush(PATIENT)
        sql = "SELECT account FROM owners WHERE session = ?"
        rows = self._database.read(sql, f"{provider}:{session}", patience=PATIENT)
        return os.fsdecode(rows[0][0]) if rows else None

    def moves(self, provider: str, session: str, patience: float = PATIENT) -> dict[str, float]:
        """The accounts that a session was moved from, and when."""
        sql = "SELECT source, at FROM moves WHERE session = ?"
        rows = self._database.read(sql, f"{provider}:{session}", patience=patience)
        return {os.fsdecode(key): at for key, at in rows}

    def moved_sessions(self) -> set[str]:
        rows = self._database.read("SELECT DISTINCT session FROM moves", patience=PATIENT)
        return {row[0].partition(":")[2] for row in rows}

    def record_rejection(self, account: Account, session: str, reason: str) -> None:
        row = session, account.key, reason
        self._database.write([("REPLACE INTO rejections VALUES (?, ?, ?)", row)])

    def rejections(self, session: str, patience: float = PATIENT) -> dict[str, str]:
        """The provider's reason, by the key of each account that refused this session."""
        sql = "SELECT account, reason FROM rejections WHERE session = ?"
        rows = self._database.read(sql, session, patience=patience)
        return {os.fsdecode(key): os.fsdecode(reason) for key, reason in rows}
