"""What Codex keeps of a session beside its rollouts: its databases, and its shared server."""

import contextlib
import glob
import os
import sqlite3
import urllib.parse

from controld import system
from controld.model import Account
from controld.providers import decoding, disk
from controld.providers.codex import observing, profile, rollouts, sessions
from controld.providers.interface import Env, Errand, Json
from controld.text import tilde
from shim import VERSION

STATUS_NAMES = {"usage_limited": "usageLimited", "budget_limited": "budgetLimited"}


def database_dir(account: Account, env: Env) -> str:
    chosen = decoding.text(profile.settings(account), "sqlite_home") or env.get("CODEX_SQLITE_HOME")
    return os.path.realpath(os.path.join(account.dir, os.path.expanduser(chosen or ".")))


def same_history(one: Account, other: Account) -> bool:
    return os.path.realpath(f"{one.dir}/sessions") == os.path.realpath(f"{other.dir}/sessions")


def objection(source: Account, target: Account, env: Env) -> str | None:
    shared = database_dir(source, env)
    if shared != database_dir(target, env) or same_history(source, target):
        return None
    return (
        f"{source.name} and {target.name} keep their Codex databases in {tilde(shared)}, so "
        f"{target.name} would write to {source.name}'s copy of the session. Unset "
        "CODEX_SQLITE_HOME, or give each account a sqlite_home of its own."
    )


def hold_on(source: Account, target: Account, session: str) -> str | None:
    if not same_history(source, target) or not observing.in_server(source, session):
        return None
    return (
        f"{target.name} shares its history with {source.name}, whose shared server keeps this "
        "session to itself for a minute after its terminal has closed. Quit, wait that long, and "
        f"run: ctl move {session} codex:{target.name} --resume"
    )


def is_busy_in_server(account: Account, session: str) -> bool:
    return any(thread.busy for thread in observing.in_server(account, session))


def is_left_in_server(account: Account, session: str) -> bool:
    unattended = system.clients_of(observing.server_of(account)) == 0
    return unattended and sessions.is_idle_in_server(account, session)


def unpack(account: Account, session: str) -> None:
    for relative in sessions.files(account, session):
        if relative.endswith(rollouts.COMPRESSED):
            rollouts.expand(f"{account.dir}/{relative}")


def goal_of(account: Account, session: str, env: Env) -> Json | None:
    """In the form that sets it. Starting Codex to ask would double the time of every switch."""
    for path in sorted(glob.glob(f"{glob.escape(database_dir(account, env))}/goals_*.sqlite"))[-1:]:
        address = f"file:{urllib.parse.quote(os.fsencode(path))}?mode=ro"
        with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
            row = database.execute(
                "SELECT objective, status, max(token_budget - tokens_used, 1) "
                "FROM thread_goals WHERE thread_id = ?",
                (session,),
            ).fetchone()
        if row:
            # The count of tokens cannot be set, so the budget is what is left of it.
            objective, status, left = row
            status = STATUS_NAMES.get(status, status)
            return {"objective": objective, "status": status, "tokenBudget": left}
    return None


def names_of(account: Account, session: str) -> list[str]:
    """Each name that the session has had, the newest last."""
    try:
        lines = disk.content(f"{account.dir}/{sessions.NAMES}").splitlines()
    except FileNotFoundError:
        return []
    entries = (decoding.parsed(line) for line in lines if session.encode() in line)
    names = (decoding.text(each, "thread_name") for each in entries if each.get("id") == session)
    return list(filter(None, names))


def carry(source: Account, target: Account, session: str, env: Env) -> Errand | None:
    calls: list[tuple[str, Json]] = []
    names = names_of(source, session)
    # Codex gives every session one name by itself, which is not worth a slower switch.
    by_user = len(names) > 1 or "rename" in observing.commands_used(source)
    if names and by_user and names[-1:] != names_of(target, session)[-1:]:
        # It is set twice, so that it counts as the user's on the target too.
        calls += [("thread/name/set", {"name": names[-1]})] * 2
    goal = goal_of(source, session, env)
    if goal != goal_of(target, session, env):
        calls.append(("thread/goal/clear", {}))  # This also resets the count of tokens.
        if goal:
            calls.append(("thread/goal/set", goal))
    if not calls:
        return None
    hello = {"clientInfo": {"name": "turnout", "version": VERSION}}
    requests: list[tuple[str, Json]] = [("initialize", hello)]
    requests += [(method, {"threadId": session} | params) for method, params in calls]
    return Errand(
        ["--disable", "plugins", "--disable", "apps", "app-server"],
        [
            {"id": number, "method": method, "params": params}
            for number, (method, params) in enumerate(requests, 1)
        ],
    )
