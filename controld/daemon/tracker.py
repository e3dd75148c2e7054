"""The life of a launch: from its receipt, through confirmation, to its end."""

import functools
import logging
import math
import time
from collections.abc import Callable

import trio
from msgspec.structs import replace

from controld import system
from controld.accounts import logins
from controld.daemon import evidence, leavings, monitor, moves, notices, processes
from controld.daemon.core import Core, Launch
from controld.daemon.processes import Family
from controld.model import Account, Receipt
from controld.providers import PROVIDERS

PATIENCE = 2  # Seconds that a shim has to act on its plan.
SLICE = 0.0005  # Seconds of work after which a shim that is waiting goes first.
Stamper = Callable[[str], system.Stamp | None]


def expect(core: Core, receipt: Receipt) -> Launch:
    """A plan was handed out. Known in memory, the launch is followed even where its receipt cannot be written."""
    if earlier := core.launches.get(receipt.id):
        # Its files stay until the new receipt is seen: if this plan is lost on its way, the parent asks again.
        leavings.harvest(core, earlier)
        core.receipts_stamp = None
    launch = core.launches[receipt.id] = core.track(receipt)
    core.wake.set()
    return launch


def admit(core: Core, launch: Launch) -> None:
    receipt, launch.admitted = launch.receipt, True
    if receipt.attempt and core.resident:
        core.receipts.discard(receipt.id, receipt.attempt - 1)
    if receipt.asleep:
        return
    if receipt.began in (None, receipt.at):
        if receipt.fallback:
            avoided, why = receipt.fallback
            event = core.event("fallback", receipt, why, receipt.account)
            core.publish(replace(event, at=receipt.at, account=avoided), f"fallback:{receipt.id}")
        core.publish(
            replace(core.event("launch", receipt, receipt.why), at=receipt.at),
            f"launch:{receipt.id}",
        )
    notices.label_pane(core, receipt, receipt.account)


def adopt(core: Core, receipt: Receipt) -> Launch:
    """Takes a launch as its shim wrote it down, with the switch that an earlier daemon may have begun."""
    launch = core.launches.get(receipt.id)
    if not launch or (launch.receipt.attempt, launch.receipt.at) != (receipt.attempt, receipt.at):
        if launch and launch.receipt.attempt != receipt.attempt:
            leavings.harvest(core, launch)
        launch = core.launches[receipt.id] = core.track(receipt)
        launch.switch = core.receipts.switch(receipt.id, receipt.attempt) or receipt.switch
    launch.receipt = receipt
    if not launch.admitted:
        admit(core, launch)
    return launch


def scan(core: Core) -> None:
    """Takes in the receipts that are new."""
    stamp = system.stamp(core.receipts.dir)
    if stamp == core.receipts_stamp:
        return
    core.receipts_stamp = system.settled(stamp)
    for name, attempt in core.receipts.names():
        known = core.launches.get(name)
        if known and (
            known.receipt.attempt > attempt or (known.receipt.attempt == attempt and known.admitted)
        ):
            continue
        if (receipt := core.receipts.read(name, attempt)) and receipt.provider in PROVIDERS:
            adopt(core, receipt)
        elif core.resident:
            core.receipts.discard_damaged(name, attempt)


def next_look(receipt: Receipt, now: float) -> float:
    """Reading the process tree costs as much for one launch as for all, so the older ones are looked for together."""
    age = abs(now - receipt.at)
    if age < (10 if receipt.attempt else 1):
        return now + age / 4
    return (now // 5 + 1) * 5 if age < 120 else math.inf


def confirm(core: Core, launch: Launch, family: Family) -> None:
    receipt = launch.receipt
    launch.look_at = next_look(receipt, time.time())
    if (
        receipt.asleep
        or not processes.alive(receipt)
        or not (found := processes.find_cli(receipt, family))
    ):
        return
    pid, native, right_dir = found
    if not right_dir:
        launch.cli = None
        reason = f"the CLI runs with another {launch.provider.variable} than it was given"
        core.emit("mismatch", receipt, reason, once=f"mismatch:{receipt.id}")
    elif born := system.birth(pid):
        if (launch.cli, launch.native) != ((pid, born), native):
            launch.cli, launch.native, launch.signs, launch.watched = (pid, born), native, [], {}
        if not launch.admitted:
            admit(core, launch)


def outcome(launch: Launch, status: int | None) -> str | None:
    progress = launch.progress
    if status == 0:
        return "finished"
    if status is not None:
        how = f"ended by signal {-status}" if status < 0 else f"failed with status {status}"
        return f"{how}: {progress.reason}" if progress.failure else how
    if launch.receipt.kind != "headless" or not progress.started:
        return None
    if progress.failure:
        return f"failed: {progress.reason}"
    return "answered" if progress.answered and not progress.busy else None


def finish(core: Core, launch: Launch, status: int | None = None) -> None:
    receipt = launch.receipt
    if core.launches.get(receipt.id) is launch:
        del core.launches[receipt.id]
    leavings.harvest(core, launch)
    for attempt in range(max(receipt.attempt - 1, 0), receipt.attempt + 1) if core.resident else ():
        core.receipts.discard(receipt.id, attempt)
    if not launch.admitted:
        return
    if how := outcome(launch, status):
        core.emit("end", receipt, how, once=f"end:{receipt.id}")
    panes = (
        other.receipt.tmux for other in core.launches.values() if other.receipt.kind == "terminal"
    )
    if receipt.tmux and receipt.tmux not in panes:
        notices.label_pane(core, receipt, None)
    if launch.account and core.resident:
        if launch.live.session and receipt.pool:
            core.spawn(moves.level, core, launch.account, launch.live.session)
        known = core.registry.record_of(launch.account).checked_at
        if (
            receipt.kind != "headless"
            and known
            and logins.needs_check(core.registry, launch.account)
        ):
            core.spawn(monitor.probe, core, launch.account)  # It may have been a sign-in.


def bury(core: Core, launch: Launch) -> None:
    """The launch's own process is gone. A CLI that has lost its waiting parent has no terminal to go back to."""
    receipt = launch.receipt
    found = (
        processes.find_cli(receipt, Family())
        if receipt.child and system.exists(receipt.child)
        else None
    )
    if (
        found
        and found.right_dir
        and (born := system.birth(found.pid))
        and processes.terminate((found.pid, born))
    ):
        core.emit(
            "end", receipt, "ended, because its waiting parent was killed", once=f"end:{receipt.id}"
        )
    finish(core, launch)


def resting(launch: Launch, stamp: Stamper) -> bool:
    for path, then in launch.watched.items():
        if stamp(path) != then:
            return False
    return bool(launch.watched)


def check(core: Core, launch: Launch, family: Family, thorough: bool, stamp: Stamper) -> None:
    """Looks at one launch, for a stat or two if it is at rest. `thorough` also notices a zombie and a reused pid."""
    receipt, now = launch.receipt, time.time()
    if not (processes.alive(receipt) if thorough else system.exists(receipt.pid)):
        if not launch.admitted:
            scan(core)
        bury(core, core.launches.get(receipt.id, launch))
        return
    if not launch.native and launch.look_at <= now:
        confirm(core, launch, family)
    if not launch.admitted and not receipt.wrapped and abs(now - receipt.at) > PATIENCE:
        del core.launches[receipt.id]
    # Where a transcript is yet to appear may change with the date.
    elif not resting(launch, stamp) or (thorough and not launch.live.transcript):
        launch.news |= evidence.observe(core, launch)


def survey(core: Core, thorough: bool = False) -> list[Launch]:
    """The running launches, as of now."""
    scan(core)
    family, stamp = Family(), functools.cache(system.stamp)
    for launch in list(core.launches.values()):
        if not launch.cli:
            launch.look_at = 0
        check(core, launch, family, thorough, stamp)
    return [launch for launch in core.launches.values() if launch.admitted]


def catch_up(core: Core, accounts: list[Account]) -> None:
    """Before a decision about these accounts: what the runs on them have left since the last look."""
    if not core.resident:
        scan(core)
    keys = {account.key for account in accounts}
    for launch in list(core.launches.values()):
        unfollowed = launch.receipt.kind == "headless" or not launch.watched
        if (
            unfollowed
            and launch.receipt.key in keys
            and not launch.harvested
            and not system.exists(launch.receipt.pid)
        ):
            leavings.harvest(core, launch)


async def each(core: Core, launches: list[Launch], thorough: bool) -> None:
    family, stamp, yielded_at = Family(), functools.cache(system.stamp), time.perf_counter()
    for launch in launches:
        if core.launches.get(launch.receipt.id) is launch:
            try:
                check(core, launch, family, thorough, stamp)
            except Exception:
                logging.exception("launch %s", launch.receipt.id)
            if time.perf_counter() - yielded_at > SLICE:
                await trio.lowlevel.checkpoint()
                yielded_at = time.perf_counter()
