"""The session list, the session origin, moves and hand-offs."""

import json
import os
import socket
import time

import psutil
import pytest

from tests.rig.signals import has_ended, suspend
from tests.rig.terminal import eventually
from tests.rig.world import HEADLESS, VARIABLE

RESUME = {"claude": ["--resume"], "codex": ["resume"]}
LATEST = {"claude": ["--continue"], "codex": ["resume", "--last"]}


def begin(world, provider, account, prompt):
    assert world.answered_by(provider, prompt, env={"TURNOUT_ACCOUNT": account}) == account
    return world.json("sessions", prompt)["sessions"][0]["id"]


def last_request(world, provider):
    return str(world.mock[provider].turns[-1].body)


def test_one_list_across_accounts_and_providers(world):
    first = begin(world, "claude", "work", "prune the quince")
    begin(world, "codex", "spare", "graft the \x1b[31mmedlar")
    world.ask("claude", "elsewhere", cwd=world.home)
    world.ctl("move", first[:8], "spare")
    rows = world.json("sessions")["sessions"]
    assert sorted((row["provider"], row["account"]) for row in rows) == [
        ("claude", "spare"),
        ("codex", "spare"),
    ]
    assert len(world.json("sessions", "--all")["sessions"]) == 3
    assert [row["id"] for row in world.json("sessions", "QUINCE")["sessions"]] == [first]
    assert world.json("sessions", "--account", "work")[
        "sessions"
    ] == [] and "\x1b" not in world.ctl("sessions")


def test_a_plain_resume_goes_to_the_account_that_has_the_session(world, provider):
    session = begin(world, provider, "work", "first words")
    world.ctl("bind", "spare")
    assert world.answered_by(provider, *RESUME[provider], session, "more") == "work"
    refusal = world.refusal(
        *HEADLESS[provider], *RESUME[provider], session, "more", env={"TURNOUT_ACCOUNT": "main"}
    )
    assert f"ctl move {session} main" in refusal


def test_there_and_back_never_opens_a_stale_copy(world, provider):
    session = begin(world, provider, "main", "first words")
    (original,) = world.transcripts(provider, "main")
    os.utime(original, (1e9, 1e9))
    before = original.read_bytes()
    world.ctl("move", "last", "work")
    assert world.transcripts(provider, "work")[0].stat().st_mtime > time.time() - 60
    assert world.answered_by(provider, *LATEST[provider], "second words") == "work"
    assert original.read_bytes() == before
    alias = {VARIABLE[provider]: world.dir(provider, "main")}
    assert "ctl move" in world.refusal(
        *HEADLESS[provider], *RESUME[provider], session, "x", env=alias
    )
    world.ctl("move", session, "main")
    assert world.answered_by(provider, *LATEST[provider], "third words") == "main"
    assert all(words in last_request(world, provider) for words in ("first words", "second words"))
    assert [row["id"] for row in world.json("sessions")["sessions"]] == [session]


def test_continue_never_reaches_into_another_account(world, provider):
    begin(world, provider, "main", "own words")
    begin(world, provider, "work", "company words")
    assert world.answered_by(provider, *LATEST[provider], "more") == "main"
    assert "company words" not in last_request(world, provider)
    begin(world, provider, "work", "pooled words")
    world.ctl("pool", "team", "main", "work")
    assert world.answered_by(provider, *LATEST[provider], "more") == "work"
    assert "pooled words" in last_request(world, provider)


@pytest.mark.parametrize("how", ["--replace", "--keep"])
def test_a_diverged_copy_is_never_overwritten_unasked(world, provider, how):
    session = begin(world, provider, "main", "first words")
    world.ctl("move", session, "work")
    world.ask(provider, *RESUME[provider], session, "said on work")
    world.ask(provider, *RESUME[provider], session, "said on main", env={"TURNOUT_OFF": "1"})
    assert "diverged" in world.ctl("move", session, "main", status=1)
    world.ctl("move", session, "main", how)
    assert world.answered_by(provider, *RESUME[provider], session, "more") == "main"
    kept, dropped = ("on work", "on main") if how == "--replace" else ("on main", "on work")
    assert kept in last_request(world, provider) and dropped not in last_request(world, provider)
    asides = list(world.dir(provider, "main").rglob("*.replaced-*"))
    expected = [True] if how == "--replace" else []
    assert [b"said on main" in path.read_bytes() for path in asides] == expected


def test_a_running_session_needs_while_running_and_a_running_target_refuses(world, provider):
    session = begin(world, provider, "main", "first words")
    with world.proxy.holding("long words") as held:
        world.start(*HEADLESS[provider], *RESUME[provider], session, "long words")
        launch = world.launch(lambda launch: launch["activity"] == "busy")
        (path,) = world.transcripts(provider, "main")
        eventually(lambda: held and b"long words" in path.read_bytes())
        suspend(psutil.Process(launch["pid"]))  # It stays in its turn, and writes no more.
    assert "--while-running" in world.ctl("move", session, "work", status=1)
    with world.transcripts(provider, "main")[0].open("a") as transcript:
        transcript.write('{"half a line')
    world.ctl("move", session, "work", "--while-running")
    assert world.transcripts(provider, "work")[0].read_bytes().endswith(b"}\n")
    assert "is running on main" in world.ctl("move", session, "main", status=1)


def test_claudes_folder_and_file_history_come_along_but_no_link_does(world):
    session = begin(world, "claude", "main", "first words")
    main, work = world.dir("claude", "main"), world.dir("claude", "work")
    folder = world.transcripts("claude", "main")[0].with_suffix("")
    extras = [
        folder / "subagents/agent-1.jsonl",
        folder / "tool-results/big.txt",
        main / "file-history" / session / "a@v1",
    ]
    for path in extras:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("kept\n")
    (folder / "out").symlink_to(world.home)
    assert (
        "behind a link" in world.ctl("move", session, "work", status=1)
        and not (work / "projects").exists()
    )
    (folder / "out").unlink()
    (work / "file-history").write_text("A file is in the way.")
    assert (
        "Nothing was changed" in world.ctl("move", session, "work", status=1)
        and not (work / "projects").exists()
    )
    (work / "file-history").unlink()
    world.ctl("move", session, "work")
    assert [(work / path.relative_to(main)).read_text() for path in extras] == ["kept\n"] * 3


def test_a_codex_fork_brings_its_ancestors(world):
    parent = begin(world, "codex", "main", "first words")
    world.ask("codex", "fork", parent, "forked words")
    fork = world.json("sessions")["sessions"][0]["id"]
    world.ctl("move", fork, "work")
    assert fork != parent and world.answered_by("codex", "resume", fork, "more") == "work"
    assert "first words" in last_request(world, "codex")
    assert world.answered_by("codex", "resume", parent, "more") == "main"


def test_moves_that_are_refused(world):
    session = begin(world, "claude", "main", "first words")
    assert "has a transcript" in world.ctl("move", "0000", "work", status=1)
    assert "already" in world.ctl("move", session, "main", status=1)
    assert "cannot change providers" in world.ctl("move", session, "codex:work", status=1)
    world.ctl("bind", "main", "--strict")
    for command in "move", "handoff":
        assert "only main is allowed" in world.ctl(
            command, session, "work", status=1, cwd=world.home
        )


def test_resume_opens_a_session_in_its_directory(world, provider):
    session = begin(world, provider, "work", "first words")
    terminal = world.terminal("ctl", "resume", session[:13], cwd=world.home)
    terminal.expect("answered by work", 60)
    launch = world.launch()
    assert (launch["account"], launch["origin"], launch["cwd"]) == (
        "work",
        "session",
        str(world.project),
    )


def test_a_handoff_gives_a_fresh_session_the_old_text_in_a_private_file(world, provider):
    session = begin(world, provider, "main", "first words")
    terminal = world.terminal("ctl", "handoff", "last", "claude:work")
    terminal.expect("answered by work")
    (path,) = (world.state / "handoffs").iterdir()
    assert (
        path.stat().st_mode & 0o077 == 0
        and "first words\n\n## Assistant\n\nanswered by main" in path.read_text()
    )
    assert "first words" in last_request(world, "claude")
    assert world.launch(lambda launch: launch["session"])["session"] != session


def test_a_name_that_the_user_gave_a_session_is_its_title(world, provider):
    terminal = world.open(provider, *(["--no-daemon"] if provider == "codex" else []))
    world.say(terminal, provider, "first words")
    world.launch(lambda launch: launch["activity"] == "idle")
    terminal.enter("/rename Quince season")
    terminal.until(
        lambda: (
            [row["title"] for row in world.json("sessions", "quince")["sessions"]]
            == ["Quince season"]
        )
    )


def test_a_replaced_codex_copy_costs_no_other_session_there(world):
    session = begin(world, "codex", "main", "first words")
    younger = begin(world, "codex", "main", "other words")
    world.ctl("move", session, "work")
    world.ask("codex", "resume", session, "said on work")
    world.ask("codex", "resume", session, "said on main", env={"TURNOUT_OFF": "1"})
    world.ctl("move", session, "main", "--replace")
    assert world.answered_by("codex", "resume", younger, "more") == "main"
    world.ask("codex", "resume", session, "said on main again")
    world.ask("codex", "fork", session, "forked words")
    world.ask(
        "codex",
        "resume",
        session,
        "said on work again",
        env={"TURNOUT_OFF": "1", "CODEX_HOME": world.dir("codex", "work")},
    )
    world.ctl("move", session, "work", "--keep")
    before = [path.read_bytes() for path in world.transcripts("codex", "main")]
    assert "has a fork" in world.ctl("move", session, "main", "--replace", status=1)
    assert [path.read_bytes() for path in world.transcripts("codex", "main")] == before


def test_a_session_belongs_where_it_went_on_even_without_the_shims(world, provider):
    session = begin(world, provider, "main", "first words")
    world.ctl("move", session, "work")
    with world.transcripts(provider, "main")[0].open("a") as transcript:
        transcript.write('{"type":"written-at-exit"}\n')
    assert world.json("sessions")["sessions"][0]["account"] == "work"
    world.ask(provider, *RESUME[provider], session, "said on main", env={"TURNOUT_OFF": "1"})
    assert world.json("sessions")["sessions"][0]["account"] == "main"


def test_a_daemon_killed_while_codex_forgets_a_session_costs_no_file(world):
    session = begin(world, "codex", "main", "first words")
    world.ctl("move", session, "work")
    world.ask("codex", "resume", session, "said on work")
    world.ask("codex", "resume", session, "said on main", env={"TURNOUT_OFF": "1"})
    (rollout,) = world.transcripts("codex", "main")
    before, real = rollout.read_bytes(), (world.bin / "codex").resolve()
    # The deletion comes late, when the next daemon is up already.
    daemon, gate = world.daemon(), world.root / "gate"
    delay = f"kill -9 $PPID; until [ -e {gate} ]; do sleep 0.05; done"
    world.stand_in(f'#!/bin/sh\n[ "$1" != delete ] || {{ {delay}; }}\nexec {real} "$@"\n')
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(world.socket))
        request = {
            "op": "move",
            "session": session,
            "account": "main",
            "replace": True,
            "env": world.environment(),
        }
        connection.sendall(json.dumps(request).encode() + b"\n")
        assert connection.recv(1) == b""
    eventually(lambda: has_ended(daemon) and not world.daemons())
    starting = world.start("ctl", "daemon", "start")
    eventually(lambda: world.has_open(world.state / f"locks/move-{session[-1]}"))
    gate.touch()
    assert starting.wait() == 0
    eventually(lambda: "brought back" in (world.run("cat", world.state / "controld.log").stdout))
    assert rollout.read_bytes() == before and list(rollout.parent.iterdir()) == [rollout]
