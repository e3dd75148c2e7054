"""`ctl`'s command line, and its help."""

import argparse
import importlib
import os
import re
import sys
from typing import Any, NoReturn

from shim import VERSION, say

WRONG_CALL = 2
ABOUT = """\
Run claude and codex on the right one of your own accounts.
With no command, ctl shows accounts, limits and launches."""
GROUPS = {
    "Setting up": {
        "enable": "install the shims, and put them first on PATH",
        "disable": "undo enable",
        "env": 'print the lines for eval "$(ctl env)"',
        "doctor": "check everything, and name the remedies",
        "daemon": "start, stop or inspect controld, or install it as a service",
        "completion": "print a shell's completion script",
    },
    "Accounts": {
        "add": "make or adopt an account's dir, and sign in",
        "login": "sign in again, or accept the login that is there now",
        "list": "list the accounts",
        "rename": "give an account another name",
        "remove": "forget an account, and leave its dir on disk",
        "sync": "update the set-up that accounts share",
    },
    "Choosing an account": {
        "which": "show the account that a launch here would get, and why",
        "bind": "bind a directory to an account, or list the bindings",
        "unbind": "remove a directory's binding",
        "default": "show or set the default account",
        "pool": "list, set or change the pools within which work may move",
        "trust": "open the trust dialog of each account that may take work here",
        "run": "run any command with an account named",
        "exec": "run any command with the accounts that a launch here would get",
    },
    "Limits and activity": {
        "usage": "show each account's limits",
        "top": "watch limits, launches and events live",
        "report": "show the tokens that each account and project used",
        "ps": "list the running launches",
        "statusline": "print one line for a status bar or a prompt",
        "history": "show what happened, and why",
        "alerts": "show, set or test the command that tells you of limits",
        "events": "stream events as JSON lines",
    },
    "Sessions": {
        "sessions": "list sessions across accounts",
        "resume": "open a session on the account that has it",
        "move": "copy a session to another account",
        "switch": "move a running session to another account",
        "handoff": "start a fresh session that is given an old one's text",
    },
}
COMMANDS = {name: summary for group in GROUPS.values() for name, summary in group.items()}
# These end in another program's command line, whose options are not ours to read.
TAKE_A_COMMAND = ("run", "exec", "alerts")


def program() -> str:
    """The name that the user typed. `turnout` is a second name for `ctl`."""
    return "turnout" if os.path.basename(sys.argv[0]) == "turnout" else "ctl"


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        options |= {"formatter_class": argparse.RawDescriptionHelpFormatter, "allow_abbrev": False}
        super().__init__(**options)

    def format_help(self) -> str:
        return re.sub(r"\bctl\b", program(), super().format_help())

    def error(self, message: str) -> NoReturn:
        say(f"{message}. See: {self.prog} --help")
        sys.exit(WRONG_CALL)


def command_list() -> str:
    lines = []
    for title, commands in GROUPS.items():
        lines.append(f"{title}:")
        lines += [f"    {name:12}{summary}" for name, summary in commands.items()]
        lines.append("")
    return "\n".join([*lines, "Each command has its own --help."])


def top_parser() -> Parser:
    parser = Parser(
        prog=program(), usage="%(prog)s [COMMAND] ...", description=ABOUT, epilog=command_list()
    )
    parser.add_argument("--version", action="version", version=f"turnout {VERSION}")
    return parser


def configure_command(parser: argparse.ArgumentParser, name: str) -> None:
    module = importlib.import_module(f"controld.ctl.commands.{name}")
    parser.description = module.__doc__
    module.configure(parser)
    parser.set_defaults(run=module.run, parser=parser)


def reject_unknown(word: str) -> NoReturn:
    """Exits with the help or the version if `word` asks for that, and otherwise with an error."""
    import difflib  # Only a mistyped command needs it.

    parser = top_parser()
    if word.startswith("-"):
        parser.parse_args([word])
    similar = difflib.get_close_matches(word, COMMANDS, 1)
    hint = f' (did you mean "{similar[0]}"?)' if similar else ""
    parser.error(f'no command "{word}"{hint}')


def parse(argv: list[str]) -> argparse.Namespace:
    if argv[0] == "help":
        argv = [*argv[1:2], "--help"]
    name, *arguments = argv
    if name not in COMMANDS:
        reject_unknown(name)
    parser = Parser(prog=f"{program()} {name}")
    configure_command(parser, name)
    if name in TAKE_A_COMMAND:
        return parser.parse_args(arguments)
    return parser.parse_intermixed_args(arguments)
