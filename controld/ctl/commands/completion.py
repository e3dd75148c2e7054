"""Print a completion script. It completes account names too.

bash  eval "$(ctl completion bash)"    in ~/.bashrc
zsh   eval "$(ctl completion zsh)"     in ~/.zshrc, after compinit
fish  ctl completion fish | source     in config.fish"""

import argparse

import shtab

from controld.ctl import config_edits, parsing
from shim import printable

# shtab.cmd is not used, because it would let the shell expand what a name holds.
NAMES = f"{parsing.program()} completion --names 2>/dev/null"
COMPLETE_NAME = {"bash": "_turnout_names", "zsh": "_turnout_names", "fish": f"({NAMES})"}
NAME_FUNCTIONS = {
    "bash": f"""_turnout_names() {{
  local name
  {NAMES} | while IFS= read -r name; do [[ $name == "$1"* ]] && printf '%q\\n' "$name"; done
}}""",
    "zsh": f"""_turnout_names() {{ compadd -- "${{(@f)$({NAMES})}}"; }}""",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", nargs="?", type=str.lower, choices=["bash", "zsh", "fish"])
    parser.add_argument("--names", action="store_true", help=argparse.SUPPRESS)


def whole_parser() -> argparse.ArgumentParser:
    """Every command's parser, with the arguments marked that complete to names or directories."""
    parser = parsing.top_parser()
    commands = parser.add_subparsers(prog=parser.prog)
    for name, summary in parsing.COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        parsing.configure_command(command, name)
        for action in command._actions:
            if action.metavar == "NAME":
                vars(action)["complete"] = COMPLETE_NAME
            elif action.dest == "dir":
                vars(action)["complete"] = shtab.DIRECTORY
    return parser


def run(args: argparse.Namespace) -> None:
    if args.names:
        accounts = config_edits.registry().all()
        print("\n".join(dict.fromkeys(printable(account.name) for account in accounts)))
        return
    if not args.shell:
        args.parser.error("name the shell")
    print(shtab.complete(whole_parser(), args.shell, preamble=NAME_FUNCTIONS.get(args.shell, "")))
