"""Switching in the same terminal, with the real terminal UIs."""

import json
import re

import psutil
import pytest

from tests.rig.signals import has_ended, kill
from tests.rig.terminal import PATIENCE, eventually, wait_for_keys, within
from tests.rig.tmux import Tmux
from tests.rig.world import PROMPT

JOB = "RUN:echo done >> effect"
MAY_WRITE = {
    "claude": ["--allowedTools=Bash"],
    "codex": ["-s", "danger-full-access", "-a", "never"],
}
ALONE = {"claude": [], "codex": ["--no-daemon"]}
ASK = {"claude": "/account", "codex": "!ctl switch"}
QUIT = {"claude": "/exit", "codex": "/quit"}


def pool(world, mode, *names):
    world.ctl("pool", "team", *(names or ("main", "work")), "--mode", mode)


def idle_on(world, account, timeout=PATIENCE):
    return world.launch(
        lambda row: (
            (row["account"], row["activity"], row["switching_to"]) == (account, "idle", None)
        ),
        timeout,
    )


def talk(world, terminal, provider, prompt):
    turn = world.say(terminal, provider, prompt)
    idle_on(world, turn.account)
    return turn


def switch(world, account):
    assert f"now on {account}" in world.ctl("switch", account)
    launch = idle_on(world, account)
    wait_for_keys(world.opened)
    return launch


def quit_and_check_terminal(shell, provider, modes):
    shell.enter(QUIT[provider])
    shell.expect(f"{PROMPT}$")
    shell.press("echo status $?\r")
    shell.expect("status 0")
    shell.until(lambda: shell.modes == modes)
    for mode in b"1049", b"1000", b"1003", b"1006", b"1004":
        assert shell.raw.rfind(b"?%bh" % mode) <= shell.raw.rfind(b"?%bl" % mode)


def test_a_limit_after_a_tool_call_goes_on_under_the_next_account(world, provider):
    pool(world, "auto")
    world.read_limits()
    mock, shell = world.mock[provider], world.shell()
    modes = shell.modes
    restrict = {
        "claude": ["--disallowedTools=Write", "--model", "sonnet"],
        "codex": ["-c", 'developer_instructions="Be brief."'],
    }
    world.open(provider, *MAY_WRITE[provider], *restrict[provider], terminal=shell)
    talk(world, shell, provider, "first words")
    session = world.launch()["session"]
    mock.accounts["main"].after_tool = "limit"
    shell.enter(JOB)
    shell.expect("answered by work", 60)
    assert idle_on(world, "work")["session"] == session
    (last,) = [turn for turn in mock.turns if turn.account == "work" and "Continue." in turn.prompt]
    assert (
        all(words in str(last.body) for words in ("first words", "echo done"))
        and last.body["model"] == mock.turns[0].body["model"]
    )
    assert (
        str(last.body).count("Continue.") == 1
        and (world.project / "effect").read_text() == "done\n"
    )
    if provider == "claude":
        offered = [tool["name"] for tool in last.body["tools"]]
        assert "Bash" in offered and "Write" not in offered
    else:
        contexts = [
            json.loads(line)["payload"]
            for line in world.transcripts("codex", "work")[0].open()
            if '"turn_context"' in line
        ]
        assert {(each["sandbox_policy"]["type"], each["approval_policy"]) for each in contexts} == {
            ("danger-full-access", "never")
        }
    quit_and_check_terminal(shell, provider, modes)
    eventually(
        lambda: (
            world.transcripts(provider, "main")[0].read_bytes()
            == world.transcripts(provider, "work")[0].read_bytes()
        )
    )
    assert [event["kind"] for event in world.events()] == ["launch", "limit", "switch", "end"]


@pytest.mark.parametrize("mode", ["offer", "manual", None])
def test_in_other_modes_nothing_moves_until_asked(world, provider, mode):
    if mode:
        pool(world, mode)
    else:
        world.set_unswitchable()
    mock = world.mock[provider]
    terminal = world.open(provider, *MAY_WRITE[provider], *ALONE[provider])
    mock.accounts["main"].after_tool = "weekly"
    terminal.enter(JOB)
    eventually(lambda: world.events("limit"), explain=world.describe)
    world.launch(lambda launch: launch["activity"] in ("idle", "waiting"))
    if mode == "offer":
        terminal.until(lambda: f"{ASK[provider]} work\x07".encode() in terminal.raw)
    assert not within(1, lambda: world.events("switch"))
    launch = world.launch()
    assert (launch["account"], launch["offer"]) == ("main", "work" if mode == "offer" else None)
    assert (
        len(world.events("offer"))
        == terminal.raw.count(f"{ASK[provider]} work\x07".encode())
        == (mode == "offer")
    )
    if not mode:
        refusal = world.ctl("switch", "work", status=1)
        assert f"ctl move {launch['session']} {provider}:work && {provider} " in refusal
        assert provider == "codex" or "--allowedTools Bash" in refusal
        assert world.launch()["pid"] == launch["pid"]
        return
    assert "now on work" in world.ctl("switch", *(["work"] if mode == "manual" else []))
    terminal.expect("answered by work", 60)
    assert (world.project / "effect").read_text() == "done\n"


def test_asking_from_inside_costs_no_model_call_and_sends_no_continue(world, provider):
    pool(world, "manual")
    terminal = world.open(provider)
    if provider == "claude":
        terminal.expect(re.escape("turnout: on main (main@example.test)"))
    terminal.enter(ASK[provider])
    terminal.expect("Choices: work")
    idle_on(world, "main")
    terminal.enter(f"{ASK[provider]} spare")
    idle_on(world, "spare")
    wait_for_keys(terminal)
    session = talk(world, terminal, provider, "first words") and world.launch()["session"]
    terminal.enter(f"{ASK[provider]} work")
    assert idle_on(world, "work")["session"] == session
    wait_for_keys(terminal)
    if provider == "claude":
        terminal.expect("turnout: now on work")
    assert "first words" in str(talk(world, terminal, provider, "second words").body)
    assert {turn.account for turn in world.mock[provider].turns} == {"spare", "work"}
    assert "Continue." not in str(world.mock[provider].turns[-1].body)


# The keys that take back the last message, each with what the screen shows after it.
REWIND = {
    "claude": [
        ("\x1b[A", r"(?s)Rewind.*❯ beta words"),
        ("\r", r"❯ 1\. Restore conversation"),
        ("\r", r"─\n❯\sbeta words"),
    ],
    "codex": [
        ("\x1b", "esc again"),
        ("\x1b", "Browsing transcript"),
        ("\r", r"(?s)Conversation reverted.*› beta words"),
    ],
}
# The other commands clear the screen. The mock cannot compact for Codex, which says so.
CONFIRMATIONS = {
    "/branch": "Branched session",
    "/fork": "Fork created",
    "/compact": "(?i)compacted|Error running remote compact",
}


def edit_last_message(terminal, provider):
    if provider == "claude":
        terminal.enter("/rewind")
        terminal.expect(r"❯ \(current\)")
    for key, shown in REWIND[provider]:
        terminal.press(key)
        terminal.expect(shown)
    terminal.press("\x15")
    terminal.until(lambda: not re.search(REWIND[provider][-1][1], terminal.text))


@pytest.mark.parametrize(
    ("provider", "step"),
    [
        ("claude", "/clear"),
        ("codex", "/new"),
        ("claude", "/branch"),
        ("codex", "/fork"),
        *((p, s) for p in ("claude", "codex") for s in ("/compact", "edit")),
    ],
)
def test_there_and_back_keeps_the_session_and_every_turn(world, provider, step):
    pool(world, "manual")
    terminal = world.open(provider)
    talk(world, terminal, provider, "alpha words")
    first = switch(world, "work")["session"]
    talk(world, terminal, provider, "beta words")
    if step == "edit":
        edit_last_message(terminal, provider)
    else:
        terminal.enter(step)
        if step in CONFIRMATIONS:
            terminal.expect(CONFIRMATIONS[step])
        else:
            terminal.until(lambda: "beta words" not in terminal.text)
        wait_for_keys(terminal)
    before = str(talk(world, terminal, provider, "gamma words").body)
    session = world.launch()["session"]
    assert (session == first) == (step in ("/compact", "edit"))
    assert switch(world, "main")["session"] == session
    turn = talk(world, terminal, provider, "delta words")
    said = ["alpha words", "beta words", "gamma words"]
    assert turn.account == "main" and [words in str(turn.body) for words in said] == [
        words in before for words in said
    ]
    assert "gamma words" in before and (step != "edit" or "beta words" not in before)


def test_a_busy_session_is_refused_or_switched_later(world, provider):
    pool(world, "manual")
    terminal = world.open(provider)
    with world.busy(terminal, provider, "long words"):
        assert "--when-idle" in world.ctl("switch", "work", status=1)
        world.ctl("switch", "spare", "--when-idle")
        assert "called off" in world.ctl("switch", "--cancel")
        assert "when this session is idle" in world.ctl("switch", "work", "--when-idle")
    idle_on(world, "work")
    assert b"answered by main" in world.transcripts(provider, "work")[0].read_bytes()


def test_a_permission_request_is_not_idle(world):
    pool(world, "manual")
    terminal = world.open("claude", "--permission-mode", "manual")
    terminal.enter("RUN:touch effect")
    world.launch(lambda launch: launch["activity"] == "waiting")
    assert "not idle" in world.ctl("switch", "work", status=1)


def test_a_background_shell_turns_a_switch_into_an_offer(world):
    pool(world, "auto")
    terminal = world.open("claude", *MAY_WRITE["claude"])
    world.mock["claude"].accounts["main"].after_tool = "limit"
    terminal.enter("RUNBG:sleep 600")
    world.launch(lambda launch: launch["offer"] == "work")
    assert "background shell would be killed" in world.ctl("switch", status=1)
    assert "now on work" in world.ctl("switch", "--force")


def test_everything_is_checked_before_anything_stops(world):
    pool(world, "offer")
    world.sign_in("codex", "spare", login="main")
    world.ctl("add", "codex", "new", "--no-login")
    world.mock["codex"].accounts["main"].used = (99, 10)
    world.ctl("usage", "--refresh", env={"TURNOUT_MODE": "manual"})
    terminal = world.open("codex", env={"TURNOUT_ACCOUNT": "main"})
    before = world.launch(lambda launch: launch["offer"] == "work" and launch["session"])
    assert "needs sign-in" in world.ctl("switch", "new", status=1)
    assert "same login" in world.ctl("switch", "spare", status=1)
    world.mock["codex"].accounts["work"].mode = "limit"
    world.ctl("usage", "--refresh")
    assert "out of date" in world.ctl("switch", status=1)
    assert "work is spent" in world.ctl("switch", "work", "--force", status=1)
    world.ctl("bind", "main", "--strict")
    assert "only main is allowed" in world.ctl("switch", "spare", "--force", status=1)
    assert world.launch()["pid"] == before["pid"] and terminal.child.isalive()


def test_only_the_session_that_was_refused_moves(world, provider):
    pool(world, "auto")
    bystander, refused = world.open(provider), world.open(provider)
    world.say(bystander, provider, "first words")
    world.mock[provider].accounts["main"].mode = "limit"
    refused.enter("second words")
    refused.expect("answered by work", 60)
    eventually(lambda: world.launches()[0]["offer"], explain=world.describe)
    assert [(launch["account"], launch["offer"]) for launch in world.launches()] == [
        ("main", "work"),
        ("work", None),
    ]
    top = world.terminal("ctl", "top")
    top.expect(r"a switch \w+ to work")
    top.press("a")
    top.expect("now on work")
    assert [launch["account"] for launch in world.launches()] == ["work", "work"]


def test_one_automatic_switch_a_turn_and_with_no_room_the_session_is_left_alone(world, provider):
    pool(world, "auto", "main", "work", "spare")
    world.read_limits()
    terminal = world.open(provider)
    for name in "main", "work":
        world.mock[provider].accounts[name].mode = "limit"
    terminal.enter("first words")
    launch = world.launch(
        lambda launch: (launch["account"], launch["offer"]) == ("work", "spare"), 60
    )
    world.mock[provider].accounts["spare"].mode = "limit"
    world.ask(provider, env={"TURNOUT_ACCOUNT": "spare"})
    terminal.until(lambda: b"no account has room until" in terminal.raw)
    assert (
        launch["pid"] in [each["pid"] for each in world.launches()]
        and len(world.events("switch")) == 1
    )


def test_codexs_account_check_rolls_back_and_later_switches_are_declined(world):
    pool(world, "manual")
    world.run("ctl", "run", "work", "codex", "features", "enable", "cli_resume_account_check")
    terminal = world.open("codex")
    talk(world, terminal, "codex", "first words")
    assert "back on main: This thread was created with a different ChatGPT account" in world.ctl(
        "switch", "work", status=1
    )
    back = idle_on(world, "main")
    wait_for_keys(terminal)
    assert "created with a different" in world.ctl("switch", "work", "--force", status=1)
    assert world.launch()["pid"] == back["pid"]
    assert "first words" in str(talk(world, terminal, "codex", "second words").body)


def test_a_service_that_rejects_the_conversation_gets_one_attempt(world, provider):
    pool(world, "auto")
    mock, terminal = world.mock[provider], world.open(provider, *MAY_WRITE[provider])
    mock.accounts["main"].after_tool, mock.accounts["work"].mode = "limit", "foreign"
    terminal.enter(JOB)
    eventually(lambda: world.events("rollback"), 60, world.describe)
    assert (
        world.launch(lambda launch: launch["account"] == "main" and launch["activity"])["offer"]
        is None
    )
    assert not world.events("offer")
    assert b"Continue." not in world.transcripts(provider, "main")[0].read_bytes()
    assert (
        len([turn for turn in mock.turns if turn.account == "work" and "Continue." in turn.prompt])
        == 1
    )
    assert not world.json("usage", f"{provider}:work")["accounts"][0]["spent"]


def test_a_successor_at_the_providers_dialog_is_waiting(world, provider):
    world.sign_in(provider, "work", trusted=[])
    world.run("git", "init")
    pool(world, "manual")
    terminal = world.open(provider)
    talk(world, terminal, provider, "first words")
    assert "is asking something" in world.ctl("switch", "work")
    assert world.launch()["activity"] == "waiting" and not world.events("switch")
    terminal.expect("(?i)trust")
    if re.search(r"❯ (\d\. )?No", terminal.text):
        terminal.press("\x1b[B")
        terminal.expect(r"❯ (\d\. )?Yes")
    terminal.press("\r")
    idle_on(world, "work")


def test_a_continue_that_codex_drops_is_sent_exactly_once(world):
    real = (world.bin / "codex").resolve()
    (world.bin / "codex").unlink()
    # The real Codex drops the prompt about once in ten times. Here the first successor always does.
    (world.bin / "codex").write_text(
        f'#!/bin/bash\nif [ "${{@: -1}}" = Continue. ] && mkdir {world.root}/dropped 2>/dev/null; '
        f'then set -- "${{@:1:$#-1}}"; fi\nexec {real} "$@"\n'
    )
    (world.bin / "codex").chmod(0o755)
    pool(world, "auto")
    terminal = world.open("codex")
    world.mock["codex"].accounts["main"].mode = "limit"
    terminal.enter("first words")
    terminal.expect("answered by work", 60)
    assert (world.root / "dropped").exists() and world.transcripts("codex", "work")[
        0
    ].read_text().count('"type":"turn_context"') == 2
    assert len(world.events("switch")) == 1


@pytest.mark.needs("tmux")
def test_a_wrapped_session_behaves_as_a_direct_one_in_tmux(world, provider):
    world.set_unswitchable()
    tmux, names = Tmux(world), []
    for pooled in False, True:
        if pooled:
            pool(world, "manual")
        world.open(provider, *ALONE[provider], terminal=tmux)
        assert world.launch()["wrapped"] == pooled
        names.append(tmux.format("#{pane_current_command} #{@turnout_account}"))
        if not pooled:
            tmux.enter(QUIT[provider])
            tmux.until(lambda: not world.launches())
            tmux.expect(f"{PROMPT}$")
            tmux.press("clear\r")
            tmux.until(lambda: tmux.text == PROMPT)
    assert names[0] == names[1] and names[0].endswith(" main")
    tmux.press("\x1a")
    tmux.expect("Stopped")
    assert "not idle" in world.ctl("switch", "work", status=1)
    tmux.press("fg\r")
    tmux("resize-window", "-x", "90", "-y", "30")
    tmux.expect(r"(?m)^─{90}$")
    talk(world, tmux, provider, "first words")
    switch(world, "work")
    tmux.until(lambda: tmux.format("#{@turnout_account}") == "work")
    cli = psutil.Process(world.launch()["pid"])
    assert not has_ended(cli)
    tmux("kill-server")
    eventually(lambda: not world.launches() and cli not in world.processes())


def test_the_cli_outlives_the_daemon_and_not_its_parent(world, provider):
    pool(world, "manual")
    shell = world.shell()
    world.open(provider, terminal=shell)
    cli = psutil.Process(world.launch()["pid"])
    kill(world.daemon())
    assert (
        talk(world, shell, provider, "first words").account == "main"
        and world.launch()["pid"] == cli.pid
    )
    kill(next(each for each in cli.parents() if str(world.shims / provider) in each.cmdline()))
    eventually(lambda: cli not in world.processes())
    assert b"first words" in world.transcripts(provider, "main")[0].read_bytes()


@pytest.mark.needs("tmux")
def test_in_tmux_an_offer_is_a_message_that_stays_text(world):
    world.ctl("rename", "work", name := "#(touch hit) %H")
    pool(world, "offer", "main", name)
    tmux, client = Tmux(world), world.terminal("tmux", "attach", size=(50, 200))
    world.open("claude", terminal=tmux)
    world.mock["claude"].accounts["main"].mode = "limit"
    tmux.enter("first words")
    client.expect(re.escape(f"there is room on {name}. /account '{name}'"))
    assert "there is room" not in tmux.text and not list(world.root.rglob("hit"))
    tmux.enter(f"/account '{name}'")
    tmux.expect("answered by work", 60)


def test_the_command_that_an_unwrapped_codex_is_shown_works_right_after_quitting(world):
    world.set_unswitchable()
    shell = world.shell()
    world.open("codex", terminal=shell)
    talk(world, shell, "codex", "first words")
    shell.enter("!ctl switch work")
    command = shell.expect(r"then run: (ctl move \S+ codex:work)")[1]
    assert "is running on main" in world.ctl(*command.split()[1:], status=1)
    shell.enter("/quit")
    eventually(lambda: not world.launches())
    shell.expect(f"{PROMPT}$")
    shell.press(f"{command} --resume\r")
    idle_on(world, "work")


def test_claudes_worktree_model_and_permission_mode_come_along(world):
    world.run(
        "sh",
        "-c",
        "git init; git -c user.name=x -c user.email=x@example.test commit --allow-empty -m x",
    )
    pool(world, "manual")
    terminal = world.open(
        "claude", "-w", "tree", "--model", "sonnet", "--permission-mode", "acceptEdits"
    )
    model = talk(world, terminal, "claude", "first words").body["model"]
    terminal.press("\x1b[Z")
    terminal.expect("plan mode on")
    switch(world, "work")
    turn = talk(world, terminal, "claude", "second words")
    assert (
        turn.body["model"] == model and "plan mode on" in terminal.text.rpartition("now on work")[2]
    )
    assert psutil.Process(world.launch()["pid"]).cwd() == str(
        world.project / ".claude/worktrees/tree"
    )
    assert world.run("git", "worktree", "list").stdout.count("\n") == 2
