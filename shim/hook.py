"""A CLI's hooks and status line: the payload goes to the daemon, and the answer to stdout."""

import posix
import sys

from shim import Refusal, client
from shim.ask import ask

TYPE_CHECKING = False
if TYPE_CHECKING:
    from shim.client import Places


def answer(places: "Places", provider: str, payload: bytes) -> bytes:
    try:
        reply = ask(
            places,
            "hook",
            {**client.caller(), "provider": provider, "payload": client.text(payload)},
        )
    except Refusal as refusal:
        return client.raw(f"turnout: {refusal}")
    return client.raw(reply["text"])


def beside(command: str, payload: bytes, ours: bytes) -> bytes:
    """The status line that the user had before, with ours at its end."""
    import subprocess

    theirs = subprocess.run(
        command, shell=True, input=payload, stdout=subprocess.PIPE, check=False
    ).stdout
    return b"  ".join(part for part in (theirs.rstrip(b"\n"), ours) if part)


def main(places: "Places", provider: str) -> None:
    payload = sys.stdin.buffer.read()
    output = answer(places, provider, payload)
    if len(sys.argv) > 1:
        output = beside(sys.argv[1], payload, output)
    sys.stdout.buffer.write(output + b"\n" if output else b"")
    sys.stdout.flush()
    posix._exit(0)
