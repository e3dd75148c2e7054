"""Run a command of yours when an account meets a limit, resets, or otherwise needs you.

  ctl alerts                          show the setting
  ctl alerts --desktop                use the desktop's own notifications
  ctl alerts -- COMMAND [ARG...]      use any command
  ctl alerts --on limit,reset         choose the events
  ctl alerts --test                   send an alert now

The command runs with no shell, and gets the event as one line of JSON on stdin.
In its arguments, {message} stands for a line of text."""

import argparse
import shutil
import sys

import msgspec

from controld.ctl import config_edits, connection, event_filters, options, output
from controld.model import Alerts
from controld.rules import alerts
from controld.spelling import quote
from controld.store import alert_failure
from controld.text import rfc3339
from shim import Refusal

NOTIFY_SEND = ("notify-send", "turnout", alerts.PLACEHOLDER)
OSASCRIPT = (
    "osascript",
    *("-e", "on run argv"),
    *("-e", 'display notification (item 1 of argv) with title "turnout"'),
    *("-e", "end run"),
    alerts.PLACEHOLDER,
)
DEFAULT = "default"


def chosen_kinds(text: str) -> list[str]:
    return [DEFAULT] if text.strip().lower() == DEFAULT else event_filters.kinds(text)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--desktop", action="store_true", help="use notify-send or osascript")
    parser.add_argument(
        "--on", type=chosen_kinds, metavar="KINDS", help=f"kinds with commas, or {DEFAULT}"
    )
    parser.add_argument("--test", action="store_true", help="send a test alert, and wait for it")
    parser.add_argument("--off", action="store_true", help="send no more alerts")
    options.with_json(parser)
    parser.add_argument("command", metavar="COMMAND", nargs=argparse.REMAINDER)


def desktop_notifier() -> tuple[str, ...] | None:
    command = OSASCRIPT if sys.platform == "darwin" else NOTIFY_SEND
    return command if shutil.which(command[0]) else None


def checked(words: list[str]) -> tuple[str, ...]:
    """The daemon runs the command from another directory, so a path to it is made a full one."""
    program, *arguments = words
    if "/" in program:
        program = config_edits.full_path(program)
    if not shutil.which(program):
        raise Refusal(
            f'no program "{program}". Give it and its arguments as separate words, after --.'
        )
    objection = alerts.objection(words)
    if objection:
        raise Refusal(objection)
    return program, *arguments


def wanted_command(args: argparse.Namespace, words: list[str]) -> tuple[str, ...] | None:
    if not args.desktop:
        return checked(words) if words else None
    command = desktop_notifier()
    if not command:
        raise Refusal("notify-send is not installed. Install it, or run: ctl alerts -- COMMAND")
    return command


def change(command: tuple[str, ...] | None, on: list[str] | None) -> None:
    with config_edits.editing_config() as (registry, editor):
        before = registry.config.alerts or Alerts(())
        if not command and not before.command:
            raise Refusal("there is no alert command yet. See: ctl alerts --help")
        kinds = before.on if on is None else tuple(on)
        editor.alerts(Alerts(command or before.command, None if on == [DEFAULT] else kinds))


def offer_desktop() -> bool:
    """Whether the user took the desktop's notifier."""
    command = desktop_notifier()
    if not command or not output.confirm(f"Send alerts to the desktop, with {command[0]}?", True):
        return False
    change(command, None)
    return True


def report(args: argparse.Namespace, tested: bool) -> None:
    current = config_edits.registry().config.alerts
    if not current:
        hint = "ctl alerts --desktop" if desktop_notifier() else "ctl alerts -- COMMAND"
        text = f"Alerts are off. Turn them on with: {hint}"
        output.report(args, {"command": None, "on": [], "failure": None}, text)
        return
    kinds = alerts.chosen_kinds(current)
    failure = alert_failure.latest(connection.places()["state"], current.command)
    lines = [
        f"Command: {' '.join(map(quote, current.command))}",
        f"Events:  {', '.join(kinds) or 'none'}",
    ]
    if failure:
        lines.append(f"The last alert failed: {failure.cause}")
    lines.append("A test alert was sent." if tested else "Try it with: ctl alerts --test")
    reply = msgspec.to_builtins({"command": current.command, "on": kinds})
    reply["failure"] = failure and {"at": rfc3339(failure.at), "cause": failure.cause}
    output.report(args, reply, "\n".join(map(output.screen.paint, lines)))


def run(args: argparse.Namespace) -> None:
    words = args.command[1:] if args.command[:1] == ["--"] else args.command
    changing = bool(words or args.desktop or args.on)
    if args.off and (changing or args.test):
        args.parser.error("--off goes with no other change")
    if words and args.desktop:
        args.parser.error("give either --desktop or a COMMAND")
    test = args.test
    if args.off:
        with config_edits.editing_config() as (_, editor):
            editor.alerts(None)
    elif changing:
        change(wanted_command(args, words), args.on)
    elif not args.json and not config_edits.registry().config.alerts:
        test = offer_desktop() or test
    if test:
        connection.ask("alert")
    report(args, test)
