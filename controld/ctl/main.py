"""`ctl`: finds the command, runs it, and turns what goes wrong into one line."""

import os
import sys

from controld.text import obstacle
from shim import FAILED, Refusal, say

REPORTS = ("list", "ps", "which", "usage", "sessions", "history")
# Loading argparse takes longer than the rest of a report, so the calls that have nothing to parse go without it.
PLAIN_CALLS: dict[tuple[str, ...], str] = {
    (): "overview",
    ("--json",): "overview",
    ("statusline",): "statusline",
}
PLAIN_CALLS |= {call: name for name in REPORTS for call in [(name,), (name, "--json")]}


class NoArguments:
    """Stands in for argparse's namespace. No argument of a report has a default."""

    def __init__(self, json: bool) -> None:
        self.json = json

    def __getattr__(self, name: str) -> None:
        return None


def dispatch(argv: list[str]) -> int:
    status: int | None
    if name := PLAIN_CALLS.get(tuple(argv)):
        command = __import__(f"controld.ctl.commands.{name}", fromlist=["run"])
        status = command.run(NoArguments(json="--json" in argv))
    else:
        from controld.ctl import parsing

        args = parsing.parse(argv)
        status = args.run(args)
    return status or 0


def run() -> int:
    try:
        try:
            return dispatch(sys.argv[1:])
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except Refusal as refusal:
        say(str(refusal))
    except (KeyboardInterrupt, BrokenPipeError) as error:
        import signal

        number = signal.SIGINT if isinstance(error, KeyboardInterrupt) else signal.SIGPIPE
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)
        return 128 + number
    except OSError as error:
        say(obstacle(error))
    return FAILED


def main() -> None:
    if sys.stdout:
        sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    os._exit(run())  # Taking the interpreter apart would add a tenth to a report.
