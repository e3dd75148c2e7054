"""Copying what turnout knows of accounts and sessions into the ledger, which keeps it for good."""

import contextlib
import logging
import os
import sqlite3
from typing import Any
from urllib.parse import quote

from controld import protocol
from controld.accounts import logins
from controld.accounts.registry import Registry
from controld.ledger import database
from controld.ledger.payers import NO_SUBSCRIPTION, Logins, Passage
from controld.model import Account

SAME_MOVE = 5  # Seconds within which two rows of the history describe one move.


def account_number(db: sqlite3.Connection, key: str | bytes) -> int:
    """An account that was removed before the ledger saw it is named after its dir."""
    stored = os.fsencode(key)
    row = db.execute("SELECT id FROM accounts WHERE key = ?", [stored]).fetchone()
    if row:
        return int(row[0])
    provider, _, directory = stored.decode(errors="replace").partition(":")
    values = stored, provider, os.path.basename(directory)
    return db.execute("INSERT INTO accounts VALUES (NULL, ?, ?, ?, NULL, 0)", values).lastrowid or 0


def note_accounts(db: sqlite3.Connection, registry: Registry) -> dict[int, Account]:
    """The present accounts by their numbers in the ledger."""
    accounts = {account_number(db, account.key): account for account in registry.all()}
    before = load_logins(db)
    for number, account in accounts.items():
        db.execute(
            "UPDATE accounts SET name = ?1, colour = ?2, adopted = ?3 "
            "WHERE id = ?4 AND (name, colour, adopted) IS NOT (?1, ?2, ?3)",
            [account.name, account.colour, registry.adopted(account), number],
        )
        # A login that the user has not accepted is not the account's.
        identity = registry.record_of(account).login or logins.identity(registry, account)
        if identity.login:
            db.execute("INSERT OR IGNORE INTO logins VALUES (?, ?)", [identity.login, number])
    if load_logins(db) != before:
        database.outdate_everything(db)
    return accounts


def load_logins(db: sqlite3.Connection) -> Logins:
    of_account: dict[int, set[str]] = {}
    for login, account in db.execute("SELECT login, account FROM logins"):
        of_account.setdefault(account, set()).add(login)
    return Logins(
        of_account, {row[0] for row in db.execute("SELECT id FROM accounts WHERE adopted")}
    )


def load_passages(db: sqlite3.Connection, provider: str, name: str) -> list[Passage]:
    sql = "SELECT at, arrives, account FROM passages WHERE name = ? AND provider = ?"
    return sorted(Passage(*row) for row in db.execute(sql, [name, provider]))


class HistoryImport:
    """Takes the rows that are new in the daemon's history, which it only reads."""

    def __init__(
        self, db: sqlite3.Connection, history: sqlite3.Connection, accounts: dict[int, Account]
    ) -> None:
        self.db, self.history = db, history
        self.by_name = {(each.provider, each.name): number for number, each in accounts.items()}
        self.tables = {row[0] for row in history.execute("SELECT name FROM sqlite_master")}

    def new_rows(self, table: str, columns: str, condition: str = "1") -> list[Any]:
        """The last row's time is noted too, to notice a history that was started afresh."""
        if table not in self.tables:
            return []
        last = database.mark(self.db, f"{table} row") or 0
        found = self.history.execute(f"SELECT at FROM {table} WHERE rowid = ?", [last]).fetchone()
        if found != (database.mark(self.db, f"{table} time"),):
            last = 0
        newest = f"SELECT rowid, at FROM {table} ORDER BY rowid DESC LIMIT 1"
        end, at = self.history.execute(newest).fetchone() or (0, None)
        sql = f"SELECT {columns} FROM {table} WHERE rowid > ? AND rowid <= ? AND ({condition})"
        rows = self.history.execute(sql, [last, end]).fetchall()
        database.set_mark(self.db, f"{table} row", end)
        database.set_mark(self.db, f"{table} time", at)
        return rows

    def add(self, session: str, at: float, arrives: bool, account: int) -> None:
        provider, _, name = session.partition(":")
        row = name, provider, at, arrives, account
        if self.db.execute("INSERT OR IGNORE INTO passages VALUES (?, ?, ?, ?, ?)", row).rowcount:
            self.db.execute(
                "INSERT OR IGNORE INTO outdated "
                "SELECT id FROM sessions WHERE name = ? AND provider = ?",
                [name, provider],
            )

    def arrivals(self) -> None:
        rows = self.new_rows("tenures", "session, account, at")
        if database.mark(self.db, "owners row") is None:  # Release 0.2.0 kept only the last owner.
            rows += self.new_rows("owners", "session, account, at")
        for session, key, at in rows:
            self.add(session, at, True, account_number(self.db, key))

    def departures(self) -> None:
        """`moves` has only the last move from each account, so one that a session came back to
        has lost its earlier moves. Only the last stay of such a session is certain."""
        sessions = {row[0] for row in self.new_rows("moves", "session")}
        for session in sessions:
            sql = "SELECT at, source FROM moves WHERE session = ? ORDER BY at"
            moves = self.history.execute(sql, [session]).fetchall()
            *earlier, (at, key) = moves
            source = account_number(self.db, key)
            self.add(session, at, False, source)
            provider, _, name = session.partition(":")
            known = load_passages(self.db, provider, name)
            first_arrival = min((each.at for each in known if each.arrives), default=at)
            for left_at, left_key in earlier:
                if first_arrival <= left_at + SAME_MOVE:  # Every move since then is recorded.
                    self.add(session, left_at, False, account_number(self.db, left_key))
            if earlier and first_arrival > earlier[-1][0] + SAME_MOVE:
                self.add(session, earlier[-1][0], True, source)

    def events(self) -> None:
        wanted = """instr(event, '"kind":"limit"') OR instr(event, '"kind":"move"')
            OR instr(event, '"kind":"launch"') AND instr(event, '"session":"')"""
        for (text,) in self.new_rows("events", "event", wanted):
            event = protocol.loads(text, dict[str, Any])
            provider, reason = event.get("provider", ""), event.get("reason") or ""
            account = self.by_name.get((provider, event.get("account", "")))
            target = self.by_name.get((provider, event.get("to", "")))
            if account and event["kind"] == "limit" and not event.get("repeat"):
                row = event["at"], account, reason
                self.db.execute("INSERT OR IGNORE INTO limits VALUES (?, ?, ?)", row)
            elif event["kind"] == "launch":
                payer = account if event.get("account") else NO_SUBSCRIPTION
                self.launch_event(f"{provider}:{event['session']}", event["at"], payer)
            elif account and target and reason.startswith("session "):
                self.move_event(f"{provider}:{reason.split()[1]}", event["at"], account, target)

    def launch_event(self, session: str, at: float, payer: int | None) -> None:
        """A key that pays for a session does not change its owner, so no tenure shows that, nor
        the return to the login."""
        provider, _, name = session.partition(":")
        known = load_passages(self.db, provider, name)
        if payer and NO_SUBSCRIPTION in (payer, *(passage.account for passage in known)):
            self.add(session, at, True, payer)

    def move_event(self, session: str, at: float, source: int, target: int) -> None:
        """Fills in a move that a later one has replaced in `moves`."""
        provider, _, name = session.partition(":")
        arrivals = [
            passage.at
            for passage in load_passages(self.db, provider, name)
            if passage.arrives and passage.account == target and 0 <= at - passage.at < SAME_MOVE
        ]
        at = max(arrivals, default=at)  # The event is written a moment after the move.
        self.add(session, at, False, source)
        self.add(session, at, True, target)


def note_history(db: sqlite3.Connection, state: str, accounts: dict[int, Account]) -> None:
    """A history that cannot be read now is taken up later, and the totals are then made again."""
    path = f"{state}/history.sqlite"
    if not os.path.exists(path):
        return
    address = f"file:{quote(os.fsencode(path))}?mode=ro"
    try:
        with contextlib.closing(sqlite3.connect(address, uri=True)) as history, db:
            history.execute("BEGIN")
            rows = HistoryImport(db, history, accounts)
            rows.arrivals()
            rows.events()
            rows.departures()
    except sqlite3.Error as error:
        logging.warning("turnout: the history cannot be read, so moves may be missing: %s", error)
