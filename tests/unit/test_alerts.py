"""Which events alert, and how their text reaches the command."""

import pytest

from controld.ctl.commands.alerts import NOTIFY_SEND, OSASCRIPT
from controld.model import Alerts, Event
from controld.rules import alerts


@pytest.mark.parametrize(
    ("on", "event", "wanted"),
    [
        (None, Event(0, "limit"), True),
        (None, Event(0, "limit", repeat=True), False),
        (None, Event(0, "launch"), False),
        (None, Event(0, "end", status=1), False),
        (None, Event(0, "end", status=75), True),
        (None, Event(0, "skip", status=75), True),
        (("end",), Event(0, "end", status=0), True),
        (("end",), Event(0, "end", subcommand=True), False),
        (("reset",), Event(0, "limit"), False),
        ((), Event(0, "limit"), False),
    ],
)
def test_which_events_alert(on, event, wanted):
    assert alerts.is_wanted(Alerts(("tell",), on), event) == wanted


@pytest.mark.parametrize(
    ("command", "safe"),
    [
        (NOTIFY_SEND, True),
        (OSASCRIPT, True),
        (["notify-send", "-c", "{message}"], True),
        (["sh", "-c", 'echo "$1"', "sh", "{message}"], True),
        (["/bin/bash", "-lc", "echo {message}"], False),
        (["bash", "-cx", "echo {message}"], False),
        (["bash", "-c", "--", "echo {message}"], False),
        (["node", "--eval={message}"], False),
        (["ssh", "host", "notify-send", "{message}"], False),
        (["tmux", "run-shell", "echo {message}"], False),
        (["python", "notify.py", "--text={message}"], True),
        (["env", "python3.12", "-c", "print('{message}')"], False),
        (["osascript", "-e", 'display notification "{message}"'], False),
    ],
)
def test_a_message_inside_a_script_is_refused(command, safe):
    assert (alerts.objection(command) is None) == safe


def test_a_message_is_one_printable_line_inside_one_argument():
    event = Event(0, "limit", None, "codex", "a", reason="x\n\x1b[2J\0", label="{message}; y")
    text = alerts.message(event)
    assert text.isprintable() and text.endswith("[{message}; y]")
    assert alerts.command_line(["tell", "-m={message}", "z"], text) == ["tell", f"-m={text}", "z"]
