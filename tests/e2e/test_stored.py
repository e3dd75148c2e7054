"""What each release stored opens whole.

tests/stored has the files as that release wrote them, under a root called /ROOT. The rollouts
beside them are Codex's own, without its instructions to the model.
"""

import contextlib
import json
import re
import sqlite3

import msgspec
import pytest

from controld.store.event_filter import EventFilter
from controld.store.history import History
from controld.store.ownership import Ownership
from controld.store.receipts import Receipts
from tests.rig.terminal import eventually
from tests.rig.world import PROVIDERS, REPOSITORY

STORED = REPOSITORY / "tests/stored"
POOLS = {
    "0.1.0": {"claude": ["work", "spare"]},
    "0.2.0": {"claude": ["work", "spare"], "codex": ["work", "spare"]},
}
# Two Codex sessions of 0.2.0 that began on work. One was moved to spare, which refused the other.
MOVED = "01a2d6c4-c3d0-7910-9e9b-da3f5149d130"
REFUSED = "01a2d6c4-d36d-7483-a1b0-7edf3ebcb342"


@pytest.fixture(params=sorted(path.name for path in STORED.iterdir()))
def release(request):
    return request.param


def only(release):
    return pytest.mark.parametrize("release", [release])


def stored_text(world, path):
    return path.read_text().replace("/ROOT", str(world.root))


@pytest.fixture
def upgraded(release, bare):
    """A home as that release left it, in which today's turnout has not run yet."""
    source, data = STORED / release, bare.home / ".local/share/turnout"
    bare.state = bare.home / ".local/state/turnout"
    places = {
        source / "config.toml": bare.home / ".config/turnout/config.toml",
        source / "install.json": data / "install.json",
        source / "accounts.json": bare.state / "accounts.json",
    }
    for path in source.glob("receipts/*"):
        places[path] = bare.state / "receipts" / path.name
    for path in source.glob("rollouts/*/*"):
        day = "/".join(path.name.split("T")[0].split("-")[1:])
        places[path] = bare.dir("codex", path.parent.name) / "sessions" / day / path.name
    for path, place in places.items():
        place.parent.mkdir(parents=True, exist_ok=True)
        place.write_text(stored_text(bare, path))
    with contextlib.closing(sqlite3.connect(bare.state / "history.sqlite")) as db:
        db.executescript(stored_text(bare, source / "history.sql"))
    for provider in PROVIDERS:
        for name in "main", "work", "spare":
            bare.sign_in(provider, name)
    bare.env["PATH"] = f"{data}/shims:{bare.env['PATH']}"
    return bare


def stored_rows(world, release, query):
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.executescript(stored_text(world, STORED / release / "history.sql"))
        rows = db.execute(query).fetchall()
    assert rows
    return rows


def as_far_as(stored, value):
    """What was read, without the fields that were added since it was stored."""
    value = msgspec.to_builtins(value)
    if isinstance(stored, dict):
        return {key: as_far_as(stored[key], value.get(key)) for key in stored}
    if isinstance(stored, list):
        assert len(value) >= len(stored)
        return [as_far_as(*pair) for pair in zip(stored, value, strict=False)]
    return value


def test_the_rules_and_the_logins_still_hold(release, upgraded):
    # With no fallback, the answer does not depend on whether a stored limit has lifted by now.
    chosen = upgraded.json("which", env={"TURNOUT_MODE": "manual"})["providers"]
    assert [row["account"] for row in chosen] == ["work", "work"]
    assert upgraded.json("which", "codex", cwd=upgraded.home)["account"] == "spare"
    (pool,) = upgraded.json("pool")["pools"]
    assert (pool["members"], pool["mode"], pool["threshold"]) == (POOLS[release], "auto", 90)
    upgraded.sign_in("claude", "work", login="stranger")
    assert "another login" in upgraded.ctl("which", "claude", status=1)


def test_ctl_shows_every_event_and_none_of_the_ended_launches(release, upgraded):
    fields = "kind", "launch", "provider", "account", "to", "reason", "cwd"
    rows = stored_rows(upgraded, release, "SELECT event FROM events ORDER BY at")
    expected = [[json.loads(event)[field] for field in fields] for (event,) in rows]
    assert upgraded.launches() == []
    shown = [[event[field] for field in fields] for event in upgraded.events()]
    assert [event for event in shown if event in expected] == expected
    assert not upgraded.events("fault")


def test_the_store_reads_every_row(release, upgraded):
    """Summaries are left out: they are a cache, which is rebuilt from the transcripts."""
    history = History(str(upgraded.state))
    ownership = Ownership(history.database)

    def rows(query):
        return stored_rows(upgraded, release, query)

    for session, account in rows("SELECT session, account FROM owners"):
        assert ownership.owner(*session.split(":")) == account
    for session, source, at in rows("SELECT session, source, at FROM moves"):
        assert ownership.moves(*session.split(":"))[source] == at
    for login, text in rows("SELECT login, usage FROM usage"):
        assert as_far_as(json.loads(text), history.usage(login)) == json.loads(text)
    for login, window, at, percent in rows("SELECT * FROM samples"):
        assert (at, percent) in history.samples(login, window, 0, 1)


def test_the_store_reads_every_field_of_a_receipt_and_its_switch(release, upgraded):
    receipts = Receipts(str(upgraded.state))
    paths = sorted((upgraded.state / "receipts").iterdir())
    assert len(paths) == {"0.1.0": 1, "0.2.0": 6}[release]
    for path in paths:
        launch, attempt, *_ = path.name.split(".")
        read = receipts.read_switch if path.suffix == ".switch" else receipts.read
        stored = json.loads(path.read_text())
        assert as_far_as(stored, read(launch, int(attempt))) == stored


@only("0.1.0")
def test_the_history_and_the_receipts_are_read(upgraded):
    history, key = History(str(upgraded.state)), f"claude:{upgraded.home}/.claude"
    ownership = Ownership(history.database)
    assert [event.kind for event in history.events()] == ["launch", "end", "move", "launch"]
    some = history.events(wanted=EventFilter(kinds=["move", "end", "work"]))
    assert [event.kind for event in some] == ["end", "move"]
    (session,) = ownership.moved_sessions()
    assert ownership.owner("claude", session) == f"{key}-spare"
    assert list(ownership.moves("claude", session)) == [f"{key}-work"]
    accounts = json.loads((upgraded.state / "accounts.json").read_text())["dirs"]
    windows = history.usage(f"claude:{accounts[f'{key}-work']['login']['login']}").windows
    assert [window.used_percent for window in windows] == [23, 41, 12]
    receipt = Receipts(str(upgraded.state)).read("5bfa002fe8", 0)
    assert (receipt.key, receipt.pool, receipt.wrapped) == (f"{key}-work", "team", True)


@only("0.2.0")
def test_sessions_keep_their_owners_and_a_refusal_stays_final(upgraded):
    rows = upgraded.json("sessions")["sessions"]
    assert {row["id"]: (row["account"], row["title"]) for row in rows} == {
        MOVED: ("spare", "moved words"),
        REFUSED: ("work", "refused words RUN:true"),
    }
    refusal = upgraded.ctl("move", REFUSED, "codex:spare", status=1)
    assert "The encrypted content could not be verified" in refusal
    upgraded.stand_in().ctl("enable", "--no-modify-path")
    assert upgraded.given("codex", "resume", MOVED) == "spare"


@only("0.2.0")
def test_a_launch_that_still_runs_is_adopted_with_its_waiting_switch(upgraded):
    folder = upgraded.state / "receipts"
    waiting = {path: path.read_text() for path in folder.glob("c41f023683.*")}
    upgraded.stand_in().ctl("enable", "--no-modify-path")
    # The stored receipt is given the processes of a launch that runs now.
    upgraded.start("claude", env={"DO": "sleep"})
    donor = folder / f"{upgraded.launch()['id']}.0.json"
    upgraded.ctl("daemon", "stop")
    eventually(lambda: not upgraded.daemons())
    running = json.loads(donor.read_text())
    donor.unlink()
    for path, text in waiting.items():
        for field, value in ("pid", "pid"), ("birth", "birth"), ("child", "pid"):
            text = re.sub(rf'"{field}":[\d.]+', f'"{field}":{running[value]}', text)
        path.write_text(text)
    (launch,) = upgraded.launches()
    assert (launch["id"], launch["provider"], launch["wrapped"]) == ("c41f023683", "codex", True)
    assert (launch["account"], launch["switching_to"]) == ("work", "spare")
