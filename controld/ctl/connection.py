"""How commands reach the daemon and the shims. Nothing heavy is imported here."""

import os
import sys

import shim.ask
from controld.ctl import output
from controld.store import places as store
from shim import Refusal, client

TYPE_CHECKING = False  # Importing typing would slow every report.
if TYPE_CHECKING:
    from argparse import Namespace
    from typing import NoReturn

    from shim.client import Message

_places: store.Places = {}


def places() -> store.Places:
    if not _places:
        _places.update(store.locate())
    return _places


def ask(op: str, **fields: object) -> "Message":
    reply = shim.ask.ask(places(), op, client.caller() | fields)
    del reply["release"]
    return reply


def drawn(op: str, **fields: object) -> str:
    """A report as the daemon draws it for this screen."""
    reply = ask(op, columns=output.screen.columns, colour=output.screen.coloured, **fields)
    return str(reply["text"])


def report(args: "Namespace", op: str, **fields: object) -> None:
    if args.json:
        output.data(ask(op, **fields))
    else:
        print(drawn(op, **fields))


def ask_running(op: str) -> "Message | None":
    """Asks a daemon that is already running. None where there is none."""
    try:
        return next(shim.ask.replies(places(), client.request(op, {}), start=False))
    except (OSError, ValueError):
        return None


def launch(
    provider: str, args: list[str], account: str | None = None, cwd: str | None = None
) -> "NoReturn":
    """Becomes the shim, so that every rule of a launch holds."""
    from shim import launch as shim_launch

    if cwd:
        try:
            os.chdir(cwd)
        except OSError as error:
            raise Refusal(
                f"cannot enter {cwd}, where the session ran: {error.strerror}. Create it again."
            ) from None
        os.environ["PWD"] = cwd
    if account:
        os.environ["TURNOUT_ACCOUNT"] = f"{provider}:{account}"
    sys.stdout.flush()
    sys.argv = [provider, *args]
    shim_launch.main(places(), provider)
