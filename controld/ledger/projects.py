"""The project that a directory belongs to: its repository, which includes the worktrees."""

import os
import sqlite3

from controld import system
from controld.providers.repositories import repository_of

NO_PROJECT = 0


def repository(cwd: str, home: str) -> str | None:
    if "\0" in cwd or not os.path.isabs(cwd):
        return None
    for folder in system.ancestors(os.path.realpath(cwd)):
        if folder == home:  # A home that is kept in git would swallow every other directory.
            break
        if os.path.exists(f"{folder}/.git"):
            return repository_of(folder) or folder
    return None


class Projects:
    """Remembers each answer, because a worktree is often deleted before the invoice is written."""

    def __init__(self, db: sqlite3.Connection, home: str) -> None:
        self.db, self.home = db, os.path.realpath(home)

    def look_up(self, cwd: str) -> tuple[int, bool]:
        sql = "SELECT project, in_repository FROM directories WHERE cwd = ?"
        if row := self.db.execute(sql, [cwd]).fetchone():
            return row[0], bool(row[1])
        top = repository(cwd, self.home)
        path = os.fsencode(top or cwd)
        self.db.execute("INSERT OR IGNORE INTO projects (path) VALUES (?)", [path])
        (project,) = self.db.execute("SELECT id FROM projects WHERE path = ?", [path]).fetchone()
        self.db.execute("INSERT INTO directories VALUES (?, ?, ?)", [cwd, project, bool(top)])
        return project, bool(top)

    def of(self, cwd: str | None, started_in: str | None) -> int:
        """A session that steps outside any repository, to /tmp say, stays in its project."""
        if cwd:
            project, in_repository = self.look_up(cwd)
            if in_repository or started_in in (None, cwd):
                return project
        return self.look_up(started_in)[0] if started_in else NO_PROJECT
