"""What each release stored opens whole. tests/stored has the files as it wrote them, under a root called /ROOT."""

import contextlib
import sqlite3

import pytest

from controld.store.history import History
from controld.store.receipts import Receipts
from tests.rig.world import PROVIDERS, REPOSITORY


@pytest.fixture(params=sorted((REPOSITORY / "tests/stored").iterdir()), ids=lambda path: path.name)
def upgraded(request, bare):
    def stored(name):
        return (request.param / name).read_text().replace("/ROOT", str(bare.root))

    bare.state, data = bare.home / ".local/state/turnout", bare.home / ".local/share/turnout"
    places = {
        "config.toml": bare.home / ".config/turnout/config.toml",
        "install.json": data / "install.json",
        "accounts.json": bare.state / "accounts.json",
        "receipt.json": bare.state / "receipts/5bfa002fe8.0.json",
    }
    for name, path in places.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(stored(name))
    with contextlib.closing(sqlite3.connect(bare.state / "history.sqlite")) as db:
        db.executescript(stored("history.sql"))
    for provider in PROVIDERS:
        for name in "main", "work", "spare":
            bare.sign_in(provider, name)
    bare.env["PATH"] = f"{data}/shims:{bare.env['PATH']}"
    return bare


def test_the_rules_and_the_logins_still_hold(upgraded):
    assert [row["account"] for row in upgraded.json("which")["providers"]] == ["work", "work"]
    assert upgraded.json("which", "codex", cwd=upgraded.home)["account"] == "spare"
    (pool,) = upgraded.json("pool")["pools"]
    assert (pool["members"], pool["mode"], pool["threshold"]) == (
        {"claude": ["work", "spare"]},
        "auto",
        90,
    )
    upgraded.sign_in("claude", "work", login="stranger")
    assert "another login" in upgraded.ctl("which", "claude", status=1)


def test_the_history_and_the_receipts_are_read(upgraded):
    history, key = History(str(upgraded.state)), f"claude:{upgraded.home}/.claude"
    assert [event.kind for event in history.events()] == ["launch", "end", "move", "launch"]
    assert [event.kind for event in history.events(kinds=["move", "end", "work"])] == [
        "end",
        "move",
    ]
    (session,) = history.moved()
    assert (history.owner("claude", session), *history.moves("claude", session)) == (
        f"{key}-spare",
        f"{key}-work",
    )
    ((_, _, summary),) = history.summaries().values()
    assert summary.title == "first words"
    assert [
        window.used_percent for window in history.usage(f"claude:{summary.creator}").windows
    ] == [23, 41, 12]
    receipt = Receipts(str(upgraded.state)).read("5bfa002fe8", 0)
    assert (receipt.key, receipt.pool, receipt.wrapped) == (f"{key}-work", "team", True)
