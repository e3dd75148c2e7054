"""Watch accounts, launches and events live, switch launches, search sessions and read reports.

Press ? for the keys."""

import argparse
import contextlib
import gc
import os
import signal
import sys

from controld.ctl import options, output
from controld.ctl.commands import overview

configure = options.with_json


def run_in_terminal(arguments: list[str], env: dict[str, str]) -> None:
    """Runs another `ctl` command, and waits while it has the terminal."""
    import subprocess

    for number in signal.SIGTSTP, signal.SIGCONT:  # Textual leaves its handlers in place.
        signal.signal(number, signal.SIG_DFL)
    # Ctrl+C is meant for the child. Unlike SIG_IGN, a handler is not inherited.
    before = signal.signal(signal.SIGINT, lambda *_: None)
    status = subprocess.call([sys.executable, sys.argv[0], *arguments], env=env)
    signal.signal(signal.SIGINT, before)
    if status:  # Its last words would be hidden at once.
        with contextlib.suppress(EOFError):
            input("Press Enter to return to ctl top. ")


def watch() -> None:
    gc.disable()  # Until the first frame is drawn.
    from controld.ctl.top import accounts, app

    env = dict(os.environ)  # Textual takes NO_COLOR out of it.
    search = None
    while True:
        top = app.Top(accounts.fetch(), search)
        os.environ.update(env)
        arguments = top.run()
        if not arguments or not top.sessions:
            sys.exit(top.return_code)
        search = top.sessions.box.value
        run_in_terminal(arguments, env)


def run(args: argparse.Namespace) -> None:
    if args.json or not output.interactive() or os.environ.get("TERM") == "dumb":
        overview.run(args)
    else:
        watch()
