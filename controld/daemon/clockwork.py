"""What the daemon does unasked. It looks as often as the launches need, and with none it hardly wakes."""

import logging
import time

import trio

from controld.daemon import monitor, offers, switcher, tracker
from controld.daemon.core import Core, Launch

EAGER, STEADY, IDLE = 0.015, 0.15, 5  # Seconds between looks.
THOROUGH, PRUNING = 5, 86400
LIVELY = 20  # Seconds after its last sign of life for which a session that can move by itself is watched eagerly.


def next_beat() -> float:
    """The slow duties fall due together, so that an idle daemon wakes once for all of them."""
    return (trio.current_time() // IDLE + 1) * IDLE


def eager(core: Core, launch: Launch, now: float) -> bool:
    receipt = launch.receipt
    if not receipt.wrapped or receipt.kind != "terminal" or "dialog" in launch.told:
        return False
    if switcher.under_way(launch):
        return (
            not (launch.switch and launch.switch.step == "checked") or now - launch.stirred_at < 2
        )
    return (launch.progress.in_turn or now - launch.stirred_at < LIVELY) and core.pool_of(receipt)[
        1
    ] == "auto"


def act(core: Core, launches: list[Launch]) -> None:
    if core.usage_changed:
        core.usage_changed, launches = False, list(core.launches.values())
        for launch in launches:
            launch.news = True
    for launch in launches:
        if launch.news and launch.receipt.pool and launch.receipt.kind == "terminal":
            core.refresh()
            offers.react(core, launch)
        launch.news = False
        if launch.switch and not launch.deciding:
            switcher.drive(core, launch)


async def follow(core: Core) -> None:
    everyone_at = thorough_at = trio.current_time()
    few: list[Launch] = []
    launches: list[Launch] = []
    while True:
        began = trio.current_time()
        try:
            if began >= everyone_at:
                thorough = began >= thorough_at
                everyone_at = began + STEADY
                if thorough:
                    thorough_at = began + THOROUGH
                tracker.scan(core)
                launches = list(core.launches.values())
                await tracker.each(core, launches, thorough)
            else:
                launches = few
                await tracker.each(core, launches, False)
            act(
                core,
                [launch for launch in launches if core.launches.get(launch.receipt.id) is launch],
            )
            now = time.time()
            few = [launch for launch in core.launches.values() if eager(core, launch, now)]
        except Exception:
            logging.exception("following launches")
        if (
            core.launches or launches
        ):  # Short runs that follow each other are taken in together, not one by one.
            await trio.sleep(EAGER if few else STEADY)
        else:
            core.wake = trio.Event()
            with trio.move_on_at(next_beat()):
                await core.wake.wait()
                await trio.sleep(0.03)  # The shim that woke us has better use for the processor.


async def watch_limits(core: Core) -> None:
    """By the wall clock, which goes on while a laptop sleeps."""
    pruned_at = 0.0
    while True:
        await trio.sleep_until(next_beat())
        time.tzset()  # The system's zone changes when a laptop travels.
        try:
            core.refresh()
            monitor.tick(core)
            if abs((now := time.time()) - pruned_at) > PRUNING:
                core.history.prune(pruned_at := now)
        except Exception:
            logging.exception("watching limits")
