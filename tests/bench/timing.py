"""Timing commands in turns, so that whatever disturbs one disturbs all."""

import contextlib
import json
import os
import shutil
import socket
import statistics
import sys
import time

from tests.rig.world import World

FLOOR = [sys._base_executable, "-IS", "-c", "pass"]


@contextlib.contextmanager
def fresh_world():
    world = World()
    try:
        with contextlib.chdir(world.project):
            yield world
    finally:
        world.close()


def command(world, *argv, env=None, stdin=os.devnull, before=None, terminal=False):
    """A function that runs it once, and gives the milliseconds that it took."""
    env = world.environment(env)
    program = shutil.which(argv[0], path=env["PATH"])
    streams = [(os.POSIX_SPAWN_OPEN, 0, str(stdin), os.O_RDONLY | os.O_NOCTTY, 0)]
    output = str(stdin) if terminal else os.devnull
    streams += [
        (os.POSIX_SPAWN_OPEN, number, output, os.O_WRONLY | os.O_NOCTTY, 0) for number in (1, 2)
    ]

    def run():
        if before:
            before()
        began = time.perf_counter()
        _, status = os.waitpid(
            os.posix_spawn(program, list(map(str, argv)), env, file_actions=streams), 0
        )
        assert status == 0, world.run(*argv, env=env)
        return (time.perf_counter() - began) * 1000

    return run


def call(world, **request):
    def run():
        began = time.perf_counter()
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(world.socket))
            connection.sendall(line)
            reply = connection.makefile("rb").readline()
        took = (time.perf_counter() - began) * 1000
        assert "error" not in json.loads(reply), reply
        return took

    line = (
        json.dumps({"cwd": str(world.project), "env": world.environment()} | request).encode()
        + b"\n"
    )
    return run


def in_turns(cases, rounds, warm_up=2):
    samples = {name: [] for name in cases}
    for _ in range(warm_up + rounds):
        for name, run in cases.items():
            samples[name].append(run())
    return {name: sorted(times[warm_up:]) for name, times in samples.items()}


def medians(cases, rounds, warm_up=2):
    return {
        name: statistics.median(times) for name, times in in_turns(cases, rounds, warm_up).items()
    }


def row(name, figure, value=None, bound=None):
    verdict = "" if bound is None else f"bound {bound:g}" + (", MISSED" if value > bound else "")
    print(f"  {name:<52}{figure:<26}{verdict}", flush=True)


def ratio(name, took, base, bound=None):
    row(name, f"{took:8.1f} ms {took / base:6.2f}x", took / base, bound)


def amount(name, value, unit, bound=None):
    row(name, f"{value:8.2f} {unit}", value, bound)
