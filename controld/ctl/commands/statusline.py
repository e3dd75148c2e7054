"""Print one line with the account and its limits, or install that as Claude's status line.

In tmux.conf: set -g status-right '#(TMUX_PANE=#{pane_id} ctl statusline --format tmux)'"""

import argparse
import os
import select
import sys

from controld.ctl import link, show

FORMATS = ("claude", "tmux", "plain")


def configure(parser: argparse.ArgumentParser) -> None:
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--install", action="store_true", help="on every account, beside a status line that you have")
    action.add_argument("--uninstall", action="store_true", help="restore what was there")
    parser.add_argument(
        "--format", type=str.lower, choices=FORMATS, help="the default is claude if JSON comes on stdin, else plain"
    )


def change(install: bool) -> None:
    from controld.ctl import changes, statuslines
    from controld.providers import PROVIDERS

    registry = changes.registry()
    for provider in PROVIDERS.values():
        if provider.hooks and install:
            statuslines.install(registry, provider, list(registry.accounts[provider.name].values()))
        elif provider.hooks:
            statuslines.uninstall(registry, provider)
    show.line(f"turnout's status line is {'on every account' if install else 'on no account'}.")


def run(args: argparse.Namespace) -> None:
    if args.install or args.uninstall:
        return change(args.install)
    piped = (
        sys.stdin
        and not os.isatty(0)
        and (args.format == FORMATS[0] or (not args.format and select.select([0], [], [], 0.05)[0]))
    )
    payload = sys.stdin.buffer.read().decode(errors="replace") if piped else ""
    if payload or args.format == FORMATS[0]:
        return print(link.ask("hook", provider=FORMATS[0], payload=payload)["text"])
    return print(link.ask("statusline", format=args.format or "plain")["text"])
