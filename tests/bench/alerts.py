"""How soon an alert's command starts, and what alerts cost a launch and an idle daemon."""

import statistics
import time
from datetime import datetime

from tests.rig.terminal import eventually

from .timing import FLOOR, amount, command, fresh_world, medians, ratio

ROUNDS = 20
IDLE_SECONDS = 30


def delays(world):
    """Milliseconds from each `end` event to the moment at which its command wrote a file."""
    folder = world.root / "alerts"
    folder.mkdir()
    world.ctl("alerts", "--on", "end", "--", "mktemp", f"{folder}/XXXXXX")
    for number in range(1, ROUNDS + 1):
        world.ask("claude", env={"TURNOUT_WAIT": "1h"})
        eventually(lambda count=number: len(list(folder.iterdir())) == count)
    started = sorted(path.stat().st_mtime for path in folder.iterdir())
    happened = [datetime.fromisoformat(event["at"]).timestamp() for event in world.events("end")]
    return [(start - event) * 1000 for start, event in zip(started, happened, strict=True)]


def run():
    print("Alerts, 10 accounts")
    with fresh_world() as world:
        world.enable("a", "b", "c", "d")
        world.ctl("alerts", "--", "true")
        for mock in world.mock.values():
            mock.accounts["a"].mode, mock.accounts["b"].used = "limit", (99, 41)
        world.read_limits()
        daemon = world.daemon()
        time.sleep(20)  # A look at the figures keeps the daemon watching them for a while.
        before = sum(daemon.cpu_times()[:2])
        time.sleep(IDLE_SECONDS)
        used = sum(daemon.cpu_times()[:2]) - before
        amount("idle daemon, with alerts on", used * 100 / IDLE_SECONDS, "% of a core", 0.1)

        world.stand_in("#!/bin/true\n")
        took = delays(world)
        amount("an alert's command starts after, median", statistics.median(took), "ms", 100)
        amount("an alert's command starts after, worst", max(took), "ms", 100)

        world.ctl("alerts", "--on", "launch", "--", "sleep", "600")
        cases = {
            "floor": command(world, *FLOOR),
            "direct": command(world, world.bin / "claude", "-p"),
            "shim": command(world, "claude", "-p"),
        }
        took = medians(cases, 100)
        added = took["shim"] - took["direct"]
        ratio("a launch adds, while every alert hangs", added, took["floor"], 1.2)
