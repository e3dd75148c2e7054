"""What needs the real CLIs: confirmation, noticing a limit, a switch and a failover."""

import json
import os
import shutil
import signal
import socket
import statistics
import subprocess
import time

import psutil

from controld.text import epoch
from tests.rig.terminal import eventually
from tests.rig.world import HEADLESS, PROVIDERS, VARIABLE

from .timing import FLOOR, amount, command, fresh_world, medians, ratio

ROUNDS = 7
ALONE = {"claude": [], "codex": ["--no-daemon"]}


def ask(world, op):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(world.socket))
        connection.sendall(json.dumps({"op": op}).encode() + b"\n")
        return json.loads(connection.makefile("rb").readline())


def confirmation(provider):
    with fresh_world() as world:
        world.enable("work").ctl("daemon", "start")
        times = []
        for _ in range(ROUNDS):
            began, process = time.perf_counter(), world.start(*HEADLESS[provider], "SLOW:5")
            while not any(launch["confirmed"] for launch in ask(world, "ps")["launches"]):
                time.sleep(0.005)
            times.append((time.perf_counter() - began) * 1000)
            process.terminate()
            process.wait()
            eventually(lambda: not world.launches())
        amount(f"{provider}: confirmed after", statistics.median(times), "ms", 250)


def noticing(provider):
    with fresh_world() as world:
        terminal = world.enable("work").open(provider, *ALONE[provider])
        world.say(terminal, provider, "first words")
        time.sleep(1)
        world.mock[provider].accounts["main"].mode = "limit"
        turn = world.say(terminal, provider, "second words")
        time.sleep(1)
        (event,) = world.events("limit")
        return (epoch(event["at"]) - turn.at) * 1000


def until_taken_up(mock):
    refused = eventually(lambda: next((turn for turn in mock.turns if turn.status == 429), None))
    deadline = (
        time.monotonic() + 1.4
    )  # Later, and Codex has dropped the prompt: that is no sample of either side.
    while time.monotonic() < deadline + 2 * (mock.hosts[0] == "anthropic.com"):
        if taken := next((turn for turn in mock.turns if turn.account == "work"), None):
            return (taken.at - refused.at) * 1000
        time.sleep(0.02)
    return None


def switch(provider, by_hand):
    """From the limit to the next account's first request. By hand: SIGTERM once it is on disk."""
    with fresh_world() as world:
        world.enable("work").ctl("pool", "team", "main", "work", "--mode", "auto")
        world.ask(provider, env={"TURNOUT_ACCOUNT": "work"})
        mock, off = world.mock[provider], {"TURNOUT_OFF": "1"}
        terminal = world.open(provider, *ALONE[provider], env=off if by_hand else None)
        world.say(terminal, provider, "first words")
        time.sleep(1.5)
        (transcript,) = world.transcripts(provider, "main")
        mock.turns.clear()
        mock.accounts["main"].mode = "limit"
        terminal.enter("second words")
        if by_hand:
            while b"usage_limit_" not in transcript.read_bytes():
                time.sleep(0.002)
            os.kill(terminal.child.pid, signal.SIGTERM)
            while (
                psutil.Process(terminal.child.pid).status() != psutil.STATUS_ZOMBIE
                if psutil.pid_exists(terminal.child.pid)
                else False
            ):
                time.sleep(0.002)
            copy = world.dir(provider, "work") / transcript.relative_to(world.dir(provider, "main"))
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(transcript, copy)
            resume = [
                "--resume" if provider == "claude" else "resume",
                transcript.stem[-36:],
                "Continue.",
            ]
            world.terminal(
                str(world.bin / provider),
                *ALONE[provider],
                *resume,
                env=off | {VARIABLE[provider]: world.dir(provider, "work")},
            )
        return until_taken_up(mock)


def failover(provider, by_hand):
    with fresh_world() as world:
        world.enable("work").ctl("pool", "team", "main", "work", "--mode", "auto")
        for name in "main", "work":
            world.ask(provider, env={"TURNOUT_ACCOUNT": name})
        before = world.transcripts(provider, "main")
        world.mock[provider].accounts["main"].after_tool = "limit"
        direct = [world.bin / provider, *HEADLESS[provider][1:]]
        began = time.perf_counter()
        done = world.run(*(direct if by_hand else HEADLESS[provider]), "RUN:true")
        took = time.perf_counter() - began
        if by_hand:
            (transcript,) = set(world.transcripts(provider, "main")) - set(before)
            shutil.copy(
                transcript,
                world.dir(provider, "work") / transcript.relative_to(world.dir(provider, "main")),
            )
            resume = [
                "--resume" if provider == "claude" else "resume",
                transcript.stem[-36:],
                "Continue.",
            ]
            began = time.perf_counter()
            done = world.run(
                *direct, *resume, env={VARIABLE[provider]: world.dir(provider, "work")}
            )
            took += time.perf_counter() - began
        assert done.stdout == "answered by work\n", done
        return took * 1000


def against_hand(name, measure, provider, bound):
    pairs = [[measure(provider, by_hand) for by_hand in (False, True)] for _ in range(ROUNDS)]
    ours, hand = (statistics.median(filter(None, side)) for side in zip(*pairs, strict=True))
    ratio(f"{provider}: {name}, to {hand:.0f} ms by hand", ours, hand, bound)


def doctor():
    with fresh_world() as world:
        world.enable("a", "b", "c", "d").ctl("enable")
        amount(
            "ctl doctor, 10 accounts",
            medians({"": command(world, "ctl", "doctor")}, 5)[""],
            "ms",
            1000,
        )


def while_probing():
    with fresh_world() as world:
        world.enable("work", "spare").ctl("pool", "team", "main", "work", "spare")
        (world.bin / "claude").unlink()
        (world.bin / "claude").symlink_to(shutil.which("true"))
        world.start(
            "sh",
            "-c",
            "while ctl usage codex:work --refresh; do :; done",
            stdout=subprocess.DEVNULL,
        )
        programs = {"floor": FLOOR, "direct": [world.bin / "claude"], "shim": ["claude", "-p"]}
        took = medians({name: command(world, *argv) for name, argv in programs.items()}, 1000)
        ratio(
            "launch in a pool adds, with Codex probes running",
            took["shim"] - took["direct"],
            took["floor"],
            1.2,
        )


def run():
    print("real: the pinned CLIs against the mocks")
    doctor()
    while_probing()
    for provider in PROVIDERS:
        confirmation(provider)
        amount(
            f"{provider}: a limit is known after",
            statistics.median(noticing(provider) for _ in range(3)),
            "ms",
            250,
        )
        against_hand("switch", switch, provider, 1.25)
        against_hand("failover", failover, provider, 1.15)
