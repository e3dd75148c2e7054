"""Ways from one conversation or terminal to another."""

from ..homes import within
from ..screens import ENTER, ESCAPE, LEFT
from .table import action, can_reopen, known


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
