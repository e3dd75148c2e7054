"""Print a completion script. It completes account names too.

bash  eval "$(ctl completion bash)"    in ~/.bashrc
zsh   eval "$(ctl completion zsh)"     in ~/.zshrc, after compinit
fish  ctl completion fish | source     in config.fish"""

import argparse

from controld.ctl import parsing
from shim import printable

# Not shtab.cmd, which lets the shell expand what a name holds.
NAMES = "ctl completion --names 2>/dev/null"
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


def run(args: argparse.Namespace) -> None:
    if args.names:
        from controld.ctl import config_edits

        accounts = config_edits.registry().all()
        print("\n".join(dict.fromkeys(printable(account.name) for account in accounts)))
        return
    if not args.shell:
        args.parser.error("name the shell")
    import shtab

    parser = parsing.whole_parser(deep=True)
    commands = next(
        action for action in parser._actions if isinstance(action, argparse._SubParsersAction)
    )
    for action in (action for command in commands.choices.values() for action in command._actions):
        if action.metavar == "NAME":
            action.complete = COMPLETE_NAME
        elif action.dest == "dir":
            action.complete = shtab.DIRECTORY
    print(shtab.complete(parser, args.shell, preamble=NAME_FUNCTIONS.get(args.shell, "")))
