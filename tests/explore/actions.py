"""What people do in a terminal session, and what happens to them in between."""

import functools
import random
import struct
import threading
import time
import zlib

from .commands import DIALOGS, PRINTS, PROMPTS
from .homes import ACCOUNTS, Violation, within
from .mocks import EFFORTS
from .screens import ENTER, ESCAPE, LEFT, SHIFT_TAB, Screen
from .walk import Action, shell_call

ACTIONS = {"claude": {}, "codex": {}}
ANY_WORK = frozenset({"turn", "background", "draft", "side chat", "task list", "goal"})


def action(name, weight=1, during=(), **options):
    def register(run):
        entry = Action(run, weight, during=frozenset(during), **options)
        for provider in [entry.only] if entry.only else ACTIONS:
            ACTIONS[provider][name] = entry
        return run

    return register


def has_room(walk):
    return bool(walk.with_room(walk.tab.account))


def has_history(walk):
    return walk.tab.conversation or in_turn(walk)


def tools_run_unasked(walk):
    """Claude's auto mode asks the service about each call, and the mock has no verdict to give."""
    return walk.tab.reference.facts()["mode"] not in ("plan mode", "auto mode")


def known(walk):
    """The conversation in this terminal. Its id is learnt from a request, so it may take a turn."""
    if not walk.tab.conversation or walk.tab.conversation is not walk.latest:
        walk.say()
    return walk.tab.conversation


# Talking


@action("say", 6)
def say(walk):
    walk.say()


@action("tool", 2, possible=tools_run_unasked)
def tool(walk):
    walk.say(tool=functools.partial(shell_call, walk.provider))


@action("task", only="claude", possible=tools_run_unasked)
def task(walk):
    def add_task():
        walk.say(tool=lambda n: ("TaskCreate", {"subject": "Work", "description": f"call-{n}"}))

    add_task()
    walk.tab.unfinished["task list"] = add_task


@action("paste")
def paste(walk):
    first, last = walk.plan(), walk.plan()
    for screen in walk.tab.screens:
        screen.see_prompt()
        screen.paste(f"ask-{first}\n" + "a line of a long log\n" * 400 + f"ask-{last}")
        screen.home.wait("the paste", lambda screen=screen: "[Pasted" in (screen.typed or ""))
        screen.submit()
    walk.complete(last)


def screenshot(seed):
    """A PNG of noise, about 400 kB."""

    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    side, noise = 365, random.Random(seed)
    rows = b"".join(b"\0" + noise.randbytes(side * 3) for _ in range(side))
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


@action("screenshots", 0.7)
def screenshots(walk):
    number = walk.plan()
    for screen in walk.tab.screens:
        screen.see_prompt()
        for count in 1, 2, 3:
            path = screen.home.project / f"screenshot-{count}.png"
            path.write_bytes(screenshot(count))
            screen.paste(str(path))
            screen.home.wait(
                "the image", lambda s=screen, n=count: (s.typed or "").count("[Image") == n
            )
        screen.paste(f" ask-{number}")
        screen.home.wait("the text", lambda s=screen: (s.typed or "").endswith(f"ask-{number}"))
        screen.submit()
    walk.complete(number)


@action(
    "draft",
    1.5,
    during={"turn", "background", "draft"},
    possible=lambda walk: not walk.tab.draft,
)
def draft(walk):
    tab = walk.tab
    tab.draft = number = walk.plan()
    walk.both(lambda screen: screen.write(f"ask-{number}"))

    def send():
        tab.draft = None
        walk.both(Screen.submit)
        walk.complete(number)

    tab.unfinished["draft"] = send


@action("/rewind", 1.5, only="claude")
@action("edit", 1.5, only="codex")
def rewind(walk):
    number = walk.say()
    walk.both(lambda screen: screen.rewind(number))
    if walk.provider == "claude" and not walk.setup.hooks:
        walk.say()  # Without mods, Claude tells nobody of a rewind until the next turn.


# Work that goes on while other things happen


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


def in_turn(walk):
    return "turn" in walk.unfinished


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


# Settings


@action("/model", 1.5, only="claude", choices=("sonnet", "opus"))
def claude_model(walk, model):
    walk.saved_defaults = True
    walk.both(lambda screen: screen.set_option(f"/model {model}", "(?:Set|Kept) model"))


@action("/effort", 1.5, only="claude", choices=EFFORTS)
def claude_effort(walk, effort):
    walk.saved_defaults = True
    walk.both(lambda screen: screen.set_option(f"/effort {effort}", "effort level"))


@action(
    "/model",
    2,
    only="codex",
    choices=("other-high", "other-low", "model-high", "model-medium"),
    possible=lambda walk: walk.tab.reference.facts()["mode"] == "default",
)
def codex_model(walk, choice):
    model, effort = choice.split("-")
    walk.both(lambda screen: screen.set_model(f"mock-{model}", effort))


@action("/permissions", only="codex", choices=("ask", "full"))
def permissions(walk, choice):
    walk.both(lambda screen: screen.set_permissions(full=choice == "full"))


@action("mode", 1.5)
def mode(walk):
    walk.both(lambda screen: screen.change("mode", SHIFT_TAB))


@action("/plan", possible=lambda walk: "plan" not in (walk.tab.reference.facts()["mode"] or "plan"))
def plan_mode(walk):
    for screen in walk.tab.screens:
        screen.write("/plan")
        screen.change("mode", ENTER)


@action("/rename")
def rename(walk):
    known(walk)
    name = f"name-{next(walk.numbers)}"
    for screen in walk.tab.screens:
        screen.enter(f"/rename {name}")
        screen.home.wait("the name", lambda s=screen: s.typed == "" and s.name() == name)


@action("/goal", 0.7, only="codex")
def goal(walk):
    """An active goal starts turns for ever, so this one is paused in its first turn."""
    if walk.tab.reference.facts()["mode"] == "plan":
        mode(walk)
    known(walk)
    for screen in walk.tab.screens:
        service, gate = screen.home.service, threading.Event()
        service.for_all.gate, before = gate, len(service.log)
        screen.enter("/goal finish the work")
        screen.home.wait("the goal's turn", lambda s=service, n=before: len(s.log) > n)
        screen.enter("/goal pause")
        screen.see("Goal paused")
        gate.set()
        screen.see_idle()

    def clear():
        for screen in walk.tab.screens:
            if not within(screen.has_paused_goal, 10):
                raise Violation("settings", "the goal is gone")
            screen.enter("/goal clear")
            screen.home.wait("the goal to go", lambda s=screen: not s.has_paused_goal())

    walk.tab.unfinished["goal"] = clear


# Other conversations


def leave_conversation(walk, command, sign):
    known(walk)
    for screen in walk.tab.screens:
        screen.enter(command)
        if sign:
            screen.see(rf"(?s){sign}(?!.*re-\d)" if walk.provider == "claude" else sign)
        else:
            screen.home.wait("an empty screen", lambda s=screen: not s.shows(r"re-\d"))
        screen.see_idle()
    walk.tab.conversation = walk.latest = None


action("/clear")(lambda walk: leave_conversation(walk, "/clear", None))
action("/new", only="codex")(lambda walk: leave_conversation(walk, "/new", None))
action("/branch", only="claude")(lambda walk: leave_conversation(walk, "/branch", "Branched"))
action("/fork", only="codex")(lambda walk: leave_conversation(walk, "/fork", "Fork created"))


@action("/compact")
def compact(walk):
    walk.say()
    walk.say()
    for screen in walk.tab.screens:
        log = screen.home.service.log
        before = len(log)
        screen.enter("/compact")
        screen.home.wait("the summary", lambda log=log, before=before: len(log) > before)
        screen.see(r"(?is)compacted(?!.*re-\d)")
        screen.see_idle()


def resumable(walk):
    """A CLI finds only its own account's sessions, and a copy there may be out of date."""
    open_now = [tab.conversation for tab in walk.tabs]
    return [
        each
        for each in walk.conversations
        if walk.tab.account in each.accounts
        and not each.shared
        and not any(each is other for other in open_now)
    ]


@action("/resume", 4, possible=resumable)
def resume(walk):
    tab, conversation = walk.tab, resumable(walk)[-1]
    here = rf"re-{walk.say()}\b"
    for screen in tab.screens:
        screen.enter(f"/resume {conversation.ids[screen.home]}")

        def arrived(screen=screen):
            return not screen.shows(here) and screen.typed == ""

        if screen is tab.subject and conversation.owner != tab.account and not within(arrived, 5):
            # turnout may stop the user from opening a stale copy. The shell always works.
            walk.tally["stale copies refused"] += 1
            walk.quit()
            walk.launch(conversation)
            return
        screen.home.wait("the other conversation", arrived)
        screen.see_idle()
    tab.conversation = conversation
    walk.say()
    conversation.moved_to(tab.account)


@action("agents", 1.5)
def agents(walk):
    known(walk)
    for screen in walk.tab.screens:
        screen.press(LEFT)
        if walk.provider == "claude":
            screen.press_in_dialog(ENTER, screen.AGENTS_VIEW)
            screen.see(r"re-\d")
        else:
            screen.press_in_dialog(ESCAPE, "Command Center")
        screen.see_prompt()
    walk.tab.starts, walk.latest = walk.tab.subject.starts, None


def can_reopen(walk):
    return not (walk.tab.conversation and walk.tab.conversation.shared)


@action("/exit", 1.5, choices=("resume", "continue", "new"), possible=can_reopen)
def reopen(walk, way):
    conversation = known(walk)
    visible = walk.setup.pooled or "main" in conversation.accounts
    walk.quit()
    if way == "new":
        walk.launch()
    else:
        walk.launch(conversation, latest=way == "continue" and visible and len(walk.tabs) == 1)


@action("/background", 0.5, only="claude", possible=can_reopen)
def background(walk):
    """Attaches to the session in the background for one turn, stops it, and resumes it."""
    conversation = known(walk)
    for screen in walk.tab.screens:
        screen.enter("/background")
        screen.home.wait("Claude to leave", lambda s=screen: s.at_shell or s.shows(s.AGENTS_VIEW))
        screen.leave_agents_view()
        named = screen.shows(r"claude attach (\w{8})")
        starts = screen.starts
        screen.run("claude", "attach", named[1] if named else conversation.ids[screen.home][:8])
        screen.see_start(starts)
    walk.tab.launch, walk.attached = None, True
    walk.say()
    walk.attached = False
    walk.quit()
    walk.launch(conversation)


@action("picker", possible=lambda walk: can_reopen(walk) and len(walk.tabs) == 1)
def picker(walk):
    """Quits, looks into the first session that the CLI's picker offers, and then resumes by id."""
    conversation = known(walk)
    walk.quit()
    for screen in walk.tab.screens:
        starts = screen.starts
        verb = "--resume" if walk.provider == "claude" else "resume"
        screen.run(walk.provider, verb, *walk.flags(screen.home))
        first = screen.see(r"\d+\s?\w+ ago|No (?:conversations|sessions)")
        if first[0].startswith("No"):
            screen.leave_picker()
            continue
        screen.open_first_session()
        screen.see_start(starts)
        screen.quit()
    walk.launch(conversation)


@action("second-terminal", 1.5, choices=("new", "same"))
def second_terminal(walk, session):
    if len(walk.tabs) == 2:
        walk.tab = next(tab for tab in walk.tabs if tab is not walk.tab)
    elif session == "same" and walk.provider == "claude":
        conversation = known(walk)
        conversation.shared = True
        walk.open_tab(conversation)
    else:
        walk.open_tab()


# Commands that change no conversation and no setting


def look(command, walk):
    for screen in walk.tab.screens:
        screen.enter(command)
        if command in DIALOGS[walk.provider]:
            screen.home.wait("a dialog", lambda s=screen: s.typed is None and s.shows(r"(?i)\besc"))
            screen.close_dialog()
        screen.see_idle()


def prompt_command(command, walk):
    number = walk.plan()
    walk.both(lambda screen: screen.enter(f"{command} ask-{number}"))
    walk.complete(number)


for provider in ACTIONS:
    for commands, run in (DIALOGS, look), (PRINTS, look), (PROMPTS, prompt_command):
        for command in commands[provider]:
            action(command, 0.1, only=provider)(functools.partial(run, command))


# What only the home with turnout gets


@action("switch", 6, during=ANY_WORK, choices=ACCOUNTS, possible=has_room)
def switch(walk, wanted):
    walk.switch(walk.target(wanted, walk.tab.account), walk.idle)


def switch_from_inside(walk, wanted, line):
    tab = walk.tab
    target = walk.target(wanted, tab.account)
    walk.let_turnout_see_idle()
    marker = f"status-{next(walk.numbers)}"
    walk.payers.add(target)
    tab.subject.enter(line.format(target=target, marker=marker))

    def decided():
        return tab.subject.starts > tab.starts or tab.subject.shows(rf"{marker}=[1-9]")

    within(decided)
    if tab.subject.starts > tab.starts:
        walk.follow_switch([target, tab.account])
    tab.subject.see_idle()
    walk.count_switch(tab.account == target, line.split(" {")[0])


@action(
    "/account", 2, only="claude", choices=ACCOUNTS, possible=lambda w: has_room(w) and w.setup.hooks
)
def account_command(walk, wanted):
    switch_from_inside(walk, wanted, "/account {target}")


@action("shell-switch", 2, choices=ACCOUNTS, possible=has_room)
def shell_switch(walk, wanted):
    switch_from_inside(walk, wanted, "!ctl switch {target}; echo {marker}=$?")


@action(
    "switch-when-idle",
    2,
    during={"turn"},
    choices=ACCOUNTS,
    possible=lambda walk: in_turn(walk) and has_room(walk),
)
def switch_when_idle(walk, wanted):
    target = walk.target(wanted, walk.tab.account)
    if walk.ask_ctl(target, "--when-idle").returncode == 0:
        walk.tab.unfinished.pop("turn")(then_on=target)


@action(
    "limit",
    3,
    during={"turn", "draft"},
    choices=("at-once", "after-tool", "weekly"),
    possible=has_room,
)
def limit(walk, when):
    mode = "weekly" if when == "weekly" else "limit"
    if in_turn(walk):
        walk.set_limit(walk.tab.account, mode)
        walk.finish(keep={"draft"})
        return
    walk.finish()
    with_tool = when == "after-tool" and tools_run_unasked(walk)
    walk.say(tool=functools.partial(shell_call, walk.provider) if with_tool else None, limit=mode)


@action("move", choices=ACCOUNTS, possible=lambda walk: can_reopen(walk) and has_room(walk))
def move(walk, wanted):
    conversation = known(walk)
    target = walk.target(wanted, walk.tab.account)
    walk.quit()
    walk.move(conversation, target)
    walk.launch(conversation)


@action("kill-daemon", during=ANY_WORK)
def kill_daemon(walk):
    walk.subject.kill_daemon()
