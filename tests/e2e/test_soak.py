"""Launches, config edits, limits and switches, while the daemon is killed and stopped at random.

TURNOUT_SOAK=10000 runs the long form.
"""

import collections
import contextlib
import itertools
import os
import random
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.rig.signals import has_ended
from tests.rig.terminal import eventually
from tests.rig.world import RIG

LAUNCHES = int(os.environ.get("TURNOUT_SOAK", 400))
WORKERS, POOL = 4, ["a", "b", "c"]
SIGNALS = [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM]


class Soak:
    def __init__(self, world):
        self.world, self.base, self.lock = world, world.config.read_text(), threading.Lock()
        self.bound, self.counts, self.over = {}, collections.Counter(), threading.Event()

    def bind(self, folder, name):
        with self.lock:
            self.bound[folder] = name
            lines = "".join(
                f'"{each}" = {{ claude = "{account}" }}\n' for each, account in self.bound.items()
            )
            (staged := self.world.root / "staged").write_text(f"{self.base}\n[bindings]\n{lines}")
            staged.replace(self.world.config)

    def work(self, seed, launches):
        rng = random.Random(seed)
        (folder := self.world.home / f"worker{seed}").mkdir(exist_ok=True)
        for _ in range(launches):
            if folder not in self.bound or rng.random() < 0.2:
                self.bind(folder, rng.choice(["main", "work", *POOL]))
            named = rng.choice(["work", "a", None, None, None])
            pooled = not named and self.bound[folder] in POOL
            limit = pooled and rng.random() < 0.1
            env = {
                "TURNOUT_ACCOUNT": named,
                "LIMIT": limit or None,
                "TURNOUT_WAIT": "5m" if pooled else None,
            }
            done = self.world.run("claude", "-p", env=env, cwd=folder)
            assert done.returncode == 0, done
            directory, found = done.stdout.split()
            allowed = POOL if pooled else [named or self.bound[folder]]
            assert (
                directory in [str(self.world.dir("claude", name)) for name in allowed]
                and int(found) == limit
            ), done
            self.counts.update(launches=1, limits=limit)

    def strike(self, daemon, how):
        """Counts a signal only once it has had its effect."""
        if has_ended(daemon):
            return
        daemon.send_signal(how)
        if how == signal.SIGSTOP:
            eventually(lambda: has_ended(daemon) or daemon.status() == psutil.STATUS_STOPPED)
            self.counts[how.name] += not has_ended(daemon)
        else:
            eventually(lambda: has_ended(daemon))
            self.counts[how.name] += 1

    def harass(self):
        rng = random.Random(0)
        for how in itertools.cycle(SIGNALS):
            if self.over.wait(rng.uniform(0.2, 1.5)):
                return
            for daemon in self.world.daemons():
                with contextlib.suppress(psutil.NoSuchProcess):
                    self.strike(daemon, how)
                    if how == signal.SIGSTOP:
                        time.sleep(rng.uniform(0.1, 1))
                        daemon.resume()

    def has_met_everything(self):
        kinds = ["limits", "switches", *(how.name for how in SIGNALS)]
        return all(self.counts[kind] for kind in kinds)

    def switch(self):
        rng = random.Random(1)
        while not self.over.wait(0.3):
            self.counts["switches"] += self.world.run(
                "ctl", "switch", rng.choice(POOL)
            ).stdout.startswith("now on")


@pytest.mark.timeout(300 + LAUNCHES / 4)
def test_soak(bare):
    world = bare.enable("work", *POOL, providers=["claude"]).stand_in(
        f"#!{sys.executable} -IS\n{(RIG / 'scribe.py').read_text()}"
    )
    world.ctl("pool", "team", *POOL, "--mode", "auto")
    soak, terminal = Soak(world), world.terminal("claude", env={"TURNOUT_ACCOUNT": "a"})
    world.launch(lambda launch: launch["session"])
    with ThreadPoolExecutor(WORKERS + 2) as threads:
        others = [threads.submit(soak.harass), threads.submit(soak.switch)]
        try:
            list(threads.map(soak.work, range(WORKERS), [LAUNCHES // WORKERS] * WORKERS))
            # A fast machine may be through before every kind of trouble has struck.
            while not soak.has_met_everything() and not any(other.done() for other in others):
                soak.work(0, 10)
        finally:
            soak.over.set()
        for other in others:
            other.result()
    assert soak.has_met_everything(), soak.counts
    world.launch(lambda launch: launch["activity"] == "idle" and not launch["switching_to"])
    starts = (world.home / "starts").read_text().split()
    assert (
        terminal.child.isalive()
        and starts == [str(number) for number in range(len(starts))]
        and len(starts) > 1
    )

    # With one daemon left in peace, it does not grow.
    eventually(lambda: len(world.daemons()) == 1)
    sizes = []
    for seed in range(WORKERS, WORKERS + 3):
        soak.work(seed, LAUNCHES // 8)
        world.launch()  # The ended launches have been put away.
        daemon = world.daemon()
        sizes.append((daemon.memory_info().rss // 1000, daemon.num_fds()))
    print(dict(soak.counts), sizes)
    assert sizes[2][0] - sizes[0][0] < 3000 and sizes[2][1] - sizes[0][1] < 8
