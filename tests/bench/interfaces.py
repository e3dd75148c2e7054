"""Every feature through each interface, at one size, against a bare interpreter."""

import contextlib
import json
import os
import pty
import signal
import statistics
import subprocess
import time

import psutil

from tests.rig.transcripts import claude_prompt

from .homes import SIZES, furnish, write_session
from .timing import FLOOR, amount, call, command, fresh_world, in_turns, medians, ratio

REPORTS = {
    "list": 6,
    "ps": 6,
    "which": 6,
    "usage": 6,
    "": None,
    "sessions": None,
    "sessions --all": 20,
}
REPORTS |= dict.fromkeys(
    ["history", "statusline", "daemon status", "bind", "pool", "bind work", "sync --dry-run"]
)
REPORTS |= dict.fromkeys(["history --since 1d --json", "run work claude -p", "completion --names"])


def in_terminal(world, *argv):
    """Like `command`, with a terminal for the streams."""
    run = command(world, *argv, stdin=os.ttyname(pty.openpty()[1]), terminal=True)

    def from_pooled():
        with contextlib.chdir(world.home / "pooled"):
            return run()

    return from_pooled


def launches(world):
    pooled = {"TURNOUT_ACCOUNT": "team"}
    cases = {
        "floor": command(world, *FLOOR),
        "direct": command(world, world.bin / "claude", "-p"),
        "launch": command(world, "claude", "-p"),
        "launch in a pool": command(world, "claude", "-p", env=pooled | {"TURNOUT_MODE": "offer"}),
        "wrapped headless launch": command(world, "claude", "-p", env=pooled),
        "wrapped terminal launch": in_terminal(world, "claude"),
    }
    samples = in_turns(cases, 300)
    floor, direct = (statistics.median(samples.pop(name)) for name in ("floor", "direct"))
    amount("python -IS -c pass", floor, "ms")
    for name, times in samples.items():
        ratio(
            f"{name} adds",
            statistics.median(times) - direct,
            floor,
            1.6 if "wrapped" in name else 1.2,
        )
    times = samples["launch"]
    ratio(
        "launch, 99th percentile to median",
        times[len(times) * 99 // 100],
        statistics.median(times),
        2,
    )


def resumes(world):
    """Launches that must look for a session first."""
    if not (
        found := {row["provider"]: row["id"] for row in world.json("sessions")["sessions"]}
    ).get("codex"):
        return
    calls = {
        "claude --continue": ["claude", "--continue"],
        "claude --resume ID": ["claude", "--resume", found["claude"]],
        "codex resume --last": ["codex", "resume", "--last"],
        "codex resume ID": ["codex", "resume", found["codex"]],
    }
    cases = {name: command(world, *argv) for name, argv in calls.items()}
    took = medians(
        cases | {"floor": command(world, *FLOOR), "direct": command(world, world.bin / "claude")},
        15,
    )
    for name in calls:
        ratio(f"{name} adds", took[name] - took["direct"], took["floor"], 1.6)


def beside_other_requests(world):
    """A launch while the heaviest requests run one after the other, to its quiet median."""
    launch = command(world, "claude", "-p")
    quiet = medians({"": launch}, 100)[""]
    large = write_session(world, "work", world.project, 0)
    with large.open("a") as file:
        prompt = claude_prompt(large.stem, world.project, time.time() - 60, "go on")
        tool_output = (json.dumps({"type": "attachment", "text": "x" * 970}) + "\n") * 500
        file.write((prompt + tool_output) * 100)
    os.sync()
    move = f"ctl move {large.stem}"
    copy = world.dir("claude", "spare") / large.relative_to(world.dir("claude", "work"))
    loads = {
        "ctl history --json": "ctl history --since 7d --json",
        "ctl sessions --all": "ctl sessions --all",
        "ctl sessions --all --json": "ctl sessions --all --json",
        "ctl ps and ctl usage": "ctl ps; ctl usage",
        "moves of 50 MB": f"{move} spare; rm {large}; {move} work; rm {copy}",
        "resumes of 50 MB": f"claude -p --resume {large.stem}",
    }
    for name, line in loads.items():
        (stop := world.root / "stop").unlink(missing_ok=True)
        loop = f"set -e; until [ -e {stop} ]; do {line}; done"
        busy = world.start("sh", "-c", loop, stdout=subprocess.DEVNULL)
        times = in_turns({"": launch}, 400)[""]
        stop.touch()
        assert busy.wait() == 0, busy.stderr.read()
        ratio(f"launch beside {name}, 99th percentile", times[len(times) * 99 // 100], quiet, 3)


def reports(world):
    (status := world.root / "status").write_text("{}")
    (account := world.root / "account").write_text(
        json.dumps({"hook_event_name": "UserPromptExpansion"})
    )
    hook, inside = (
        world.shims.parent / "claude-hook",
        {"CLAUDE_CONFIG_DIR": world.dir("claude", "work")},
    )
    cases = {f"ctl {name}": command(world, "ctl", *name.split()) for name in REPORTS}
    cases["status line"] = command(world, hook, env=inside, stdin=status)
    cases["/account"] = command(world, hook, env=inside, stdin=account)
    took = medians(cases | {"floor": command(world, *FLOOR)}, 15)
    for name in cases:
        ratio(
            name, took[name], took["floor"], 2 if name == "status line" else REPORTS.get(name[4:])
        )
    sockets = {
        "which": call(world, op="which", provider="claude"),
        "ps": call(world, op="ps"),
        "usage": call(world, op="usage"),
    }
    for name, value in medians(sockets, 30).items():
        amount(f"socket: {name}", value, "ms")
    amount(
        "the daemon's resident memory after those",
        world.daemons()[0].memory_info().rss / 1e6,
        "MB",
        60,
    )


def resources(world, launches):
    (daemon,) = world.daemons()
    time.sleep(5)
    before = sum(daemon.cpu_times()[:2])
    time.sleep(seconds := 20 if launches else 60)
    bound = 0.1 if not launches else 1 if launches <= 50 else None
    amount(
        f"idle daemon, {launches} launches",
        (sum(daemon.cpu_times()[:2]) - before) * 100 / seconds,
        "% of a core",
        bound,
    )
    amount("its resident memory", daemon.memory_info().rss / 1e6, "MB", None if launches else 50)


def cold(world):
    def signalled(number):
        def before():
            for daemon in world.daemons():
                daemon.send_signal(number)
                with contextlib.suppress(psutil.TimeoutExpired):
                    daemon.wait(1 if number == signal.SIGKILL else 0)

        return before

    killed = signalled(signal.SIGKILL)
    cases = {
        "launch": command(world, "claude", "-p", before=killed),
        "ctl list": command(world, "ctl", "list", before=killed),
    }
    for name, value in medians(cases, 5, 0).items():
        amount(f"cold {name}, which starts the daemon", value, "ms")
    time.sleep(1)
    stopped = command(world, "claude", "-p", before=signalled(signal.SIGSTOP))
    amount("launch with the daemon stopped", medians({"": stopped}, 3, 0)[""], "ms", 1000)
    killed()


def run(name):
    size = SIZES[name]
    print(f"{name}: {size}", flush=True)
    with fresh_world() as world:
        held = furnish(world, size)
        launches(world)
        resources(world, size.launches)
        reports(world)
        resumes(world)  # By now every account has been scanned once.
        beside_other_requests(world)
        cold(world)
        if name == "usual":
            for pipe in held:
                pipe.close()
            world.ctl("usage")
            resources(world, 0)
