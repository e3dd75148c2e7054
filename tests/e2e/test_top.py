"""`ctl top`, driven through a terminal with keys and the mouse."""

import re
import signal
import termios
import time
import uuid

import pytest

from tests.rig.tmux import Tmux
from tests.rig.transcripts import claude_answer, claude_path, claude_prompt

DOWN, ESCAPE, CTRL_C = "\x1b[B", "\x1b", "\x03"


def top(world, size=(40, 80), **options):
    terminal = world.terminal("ctl", "top", size=size, **options)
    terminal.expect(r"\d+ accounts .*(?s:.*)q quit", 60)
    return terminal


def click(terminal, pattern):
    found = terminal.expect(pattern)
    before = found.string[: found.start()].split("\n")
    place = f"{len(before[-1]) + 1};{len(before)}"
    terminal.press(f"\x1b[<0;{place}M\x1b[<0;{place}m")


def write_session(world, account, title):
    session = str(uuid.uuid4())
    claude_path(world.dir("claude", account), world.project, session).write_text(
        claude_prompt(session, world.project, time.time(), title)
        + claude_answer(session, world.project, time.time(), session, [0, 1500, 0, 0])
    )
    return session


def test_a_launch_is_picked_with_the_mouse_and_switched_to_any_account(world):
    world.ctl("pool", "team", "main", "work", "--mode", "manual")
    world.read_limits()
    cli = world.open("claude")
    world.say(cli, "claude", "first words")
    launch = world.launch(lambda launch: launch["activity"] == "idle")
    terminal = top(world)
    click(terminal, "codex +spare")
    terminal.expect("╭─ codex spare")
    click(terminal, f"└ {launch['id']}")
    terminal.expect(f"▶ +└ {launch['id']}(?s:.*)╭─ claude main")
    terminal.press("s")
    terminal.expect(f"Switch {launch['id']} to(?s:.*)│▶ claude work")
    click(terminal, "(?<=│  )claude spare")
    terminal.expect("│▶ claude spare")
    terminal.press("\r")
    terminal.expect(f"claude spare .*\n▶ +└ {launch['id']}(?s:.*)now on spare", 60)
    world.launch(lambda launch: launch["activity"] == "idle")
    turn = world.say(cli, "claude", "second words")
    assert turn.account == "spare" and "first words" in str(turn.body)


def test_a_session_is_found_moved_resumed_and_handed_off(world):
    session = write_session(world, "main", "prune the medlar")
    write_session(world, "work", "graft the quince")
    terminal = top(world)
    click(terminal, "Sessions")
    terminal.expect("quince(?s:.*)medlar")
    terminal.press("medl")
    terminal.until(lambda: re.search("▶ .*medlar", terminal.text) and "quince" not in terminal.text)

    def choose(steps, label):
        terminal.press("\r")
        terminal.expect("▶ Resume it")
        terminal.press(DOWN * steps)
        terminal.expect(f"▶ {label}")
        terminal.press("\r")

    choose(1, "Move it")
    terminal.expect("│▶ claude work")
    terminal.press("\r")
    terminal.expect(f"▶ {session[:8]} +claude +work(?s:.*)now on work")

    choose(0, "Resume it here, on work")
    terminal.expect("❯", 60)
    world.launch(lambda launch: launch["activity"] == "idle")
    turn = world.say(terminal, "claude", "go on")
    assert turn.account == "work" and "prune the medlar" in str(turn.body)
    terminal.enter("/exit")
    terminal.expect(r"\[Sessions\](?s:.*)▶ .*medlar", 60)

    choose(2, "Hand it off")
    terminal.expect("Start the fresh session on(?s:.*)│▶ claude work")
    terminal.press("\r")
    turns = world.mock["claude"].turns
    fresh = terminal.until(lambda: [each for each in turns if "Hand-off from" in each.prompt], 60)
    assert fresh[0].account == "work" and "prune the medlar" in str(fresh[0].body)


def test_the_report_the_help_and_no_colour(fake):
    write_session(fake, "work", "[bold]a title[/]")
    terminal = top(fake, env={"NO_COLOR": "1"})
    terminal.press("?")
    terminal.expect("Everywhere(?s:.*)change the period")
    terminal.press(ESCAPE)
    terminal.until(lambda: "Everywhere" not in terminal.text)
    terminal.press("3")
    terminal.expect(r"claude work +█+ +1.5k(?s:.*)~/project", 60)
    click(terminal, "by account and project")
    terminal.expect("PROJECT / ACCOUNT")
    terminal.press("2")
    terminal.expect(re.escape("[bold]a title[/]"))
    terminal.press(CTRL_C)
    assert terminal.wait() == 0
    assert not re.search(rb"\x1b\[(\d+;)*(3[0-8]|9[0-7])(;\d+)*m", terminal.raw)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_the_terminal_as_it_was(fake, number):
    terminal = top(fake)
    terminal.child.kill(number)
    assert terminal.wait() == 128 + number
    assert b"\x1b[?1049l" in terminal.raw and terminal.modes[3] & termios.ICANON


@pytest.mark.needs("tmux")
def test_it_is_drawn_whole_after_a_suspension_and_a_resize(fake):
    terminal = Tmux(fake, size=(40, 80))
    terminal.enter("ctl top")
    terminal.expect("q quit")
    terminal.press("\x1a")
    terminal.expect("Stopped")
    terminal.enter("fg")
    terminal.expect(r"\[Accounts\](?s:.*)q quit")
    terminal("resize-window", "-x", "160", "-y", "30")
    terminal.expect(r"Report {80,}6 accounts(?s:.*)work@example.test")
