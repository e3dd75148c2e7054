"""Commands that only show something or send a prompt."""

import functools

from ..commands import DIALOGS, PRINTS, PROMPTS
from .table import (
    ACTIONS,
    action,
)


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
