"""The process in which the daemon makes the changes to shared set-up that need no `ctl sync`.

It is given turnout's places as JSON on stdin, and prints nothing.
"""

import contextlib
import json
import signal
import sys

from controld.accounts import copying, links
from controld.accounts.registry import Registry
from shim import Refusal


def update(registry: Registry) -> None:
    for copier in copying.copiers(registry, copying.Reader()):
        # What fails stays behind, and `ctl doctor` says so.
        with contextlib.suppress(Refusal, OSError):
            links.make(copier.preference_links())
            copier.update(guarded_too=False)


if __name__ == "__main__":
    # A daemon that stops ends this process, which then must not leave a CLI's lock behind.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(1))
    with contextlib.suppress(Refusal):
        update(Registry(json.load(sys.stdin)).refresh())
