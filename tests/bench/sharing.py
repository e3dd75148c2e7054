"""What sharing costs, with 10 accounts of which 8 share the defaults, servers and memory."""

import statistics
import time

from tests.rig import setups
from tests.rig.terminal import eventually
from tests.rig.world import PROVIDERS

from .timing import FLOOR, amount, command, fresh_world, medians, ratio

IDLE_SECONDS = 30


def furnish(world):
    world.enable("a", "b", "c", "d")
    rules = {"allow": [f"Bash(tool{number}:*)" for number in range(50)], "deny": ["Read(.env)"]}
    setups.write(world.dir("claude", "main") / "settings.json", {"permissions": rules})
    shop = str(setups.marketplace(world))
    for provider in PROVIDERS:
        setups.cli(world, provider, "main", "plugin", "marketplace", "add", shop)
        setups.add_plugin(world, provider, "tidy@shop")
        for server in "notes", "jira", "docs":
            setups.add_server(world, provider, server)
    world.ctl("sync", "--share", "defaults,mcp,memory")


def arrival(world, server):
    """Seconds from a change in the source until the last account has it."""
    setups.add_server(world, "claude", server)
    began = time.perf_counter()
    eventually(lambda: server in setups.servers(world, "claude", "d"))
    return time.perf_counter() - began


def run():
    print("Shared set-up, 10 accounts")
    with fresh_world() as world:
        furnish(world)
        world.ctl("daemon", "start")
        waits = [arrival(world, f"server{number}") for number in range(3)]
        amount("a new server reaches the others in", statistics.median(waits), "s")

        daemon = world.daemon()
        time.sleep(5)
        before = sum(daemon.cpu_times()[:2])
        time.sleep(IDLE_SECONDS)
        used = sum(daemon.cpu_times()[:2]) - before
        amount("idle daemon", used * 100 / IDLE_SECONDS, "% of a core", 0.1)

        world.stand_in("#!/bin/true\n")
        took = medians({"floor": command(world, *FLOOR), "sync": command(world, "ctl", "sync")}, 30)
        amount("python -IS -c pass", took["floor"], "ms")
        amount("ctl sync with nothing to do", took["sync"], "ms", 100)
        cases = {
            "floor": command(world, *FLOOR),
            "direct": command(world, world.bin / "claude", "-p"),
            "plain": command(world, "claude", "-p", env={"TURNOUT_ACCOUNT": "main"}),
            "memory": command(world, "claude", "-p", env={"TURNOUT_ACCOUNT": "a"}),
        }
        took = medians(cases, 100)
        ratio("a launch on the source adds", took["plain"] - took["direct"], took["floor"], 1.2)
        ratio("one with shared memory adds", took["memory"] - took["direct"], took["floor"], 1.2)
