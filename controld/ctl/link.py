"""How commands reach the daemon and the shims. Nothing heavy is imported here."""

import functools
import os
import sys

from controld.store import places as store
from shim import Refusal, client

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from shim.client import Message

places = functools.cache(store.locate)


def ask(op: str, **fields: object) -> "Message":
    reply = client.ask(places(), op, client.caller() | fields)
    del reply["release"]
    return reply


def ask_running(op: str) -> "Message | None":
    """Starts no daemon, and stands in for none."""
    try:
        return next(client.replies(places(), client.request(op, {}), start=False))
    except (OSError, ValueError):
        return None


def launch(provider: str, args: list[str], account: str | None = None, cwd: str | None = None) -> "NoReturn":
    """Becomes the shim, so that every rule of a launch holds."""
    from shim import launch as shim

    if cwd:
        try:
            os.chdir(cwd)
        except OSError as error:
            raise Refusal(
                f"cannot enter {cwd}, where the session ran: {error.strerror}. Make that directory again."
            ) from None
        os.environ["PWD"] = cwd
    if account:
        os.environ["TURNOUT_ACCOUNT"] = f"{provider}:{account}"
    sys.stdout.flush()
    sys.argv = [provider, *args]
    shim.main(places(), provider)
