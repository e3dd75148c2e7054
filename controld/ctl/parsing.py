"""`ctl`'s command line, and its help."""

import argparse
import importlib
import sys

from controld.ctl import output
from shim import VERSION, say

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

WRONG_CALL = 2
ABOUT = "Run claude and codex on the right one of your own accounts.\nAlone, ctl shows accounts, limits and launches."
COMMANDS = {
    "enable": "install the shims, and put them first on PATH",
    "disable": "undo enable",
    "env": 'print the lines for eval "$(ctl env)"',
    "add": "make or adopt an account's dir, and sign in",
    "login": "sign in again, or accept the login that is there now",
    "list": "list the accounts",
    "rename": "give an account another name",
    "remove": "forget an account, and leave its dir on disk",
    "sync": "bring shared set-up level",
    "default": "show or set the default account",
    "bind": "bind a directory to an account, or list the bindings",
    "unbind": "remove a directory's binding",
    "pool": "list, set or change the pools within which work may move",
    "which": "show the account that a launch here would get, and why",
    "run": "run any command with an account named",
    "ps": "list the running launches",
    "usage": "show each account's limits",
    "top": "watch limits, launches and events live",
    "statusline": "print one line for a status bar or a prompt",
    "sessions": "list sessions across accounts",
    "resume": "open a session on the account that has it",
    "move": "copy a session to another account",
    "switch": "carry a running session on under another account",
    "handoff": "start a fresh session that is given an old one's text",
    "history": "show what happened, and why",
    "events": "stream events as JSON lines",
    "doctor": "check everything, and name the remedies",
    "daemon": "start, stop or inspect controld, or install it as a service",
    "completion": "print a shell's completion script",
}


class Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        super().__init__(
            prog, width=output.screen.columns - 2
        )  # Without a width, argparse imports shutil for one.


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: "Any") -> None:
        options["formatter_class"] = Formatter
        super().__init__(**options)

    def error(self, message: str) -> "NoReturn":
        say(f"{message}. See: {self.prog} --help")
        sys.exit(WRONG_CALL)


def configured(parser: argparse.ArgumentParser, name: str) -> argparse.ArgumentParser:
    module = importlib.import_module(f"controld.ctl.commands.{name}")
    parser.description = module.__doc__
    module.configure(parser)
    parser.set_defaults(run=module.run, parser=parser)
    return parser


def whole_parser(deep: bool) -> argparse.ArgumentParser:
    parser = Parser(prog="ctl", description=ABOUT, epilog="Each command has its own --help.")
    parser.add_argument("--version", action="version", version=f"turnout {VERSION}")
    commands = parser.add_subparsers(metavar="COMMAND", title="commands")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, allow_abbrev=False)
        if deep:
            configured(command, name)
    return parser


def parse(argv: list[str]) -> argparse.Namespace:
    if argv[:1] == ["help"]:
        argv = [*argv[1:2], "--help"]
    if argv[0] not in COMMANDS:
        parser = whole_parser(deep=False)
        if argv[0].startswith("-"):
            parser.parse_args(argv[:1])
        import difflib

        close = difflib.get_close_matches(argv[0], COMMANDS, 1)
        parser.error(
            f'no command "{argv[0]}"' + (f' (did you mean "{close[0]}"?)' if close else "")
        )
    parser = configured(Parser(prog=f"ctl {argv[0]}", allow_abbrev=False), argv[0])
    return (
        parser.parse_args(argv[1:]) if argv[0] == "run" else parser.parse_intermixed_args(argv[1:])
    )
