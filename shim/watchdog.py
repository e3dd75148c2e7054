"""Bringing back a daemon that was killed. Without one, nobody would notice a session's limit."""

import fcntl
import time

from shim import ask, client, spawn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from shim.client import Places

SHORTEST_PAUSE, LONGEST_PAUSE = 0.5, 30.0


def wait_for_exit(places: "Places") -> bool:
    """Sleeps while a daemon runs. Returns whether the user stopped it."""
    with open(client.raw(f"{places['state']}/{spawn.LOCK}"), "rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        return lock.read() == spawn.STOPPED


def keep_daemon_running(places: "Places") -> None:
    pause = SHORTEST_PAUSE
    while True:
        began = time.monotonic()
        try:
            if not wait_for_exit(places):
                # The request starts the daemon, and tells it the proxy settings for its probes.
                next(ask.replies(places, client.request("status", client.caller())))
        except (OSError, ValueError):
            pass
        # The pause grows while the daemon stays stopped, or fails as soon as it has started.
        daemon_lasted = time.monotonic() - began > 2
        pause = SHORTEST_PAUSE if daemon_lasted else min(pause * 2, LONGEST_PAUSE)
        time.sleep(pause)
