"""What the scripts of `ctl enable` do once turnout has been uninstalled without `ctl disable`.

`ctl enable` copies this file beside them, so it must not import the rest of turnout. Each function
stands in for the `main` of the module that it is named after.
"""

import os
import shlex
import signal
import sys


def launch(places: dict[str, str], provider: str, bundled: bool = False) -> None:
    shims = f"{places['data']}/shims"
    if os.environ.get("TURNOUT_OFF", "").lower() not in ("1", "true", "yes", "on"):
        print(
            "turnout: uninstalled or moved. Run `ctl enable`, "
            f"or to get {provider} back: rm -r {shlex.quote(shims)}; hash -r",
            file=sys.stderr,
        )
        sys.exit(127)
    others = [
        path for path in os.get_exec_path() if os.path.realpath(path) != os.path.realpath(shims)
    ]
    os.environ["PATH"] = ":".join(others)
    argv = sys.argv[1:] if bundled else [provider, *sys.argv[1:]]
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        print(f"turnout: cannot run {argv[0]}: {error.strerror}.", file=sys.stderr)
        sys.exit(127)


def hook(places: dict[str, str], provider: str) -> None:
    """The status line that the user had before turnout's goes on working."""
    if len(sys.argv) > 1:
        os.execv("/bin/sh", ["sh", "-c", sys.argv[1]])


def shell(places: dict[str, str], keys: dict[str, list[str]]) -> None:
    """The shell hook takes back what it exported, and removing this script keeps it off."""
    os.unlink(sys.argv[0])
    print("__turnout_undo")
