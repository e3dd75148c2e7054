"""Work that goes on while other things happen."""

import time

from ..screens import ESCAPE
from ..walk import shell_call
from .table import ANY_WORK, action, has_history, in_turn, known, settle_rewind, tools_run_unasked


def release(walk, number):
    for home in walk.homes:
        home.service.plans[number].gate.set()


def see_held(walk, number):
    for home in walk.homes:
        home.wait(f"ask-{number} to be sent", lambda home=home: home.requests(number))


@action("long-turn", 3)
def long_turn(walk):
    tab, number = walk.tab, walk.plan(held=True)
    tab.held = [number]
    walk.both(lambda screen: screen.enter(f"ask-{number}"))
    see_held(walk, number)

    def finish(**options):
        release(walk, number)
        walk.complete(*tab.held, **options)

    tab.unfinished["turn"] = finish


@action("queue", 5, during={"turn"}, possible=lambda walk: in_turn(walk) and len(walk.tab.held) < 3)
def queue(walk):
    number = walk.plan()
    walk.tab.held.append(number)
    walk.both(lambda screen: screen.queue(f"ask-{number}"))


@action("interrupt", during={"turn"}, possible=lambda w: in_turn(w) and len(w.tab.held) == 1)
def interrupt(walk):
    del walk.tab.unfinished["turn"]
    for screen in walk.tab.screens:
        screen.press(ESCAPE)
        screen.see_idle()
        if walk.provider == "claude":  # It puts the prompt back into the box.
            screen.see_prompt(f"ask-{walk.tab.held[0]}")
            screen.erase()
        # The gate stays shut for the request that was given up, and no later one waits at it.
        screen.home.service.plans[walk.tab.held[0]].gate = None
    settle_rewind(walk)


def see_background_end(walk, requests_before):
    """Claude takes a turn of its own to tell the model that the work has ended."""
    for screen, before in zip(walk.tab.screens, requests_before, strict=True):
        if walk.provider == "claude":
            log = screen.home.service.log
            screen.home.wait(
                "the report of the background work",
                lambda log=log, before=before: any(s.purpose == "turn" for s in log[before:]),
            )
        screen.see_idle()


def start_background(walk, number, finish):
    walk.both(lambda screen: screen.enter(f"ask-{number}"))
    walk.complete(number, idle=walk.provider == "codex")

    def finish_and_see():
        before = [len(home.service.log) for home in walk.homes]
        finish()
        see_background_end(walk, before)

    walk.tab.unfinished["background"] = finish_and_see


@action("background-shell", possible=tools_run_unasked)
def background_shell(walk):
    def call(number):
        wait = f"until [ -e go-{number} ]; do sleep 0.2; done; "
        return shell_call(walk.provider, number, wait, background=True)

    def finish():
        for home in walk.homes:
            (home.project / f"go-{number}").touch()
            home.wait(
                "the background shell's effect", lambda h=home: f"out-{number}" in h.effects()
            )

    number = walk.plan(tool=call)
    start_background(walk, number, finish)


def finish_subagent(walk, task):
    release(walk, task)
    for home in walk.homes:
        home.wait("the sub-agent's answer", lambda home=home: home.answer(task))
    walk.check_prompt(task)


@action("subagent", possible=tools_run_unasked)
def subagent(walk):
    task = walk.plan(held=True)

    def call(number):
        prompt = f"ask-{task} for call-{number}"
        if walk.provider == "claude":
            return "Agent", {"description": "Help", "prompt": prompt}
        return "multi_agent_v1.spawn_agent", {"message": prompt}

    start_background(walk, walk.plan(tool=call), lambda: finish_subagent(walk, task))
    see_held(walk, task)


@action("/subtask", 0.5, only="claude")
def subtask(walk):
    known(walk)
    task = walk.plan(held=True)
    walk.both(lambda screen: screen.enter(f"/subtask ask-{task}"))
    see_held(walk, task)

    def finish():
        before = [len(home.service.log) for home in walk.homes]
        finish_subagent(walk, task)
        see_background_end(walk, before)

    walk.tab.unfinished["background"] = finish


@action("/review", 0.3, only="codex")
def review(walk):
    number = walk.plan()
    walk.both(lambda screen: screen.enter(f"/review ask-{number}"))
    walk.complete(number)


@action("/side", 2, only="codex", during={"turn"}, possible=has_history)
@action("/btw", 1, only="claude", during={"turn"}, possible=has_history)
def side_question(walk):
    number = walk.plan()
    command = "/btw" if walk.provider == "claude" else "/side"
    walk.both(lambda screen: screen.enter(f"{command} ask-{number}"))
    walk.complete(number, idle=False)
    if walk.provider == "claude":
        walk.both(lambda screen: screen.close_dialog())
    else:
        walk.tab.unfinished["side chat"] = lambda: walk.both(lambda s: s.close_side_chat())


@action("pause", during=ANY_WORK)
def pause(walk):
    """The user reads for a while, so turnout's timers run. No check depends on how long."""
    time.sleep(3)
