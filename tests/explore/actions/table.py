"""The table of actions, and the conditions that several of them share."""

from ..walk import Action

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


def in_turn(walk):
    return "turn" in walk.unfinished


def settle_rewind(walk):
    """Without mods, Claude tells nobody of a withdrawn prompt until the next turn."""
    if walk.provider == "claude" and not walk.setup.mods:
        walk.say()


def has_history(walk):
    return walk.tab.conversation or in_turn(walk)


def tools_run_unasked(walk):
    """Claude's auto mode asks the service about each call, and the mock has no verdict to give."""
    return walk.tab.reference.facts()["mode"] not in ("plan mode", "auto mode")


def can_reopen(walk):
    return not (walk.tab.conversation and walk.tab.conversation.shared)


def known(walk):
    """The conversation in this terminal. Its id is learnt from a request, so it may take a turn."""
    if not walk.tab.conversation or walk.tab.conversation is not walk.latest:
        walk.say()
    return walk.tab.conversation
