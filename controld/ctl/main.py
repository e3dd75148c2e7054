"""`ctl`: finds the command, runs it, and turns what goes wrong into one line."""

import os
import sys

from controld.text import obstacle
from shim import FAILED, Refusal, say

# Importing argparse, re or typing takes about as long as the whole rest of a report. So these
# calls, which have nothing to parse, skip argparse, and the modules that they load import such
# libraries only inside a function or under a TYPE_CHECKING constant of their own.
REPORTS = ("list", "ps", "which", "usage", "sessions", "history", "report")
PLAIN_CALLS: dict[tuple[str, ...], str] = {
    (): "overview",
    ("--json",): "overview",
    ("statusline",): "statusline",
    **{(name,): name for name in REPORTS},
    **{(name, "--json"): name for name in REPORTS},
}


class PlainArguments:
    """What argparse would give for a plain call: every argument but --json is None."""

    def __init__(self, json: bool) -> None:
        self.json = json

    def __getattr__(self, name: str) -> None:
        return None


def dispatch(argv: list[str]) -> int:
    status: int | None
    name = PLAIN_CALLS.get(tuple(argv))
    if name:
        command = __import__(f"controld.ctl.commands.{name}", fromlist=["run"])
        status = command.run(PlainArguments(json="--json" in argv))
    else:
        from controld.ctl import parsing

        args = parsing.parse(argv)
        status = args.run(args)
    return status or 0


def die_of_signal(name: str) -> int:
    """Ends as a C program would, so that the shell knows why."""
    import signal

    number = signal.Signals[name]
    signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    return 128 + number


def main() -> int:
    if sys.stdout:
        sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        try:
            return dispatch(sys.argv[1:])
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except Refusal as refusal:
        say(str(refusal))
    except KeyboardInterrupt:
        return die_of_signal("SIGINT")
    except BrokenPipeError:
        return die_of_signal("SIGPIPE")
    except OSError as error:
        say(obstacle(error))
        # If stdout is what failed, Python would report that a second time as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    return FAILED
