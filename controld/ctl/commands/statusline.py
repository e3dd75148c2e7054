"""Print one line with the account and its limits, or install that in Claude and Codex.

`--install --format tmux` labels each tmux pane with its account instead. For tmux's status bar:
  set -g status-right '#(TMUX_PANE=#{pane_id} ctl statusline --format tmux)'"""

import os
import select
import sys

from controld.ctl import connection, output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace

OWN_FORMATS = ("tmux", "plain")  # Any other is the name of the CLI whose status line this is.


def configure(parser: "ArgumentParser") -> None:
    action = parser.add_mutually_exclusive_group()
    action.add_argument(
        "--install",
        action="store_true",
        help="on every account, beside a status line that you have",
    )
    action.add_argument("--uninstall", action="store_true", help="restore what was there")
    about = "the default is claude if JSON comes on stdin, else plain"
    parser.add_argument("--format", type=str.lower, choices=("claude", *OWN_FORMATS), help=about)


def change(install: bool, only_tmux: bool) -> None:
    from controld.ctl import config_edits, statuslines
    from controld.providers import PROVIDERS

    registry = config_edits.registry()
    if not install:
        statuslines.uninstall_pane_label(registry.home)
    elif only_tmux:
        statuslines.install_pane_label(registry.home)
    if only_tmux:
        return
    for provider in PROVIDERS.values():
        if install:
            statuslines.install(registry, provider, registry.of(provider.name))
        else:
            statuslines.uninstall(registry, provider)
    output.line(f"turnout's status line is {'on every account' if install else 'on no account'}.")


def piped(patience: float | None) -> str:
    """What comes on stdin, if it starts within `patience` seconds."""
    if sys.stdin and not os.isatty(0) and select.select([0], [], [], patience)[0]:
        return sys.stdin.buffer.read().decode(errors="replace")
    return ""


def run(args: "Namespace") -> None:
    if args.install or args.uninstall:
        change(args.install, only_tmux=args.format == "tmux")
    elif args.format and args.format not in OWN_FORMATS:
        print(connection.ask("hook", provider=args.format, payload=piped(None))["text"])
    elif not args.format and (payload := piped(0.05)):
        print(connection.ask("hook", payload=payload)["text"])
    else:
        print(connection.ask("statusline", format=args.format or "plain")["text"])
