"""What a switch keeps of a Claude session, after the things that people do in one."""

import json
import re

import pytest

from tests.e2e.test_switching import idle_on, pool, switch, talk
from tests.rig.terminal import eventually, wait_for_keys


@pytest.fixture
def terminal(world):
    """A session outside any pool, with one turn."""
    terminal = world.open("claude")
    talk(world, terminal, "claude", "alpha words")
    return terminal


def without_hooks(world):
    for name in "main", "work":
        (world.dir("claude", name) / "settings.json").write_text('{"disableAllHooks": true}')


def command(terminal, line, shown):
    """Runs a slash command, and confirms it if Claude asks."""
    terminal.enter(line)
    if not re.search(shown, terminal.expect(f"{shown}|Yes")[0]):
        terminal.press("\r")
    terminal.expect(shown)


def test_account_is_a_real_command_that_works_outside_a_pool(world, terminal):
    terminal.enter("/account")
    terminal.expect("turnout: this session is on main")
    assert "hook" not in terminal.text
    terminal.enter("/account work")
    idle_on(world, "work")
    wait_for_keys(terminal)
    turn = talk(world, terminal, "claude", "beta words")
    assert turn.account == "work" and "alpha words" in str(turn.body)
    assert "Choices" not in str(turn.body) and "/account" not in str(turn.body["messages"])


def test_outside_a_pool_a_limit_says_what_to_type_and_a_switch_carries_on(world, terminal):
    world.mock["claude"].accounts["main"].mode = "limit"
    terminal.enter("beta words")
    terminal.until(lambda: re.search(rb"main is spent until .*type: /account NAME", terminal.raw))
    assert not world.events("offer", "switch", "no_room")
    terminal.enter("/account work")
    terminal.expect("answered by work")
    assert str(world.mock["claude"].turns[-1].body).count("Continue.") == 1


def test_a_pool_that_is_made_later_applies_to_a_running_session(world, terminal):
    pool(world, "auto")
    world.mock["claude"].accounts["main"].mode = "limit"
    terminal.enter("beta words")
    terminal.expect("answered by work")


@pytest.mark.parametrize("why", ["one account", "strict", "switchable"])
def test_with_nowhere_to_go_the_shim_execs(bare, why):
    world = bare.enable(*([] if why == "one account" else ["work"])).stand_in()
    if why == "strict":
        world.ctl("bind", "work", "--strict")
    elif why == "switchable":
        world.set_unswitchable()
    terminal = world.terminal("claude", env={"DO": "sleep"})
    launch = world.launch()
    assert (launch["wrapped"], launch["pid"]) == (False, terminal.child.pid)


def test_a_draft_comes_along_and_is_not_sent(world, terminal):
    terminal.press("half a thought")
    terminal.expect("half a thought")
    assert "now on work" in world.ctl("switch", "work")
    eventually(lambda: not list(world.state.glob("receipts/*.draft")))
    terminal.expect("(?s)now on work.*half a thought")
    assert len(world.mock["claude"].turns) == 1
    terminal.enter(", and the rest")
    turns = world.mock["claude"].turns
    terminal.until(lambda: "half a thought, and the rest" in turns[-1].prompt)


@pytest.mark.parametrize("hooks", [True, False])
def test_a_model_and_an_effort_with_no_turn_after_them_come_along(world, hooks):
    if not hooks:
        without_hooks(world)
    terminal = world.open("claude", "--model", "opus", "--effort", "low")
    talk(world, terminal, "claude", "alpha words")
    command(terminal, "/model sonnet", "Set model to")
    command(terminal, "/effort high", "Set effort level")
    for account in "work", "spare":
        switch(world, account)
    body = talk(world, terminal, "claude", "beta words").body
    assert "sonnet" in body["model"] and '"effort": "high"' in json.dumps(body)


def test_a_rewind_with_no_turn_after_it_comes_along(world, terminal):
    talk(world, terminal, "claude", "beta words")
    terminal.enter("/rewind")
    terminal.expect(r"\(current\)")
    terminal.press("\x1b[A")
    terminal.expect("❯ beta words\n(?s:.*)\\(current\\)")
    terminal.press("\r")
    terminal.expect("Restore conversation")
    terminal.press("\r")
    terminal.expect("this rewind is saved")
    terminal.press("\x15")
    terminal.until(lambda: "beta words" not in terminal.text)
    switch(world, "work")
    body = str(talk(world, terminal, "claude", "gamma words").body)
    assert "alpha words" in body and "beta words" not in body


def test_the_plan_and_the_task_list_come_along(world, terminal):
    main, work = world.dir("claude", "main"), world.dir("claude", "work")
    (transcript,) = world.transcripts("claude", "main")
    with transcript.open("a") as file:
        file.write('{"type":"note","slug":"brave-otter"}\n')
    own = ["plans/brave-otter.md", f"tasks/{transcript.stem}/1.json"]
    for name in *own, "plans/another-session.md":
        (main / name).parent.mkdir(parents=True, exist_ok=True)
        (main / name).write_text("{}")
    switch(world, "work")
    assert all((work / name).exists() for name in own)
    assert not (work / "plans/another-session.md").exists()


def through_the_agents_view(world, terminal):
    front = world.dir("claude", "main") / f"sessions/{world.launch()['pid']}.json"
    terminal.press("\x1b[D")
    eventually(lambda: "parkedJobId" in front.read_text())
    terminal.expect("(?i)enter to (return|open)")
    terminal.press("\r")
    terminal.expect("for agents")
    wait_for_keys(terminal)


@pytest.mark.parametrize("talks", [True, False])
def test_a_session_is_followed_through_the_agents_view(world, terminal, talks):
    through_the_agents_view(world, terminal)
    said = ["alpha words"]
    if talks:
        with world.busy(terminal, "claude", "beta words"):
            assert "not idle" in world.ctl("switch", "work", status=1)
        idle_on(world, "main")
        said.append("beta words")
    terminal.enter("/account work")
    idle_on(world, "work")
    wait_for_keys(terminal)
    turn = talk(world, terminal, "claude", "gamma words")
    assert turn.account == "work" and all(words in str(turn.body) for words in said)


def test_a_limit_after_the_agents_view_is_seen(world, terminal):
    pool(world, "auto")
    through_the_agents_view(world, terminal)
    world.mock["claude"].accounts["main"].mode = "limit"
    terminal.enter("beta words")
    terminal.expect("answered by work")
    assert "beta words" in str(world.mock["claude"].turns[-1].body)
    session = world.launch()["session"]
    records = world.dir("claude", "main").glob("sessions/*.json")
    assert not any(session in record.read_text() for record in records)


def test_a_background_agent_is_listed_and_reached_on_its_account(world):
    world.mock["claude"].accounts["work"].after_tool = "limit"
    started = world.run("ctl", "run", "work", "claude", "--allowedTools=Bash", "--bg", "RUN:true")
    agent = re.search(r"claude logs (\w+)", started.stdout)[1]
    launch = world.launch(lambda launch: launch["kind"] == "background")
    assert (launch["id"], launch["account"]) == (agent, "work")
    eventually(lambda: [event for event in world.events("limit") if event["launch"] == agent])
    assert f"launch {agent}" in world.ctl("remove", "claude:work", status=1)
    assert world.run("claude", "stop", agent).returncode == 0
    eventually(lambda: not world.launches())


def test_a_background_shell_does_not_hide_the_limit_of_a_headless_run(world):
    pool(world, "auto")
    world.mock["claude"].accounts["main"].after_tool = "limit"
    done = world.ask("claude", "--allowedTools=Bash", "RUNBG:sleep 2")
    assert (done.returncode, done.stdout) == (0, "answered by work\n")


@pytest.mark.parametrize("option", ["--disallowedTools=Write", '--settings={"model":"sonnet"}'])
def test_the_command_at_status_75_never_widens_a_run(world, option):
    world.mock["claude"].accounts["main"].after_tool = "limit"
    flags = [option, "--max-turns=5", "RUN:true"]
    done = world.ask("claude", *flags, env={"TURNOUT_MODE": "auto"})
    printed = done.stderr.rpartition("then: ")[2]
    if "settings" in option:
        assert "sonnet" not in printed and world.run("sh", "-nc", printed).returncode
    else:
        assert "--disallowedTools Write" in printed and "--max-turns 4" in printed


def test_a_session_without_a_transcript_is_declined(world):
    terminal = world.open("claude", env={"CLAUDE_CODE_SKIP_PROMPT_HISTORY": "1"})
    talk(world, terminal, "claude", "alpha words")
    before = world.launch()["pid"]
    assert "keeps no transcript" in world.ctl("switch", "work", "--force", status=1)
    assert world.launch()["pid"] == before


def test_a_session_that_two_terminals_have_open_is_not_switched(world, terminal):
    first = world.launch()
    world.open("claude", "--resume", first["session"])
    eventually(lambda: [row["activity"] for row in world.launches()] == ["idle"] * 2)
    assert "open too" in world.ctl("switch", "work", "--launch", first["id"], status=1)


@pytest.fixture
def moved(world):
    """A session that began on main, and went on under work."""
    world.ask("claude", "alpha words")
    (session,) = world.json("sessions")["sessions"]
    world.ctl("move", session["id"], "work")
    assert world.answered_by("claude", "--resume", session["id"], "beta words") == "work"
    return session["id"]


def test_resume_inside_claude_does_not_open_an_old_copy(world, moved):
    terminal = world.open("claude")
    terminal.enter(f"/resume {moved}")
    terminal.expect("the session went on under work")
    assert world.launch()["session"] != moved


def test_opening_an_old_copy_is_not_talking(world):
    terminal = world.open("claude")
    talk(world, terminal, "claude", "alpha words")
    session = switch(world, "work")["session"]
    talk(world, terminal, "claude", "beta words")
    terminal.enter("/exit")
    terminal.wait()
    picker = world.terminal("claude", "--resume")
    picker.expect("(?s)alpha words.*enter to resume")
    picker.press("\r")
    picker.expect("This is an old copy")
    wait_for_keys(picker)
    picker.enter("/exit")
    picker.wait()
    assert world.answered_by("claude", "--resume", session, "gamma words") == "work"
    assert "beta words" in str(world.mock["claude"].turns[-1].body)
    world.ctl("move", session, "main")


def test_a_first_message_of_several_megabytes_is_listed_as_any_other(world):
    world.ask("claude", "alpha words")
    (transcript,) = world.transcripts("claude", "main")
    image = {"type": "image", "source": {"type": "base64", "data": "A" * 3_000_000}}
    entries = [json.loads(line) for line in transcript.open()]
    prompt = next(entry for entry in entries if entry["type"] == "user")
    prompt["message"]["content"] = [image, {"type": "text", "text": "alpha words"}]
    transcript.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    (session,) = world.json("sessions")["sessions"]
    assert (session["title"], session["cwd"]) == ("alpha words", str(world.project))
