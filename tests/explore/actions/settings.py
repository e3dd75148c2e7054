"""Changes to a session's settings."""

import threading

from ..homes import Violation, within
from ..mocks import EFFORTS
from ..screens import ENTER, SHIFT_TAB
from .table import action, known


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
