"""What happens only in the home with turnout."""

import functools

from ..homes import ACCOUNTS, within
from ..walk import shell_call
from .table import (
    ANY_WORK,
    action,
    can_reopen,
    has_room,
    in_turn,
    known,
    tools_run_unasked,
)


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
