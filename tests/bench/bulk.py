"""Large sessions and large output."""

import json
import os
import statistics
import subprocess
import sys
import time

import psutil

from controld.daemon.launches import transcripts
from controld.model import Progress
from controld.providers import PROVIDERS

from .homes import STAND_IN, write_session
from .timing import amount, command, fresh_world, medians, ratio

WRAPPED = {"TURNOUT_WAIT": "1h"}
STREAM = ["claude", "-p", "--output-format", "stream-json"]


def sessions(world):
    for number in range(10_000):
        write_session(
            world,
            ["main", "work"][number % 2],
            world.home / f"project{number // 2 % 50}",
            number,
            500_000,
        )
    world.ctl("daemon", "start")
    listing = command(world, "ctl", "sessions", "--all")
    amount("ctl sessions --all, 10,000 sessions, first time", listing(), "ms", 2000)
    amount("after that", medians({"": listing}, 9)[""], "ms", 150)


def large_transcript(world):
    path = write_session(world, "main", world.project, 0)
    with path.open("ab") as file:
        for _ in range(500):
            file.write(
                (json.dumps({"type": "attachment", "text": "x" * 970}) + "\n").encode() * 1000
            )
    small, cursors = write_session(world, "main", world.project, 1), {}

    def follow(each):
        with each.open("a") as file:
            file.write('{"type":"attachment"}\n')
        before, began = cursors.get(each, transcripts.Cursor(Progress(0))), time.perf_counter()
        cursors[each] = transcripts.read_news(PROVIDERS["claude"].transcript, before, str(each))
        assert cursors[each].offset > before.offset
        return (time.perf_counter() - began) * 1000

    following = {"large": lambda: follow(path), "small": lambda: follow(small)}
    took = medians(following, 200)
    amount(
        "a new line of a 500 MB transcript, to a small one's", took["large"] / took["small"], "x"
    )
    copy = world.dir("claude", "work") / path.relative_to(world.dir("claude", "main"))

    def forget():
        copy.unlink(missing_ok=True)
        (world.root / "copy").unlink(missing_ok=True)
        os.sync()

    move = command(world, "ctl", "move", path.stem, "work", before=forget)
    took = medians(
        {"move": move, "cp": command(world, "cp", path, world.root / "copy", before=forget)}, 5, 1
    )
    ratio("ctl move of 500 MB, to cp", took["move"], took["cp"])
    amount("the daemon's memory after it", world.daemons()[0].memory_info().rss / 1e6, "MB")


def line_delay(world):
    code = "import time\nfor _ in range(500): time.sleep(0.002); print(time.time(), flush=True)"
    world.stand_in(f"#!{sys.executable} -IS\n{code}\n")
    delays = []
    for env in {"TURNOUT_OFF": "1"}, WRAPPED:
        delays.append(
            statistics.median(
                time.time() - float(line) for line in world.start(*STREAM, env=env).stdout
            )
        )
    amount("a streamed line is delayed by", (delays[1] - delays[0]) * 1000, "ms", 1)


def gigabyte(world):
    world.stand_in(f"#!/bin/sh\nyes {'x' * 200} | head -c 1000000000\n")
    for name, argv in ("streamed", STREAM), ("held", STREAM[:2]):
        process, peak = world.start(*argv, env=WRAPPED, stdout=subprocess.DEVNULL), 0
        while process.poll() is None:
            peak = max(peak, psutil.Process(process.pid).memory_info().rss)
            time.sleep(0.01)
        amount(f"the parent's peak memory over 1 GB, {name}", peak / 1e6, "MB")


def waiting_parent(world):
    world.stand_in(STAND_IN).ctl("pool", "team", "main", "work")
    parent = psutil.Process(world.terminal("claude", env={"HOLD": "1"}).child.pid)
    time.sleep(1)
    before = parent.num_ctx_switches()
    time.sleep(5)
    amount("a waiting parent's private memory", parent.memory_full_info().uss / 1e6, "MB", 5)
    amount("its wake-ups in 5 s", sum(parent.num_ctx_switches()) - sum(before), "", 0)


def run():
    print("bulk: large sessions and large output")
    for measure in sessions, large_transcript, line_delay, gigabyte, waiting_parent:
        with fresh_world() as world:
            measure(world.enable("work").stand_in(STAND_IN))
