"""Which thread a real Codex is in, and what a switch takes along."""

import json
import sqlite3

import pytest
import zstandard

from controld.providers import PROVIDERS
from tests.e2e.test_switching import JOB, idle_on, pool, switch, talk
from tests.explore.actions.talking import screenshot
from tests.rig.signals import kill
from tests.rig.terminal import eventually, wait_for_keys

ESCAPE, TAB, SHIFT_TAB = "\x1b", "\t", "\x1b[Z"


@pytest.fixture
def world(bare):
    return bare.enable("work", providers=["codex"])


@pytest.fixture
def mock(world):
    return world.mock["codex"]


def in_pool(world, mode="manual", *args):
    """A terminal in which one turn is over."""
    pool(world, mode)
    terminal = world.open("codex", *args)
    talk(world, terminal, "codex", "first words")
    return terminal


def said(turn):
    return str(turn.body["input"])


def in_another_thread(world, terminal, command):
    before = world.launch()["session"]
    terminal.enter(command)
    session = world.launch(lambda launch: launch["session"] != before)["session"]
    wait_for_keys(terminal)
    return session


def test_a_side_chat_hides_neither_the_main_thread_nor_its_turn(world):
    terminal = in_pool(world)
    session = world.launch()["session"]
    with world.busy(terminal, "codex", "long work"):
        terminal.enter("/side an aside")
        terminal.until(lambda: "an aside" in world.mock["codex"].turns[-1].prompt)
        assert "not idle" in world.ctl("switch", "work", status=1)
        assert world.launch()["session"] == session
    idle_on(world, "main")
    assert switch(world, "work")["session"] == session
    assert "long work" in said(talk(world, terminal, "codex", "and now"))
    assert [row["id"] for row in world.json("sessions")["sessions"]] == [session]


def test_a_side_chat_at_work_is_busy(world):
    terminal = in_pool(world)
    with world.proxy.holding("an aside"):
        terminal.enter("/side an aside")
        world.launch(lambda launch: launch["activity"] == "busy")
    idle_on(world, "main")


def test_the_thread_is_followed_and_one_that_leaves_no_trace_is_unknown(world):
    terminal = in_pool(world)
    first = world.launch()["session"]
    in_another_thread(world, terminal, "/fork")
    talk(world, terminal, "codex", "SAY:in the fork")
    terminal.enter(f"/resume {first}")
    terminal.until(lambda: "in the fork" not in terminal.text)
    assert "/resume went to" in world.ctl("switch", "work", status=1)
    wait_for_keys(terminal)
    terminal.enter("!ctl switch work")
    assert idle_on(world, "work")["session"] == first
    wait_for_keys(terminal)
    fresh = in_another_thread(world, terminal, "/new")
    talk(world, terminal, "codex", "a new start")
    assert switch(world, "main")["session"] == fresh


def test_a_limit_is_seen_after_an_edit(world, mock):
    terminal = in_pool(world, "auto")
    talk(world, terminal, "codex", "second words")
    terminal.press(ESCAPE)
    terminal.expect("esc again to edit")
    terminal.press(ESCAPE)
    terminal.until(lambda: "esc again to edit" not in terminal.text)
    terminal.press("\r")
    terminal.until(lambda: len(world.transcripts("codex", "main")) == 2)
    terminal.until(lambda: terminal.text.count("answered by main") == 1)
    mock.accounts["main"].mode = "limit"
    terminal.enter(" again")
    terminal.expect("answered by work")


def test_messages_queued_behind_a_limit_all_arrive(world, mock):
    terminal = in_pool(world, "auto")
    queued = [f"queued {number}" for number in range(4)]
    with world.busy(terminal, "codex", "long work"):
        for message in queued:
            terminal.press(f"\x1b[200~{message}\x1b[201~")
            terminal.expect(f"› {message}")
            terminal.press(TAB)
            terminal.expect(f"↳ {message}")
        mock.accounts["main"].mode = "limit"
    terminal.expect("answered by work")
    assert [said(mock.turns[-1]).count(message) for message in queued] == [1] * len(queued)


def test_the_name_and_the_mode_go_there_and_back(world):
    terminal = in_pool(world)
    # A name that is given before Codex's own title may be taken for that title, and stay behind.
    names = world.dir("codex", "main") / "session_index.jsonl"
    eventually(lambda: names.exists() and "thread_name" in names.read_text())
    terminal.enter("/rename alpha")
    terminal.expect("project · alpha")
    terminal.press(SHIFT_TAB)
    terminal.expect(r"Plan mode \(")
    switch(world, "work")
    terminal.expect(r"(?s)project · alpha.*Plan mode \(")
    terminal.enter("/rename beta")
    terminal.expect("project · beta")
    switch(world, "main")
    terminal.expect("project · beta")


def test_settings_from_before_the_first_turn_are_not_dropped(world):
    pool(world, "manual")
    terminal = world.open("codex")
    idle_on(world, "main")
    terminal.enter("/plan")
    terminal.expect(r"Plan mode \(")
    assert "Send a message first" in world.ctl("switch", "work", status=1)
    terminal.enter("!ctl switch work")
    terminal.expect("Codex saves no model")
    talk(world, terminal, "codex", "first words")
    switch(world, "work")
    terminal.expect(r"Plan mode \(")


def test_a_deleted_project_is_declined_before_anything_stops(world):
    terminal = in_pool(world)
    world.project.rmdir()
    world.project = world.home
    assert "directory was deleted" in world.ctl("switch", "work", status=1)
    assert terminal.child.isalive() and not world.events("switch", "rollback")


def test_an_unpooled_session_keeps_the_shared_server_there_and_back(world):
    terminal = world.open("codex")
    talk(world, terminal, "codex", "first words")
    with world.busy(terminal, "codex", "long work") as launch:
        assert "not idle" in world.ctl("switch", "work", status=1)
    idle_on(world, "main")
    assert switch(world, "work")["session"] == launch["session"]
    assert talk(world, terminal, "codex", "second words").account == "work"
    terminal.enter("!ctl switch main")
    idle_on(world, "main")
    wait_for_keys(terminal)
    turn = talk(world, terminal, "codex", "third words")
    counts = [said(turn).count(words) for words in ("first words", "long work", "second words")]
    assert (turn.account, counts) == ("main", [1, 1, 1])
    lines = [process.cmdline() for process in world.processes()]
    assert sum("--managed-daemon" in line for line in lines) == 2
    assert not any("--no-daemon" in line for line in lines)


def test_an_unpooled_turn_that_a_limit_cut_goes_on_once(world, mock):
    terminal = world.open("codex")
    talk(world, terminal, "codex", "first words")
    mock.accounts["main"].mode = "limit"
    talk(world, terminal, "codex", "second words")
    terminal.expect("usage limit")
    idle_on(world, "main")
    assert "now on work" in world.ctl("switch", "work")
    terminal.expect("answered by work")
    assert said(mock.turns[-1]).count("Continue.") == 1


def test_two_terminals_on_one_server_keep_their_own_threads(world):
    def sessions():
        return {launch["id"]: launch["session"] for launch in world.launches()}

    first = world.open("codex")
    talk(world, first, "codex", "first words")
    before = sessions()
    second = world.open("codex")
    world.say(second, "codex", "second words")
    second.expect("answered by main")
    both = eventually(lambda: all((found := sessions()).values()) and found)
    assert len(set(both.values())) == 2 and before.items() <= both.items()
    second.enter("!ctl switch work")
    eventually(lambda: world.events("switch"), explain=world.describe)
    wait_for_keys(second)
    turn = world.say(second, "codex", "third words")
    assert turn.account == "work" and "first words" not in said(turn)
    assert world.say(first, "codex", "fourth words").account == "main"


def test_a_new_daemon_does_not_take_a_thread_from_the_command_line(world):
    first = one_session(world)
    terminal = world.open("codex", "resume", first)
    idle_on(world, "main")
    fork = in_another_thread(world, terminal, "/fork")
    kill(world.daemon())
    assert "which thread" in world.ctl("switch", "work", status=1)
    terminal.enter("!ctl switch work")
    assert idle_on(world, "work")["session"] == fork


def one_session(world, prompt="first words"):
    assert world.answered_by("codex", prompt) == "main"
    (row,) = world.json("sessions")["sessions"]
    return row["id"]


def test_a_goal_goes_along_with_what_is_left_of_its_budget(world):
    session = one_session(world)

    def goals(name, statement, *values):
        with sqlite3.connect(next(world.dir("codex", name).glob("goals_*.sqlite"))) as database:
            return database.execute(statement, values).fetchall()

    row = session, "g", "win", "usage_limited", 500, 120, 0, 1, 1
    goals("main", "INSERT INTO thread_goals VALUES (?,?,?,?,?,?,?,?,?)", *row)
    world.ctl("move", session, "work")
    query = "SELECT objective, status, token_budget FROM thread_goals"
    assert goals("work", query) == [("win", "usage_limited", 380)]
    goals("work", "DELETE FROM thread_goals")
    world.ctl("move", session, "main")
    assert goals("main", query) == []


def test_a_project_that_was_renamed_is_followed(world):
    terminal = in_pool(world)
    renamed = world.project.rename(world.home / "renamed")
    world.project = world.home  # Where the commands of the test run.
    switch(world, "work")
    turn = talk(world, terminal, "codex", "and now")
    assert "first words" in said(turn) and str(renamed) in said(turn)


def test_a_compressed_rollout_is_listed_moved_and_routed(world, mock):
    session = one_session(world)
    (rollout,) = world.transcripts("codex", "main")
    rollout.with_suffix(".jsonl.zst").write_bytes(zstandard.compress(rollout.read_bytes()))
    rollout.unlink()
    (row,) = world.json("sessions")["sessions"]
    assert (row["id"], row["title"]) == (session, "first words")
    world.ctl("move", session, "work")
    assert world.answered_by("codex", "resume", session, "more") == "work"
    assert "first words" in said(mock.turns[-1])


def test_accounts_with_one_database_take_no_session_from_each_other(world, mock):
    pool(world, "auto")
    world.env["CODEX_SQLITE_HOME"] = str(world.home / "databases")
    mock.accounts["main"].after_tool = "limit"
    done = world.ask("codex", "-s", "danger-full-access", JOB)
    assert done.returncode == 75 and "Unset CODEX_SQLITE_HOME" in done.stderr
    assert {turn.account for turn in mock.turns} == {"main"}


def test_a_first_message_with_screenshots_has_its_title(world):
    images = [world.project / f"{number}.png" for number in range(3)]
    for number, image in enumerate(images):
        image.write_bytes(screenshot(number))
    world.answered_by("codex", "look at these", "--image", *map(str, images))
    (rollout,) = world.transcripts("codex", "main")
    assert max(map(len, rollout.read_bytes().splitlines())) > 1 << 20
    summary = PROVIDERS["codex"].transcript.summary(str(rollout))
    assert (summary.title, summary.cwd) == ("look at these", str(world.project))


def test_both_streams_in_one_pipe_keep_their_order(world):
    pool(world, "auto")
    lines = 'for n in $(seq 200); do echo "err $n" >&2; echo "out $n"; done'
    world.stand_in(f'#!/bin/sh\ncase "$*" in *exec*) {lines};; esac\n')
    done = world.run("sh", "-c", "codex exec hello 2>&1")
    assert done.stdout == world.run("sh", "-c", f"({lines}) 2>&1").stdout


def test_json_usage_counts_every_attempt(world, mock):
    pool(world, "auto")
    mock.accounts["main"].after_tool = "limit"
    done = world.ask("codex", "--json", "-s", "danger-full-access", JOB)
    answered = [turn.account for turn in mock.turns if turn.status == 200]
    assert answered == ["main", "work"]
    assert json.loads(done.stdout.splitlines()[-1])["usage"]["output_tokens"] == 5 * len(answered)


@pytest.mark.parametrize("line", ["app .", "execpolicy check --rules a.rules ls"])
def test_hidden_subcommands_are_no_sessions(line):
    assert PROVIDERS["codex"].arguments.parse(line.split(), tty=True).kind == "command"
