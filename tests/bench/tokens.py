"""`ctl report` beside ccusage, on transcripts that are written out in full."""

import json
import os
import random
import statistics
import subprocess
import time
import uuid

import psutil

from tests.rig.transcripts import (
    claude_answer,
    claude_path,
    claude_prompt,
    codex_count,
    codex_line,
    codex_path,
    codex_record,
)
from tests.rig.world import REPOSITORY

from .homes import STAND_IN, Size, furnish
from .timing import FLOOR, amount, command, fresh_world, medians, ratio

CCUSAGE = ["claude", "daily", "--offline", "--json"]
KINDS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_tokens": "cacheReadTokens",
    "cache_write_tokens": "cacheCreationTokens",
}
ACCOUNTS = ["main", "work", "spare"]
MODELS = ["claude-opus-4-6", "claude-sonnet-4-5"]
TOOL_OUTPUT = '    assert total == "expected", f"{name}: {total}"\n' * 420


def write_session(world, number, rng):
    """Half a megabyte: 40 requests of two lines each, with a tool's output after each."""
    session, cwd = str(uuid.uuid4()), world.home / f"src/project{number % 20}"
    at, lines = time.time() - rng.uniform(3600, 29 * 86400), []
    for _ in range(40):
        at += rng.uniform(5, 60)
        lines.append(claude_prompt(session, cwd, at, TOOL_OUTPUT[: rng.randrange(500, 17_000)]))
        counts = [rng.randrange(most) for most in (50, 2000, 150_000, 5000)]
        message = f"msg_{rng.getrandbits(96):024x}"
        for text in "thinking " * 100, "word " * 80:
            lines.append(claude_answer(session, cwd, at, message, counts, MODELS[number % 2], text))
    path = claude_path(world.dir("claude", ACCOUNTS[number % 3]), cwd, session)
    path.write_text("".join(lines))
    return path


def peak_memory(world, argv, env=None):
    """In MB, over the process and its children, with shared pages counted once."""
    process, peak = world.start(*argv, env=env, stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        try:
            family = [psutil.Process(process.pid), *psutil.Process(process.pid).children()]
            peak = max(peak, sum(each.memory_full_info().pss for each in family))
        except psutil.Error:
            continue
        time.sleep(0.02)
    return peak / 1e6


def installed_ccusage():
    """The native binary, without the time that its npm wrapper would add."""
    (binary,) = (REPOSITORY / ".peers/node_modules/@ccusage").glob("*/bin/ccusage")
    binary.chmod(0o755)
    return binary


def write_rollout(world, rng, with_records):
    session, at = str(uuid.uuid4()), time.time() - rng.uniform(3600, 29 * 86400)
    lines = [codex_line(at, "session_meta", id=session, cwd="/src")]
    lines.append(codex_line(at, "turn_context", model="gpt-5.5", cwd="/src"))
    totals = [0, 0, 0, 0]
    for _ in range(20):
        at += rng.uniform(5, 60)
        counts = [rng.randrange(1, 5000), rng.randrange(2000), rng.randrange(150_000), 0]
        totals = [sum(pair) for pair in zip(totals, counts, strict=True)]
        if with_records:
            lines.append(codex_record(at, uuid.uuid4().hex, counts))
        lines += [codex_count(at, counts, totals), codex_count(at + 1, counts, totals)]
    codex_path(world.dir("codex", "main"), session).write_text("".join(lines))


def compare_totals(world, provider, env=None):
    words = provider, *CCUSAGE[1:]
    theirs = json.loads(world.run(installed_ccusage(), *words, env=env).stdout)["totals"]
    rows = [row for row in world.json("report")["rows"] if row["provider"] == provider]
    ours = [sum(row[kind] for row in rows) for kind in KINDS]
    assert ours == [theirs[kind] for kind in KINDS.values()] and any(ours), (ours, theirs)
    cost = sum(row["priced_cost_usd"] for row in rows)
    difference = cost - theirs.get("totalCost", theirs.get("costUSD"))
    amount(f"{provider}: equal tokens; the costs differ by", difference, "USD")


def same_totals():
    """On runs of the real CLIs, and on rollouts as present and older releases write them."""
    with fresh_world() as world:
        world.enable()
        world.ask("claude", "RUN:true", "--allowedTools", "Bash")
        world.ask("claude", "again", "--continue")
        world.ask("codex", "RUN:true")
        world.ask("codex", "resume", "--last", "again")
        compare_totals(world, "claude")
        compare_totals(world, "codex")
        rng = random.Random(1)
        for number in range(50):
            write_rollout(world, rng, with_records=number % 2)
        compare_totals(world, "codex")


def top():
    """With twelve accounts and five launches."""
    with fresh_world() as world:
        held = furnish(world, Size(10, 10, 5, 1000, 10_000))

        def first_frame():
            began = time.perf_counter()
            terminal = world.terminal("ctl", "top", size=(40, 80))
            while b"resets in" not in terminal.raw:
                time.sleep(0.002)
            took = (time.perf_counter() - began) * 1000
            terminal.close()
            return took

        amount("ctl top's first frame", medians({"": first_frame}, 7, 1)[""], "ms", 400)
        terminal = world.terminal("ctl", "top", size=(40, 80))
        terminal.expect("resets in")
        time.sleep(2)
        processes = psutil.Process(terminal.child.pid), world.daemons()[0]
        before = [sum(each.cpu_times()[:2]) for each in processes]
        time.sleep(20)
        own, daemon = (sum(p.cpu_times()[:2]) - b for p, b in zip(processes, before, strict=True))
        amount("its share of a core", own * 5, "%", 2)
        amount("the daemon's meanwhile", daemon * 5, "%")
        del held


def measure(world, sessions, rounds):
    ccusage = installed_ccusage()
    rng = random.Random(1)
    paths = [write_session(world, number, rng) for number in range(sessions)]
    print(f"tokens: {sessions:,} sessions, {sum(p.stat().st_size for p in paths) / 1e6:,.0f} MB")
    os.sync()
    env = {"CLAUDE_CONFIG_DIR": ",".join(str(world.dir("claude", name)) for name in ACCOUNTS)}

    def from_nothing():
        world.ctl("daemon", "stop")
        for path in world.state.glob("ledger.*"):
            path.unlink()

    # A first report starts the daemon as it ends, which must not slow the next run of either.
    theirs = command(world, str(ccusage), *CCUSAGE, env=env, before=from_nothing)
    first = command(world, "ctl", "report", before=from_nothing)
    took = medians({"ours": first, "theirs": theirs}, rounds, 0)
    amount("ccusage", took["theirs"], "ms")
    ratio("the first report, to ccusage", took["ours"], took["theirs"], 2)
    from_nothing()
    their_memory = peak_memory(world, [ccusage, *CCUSAGE], env)
    amount("its memory, to ccusage's", peak_memory(world, ["ctl", "report"]), "MB", their_memory)

    def new_turn():
        path = rng.choice(paths)
        with path.open("a") as file:
            answer = f"msg_{uuid.uuid4().hex}", [1, 2, 3, 4], MODELS[0]
            file.write(claude_answer(path.stem, world.project, time.time(), *answer))

    world.ctl("daemon", "start")
    later = {
        "a report that starts the worker": command(world, "ctl", "report")(),
        **medians(
            {
                "a later report": command(world, "ctl", "report"),
                "after a new turn": command(world, "ctl", "report", before=new_turn),
                "with options": command(world, "ctl", "report", "--by", "day,model", "--json"),
            },
            9,
        ),
    }
    for name, each in later.items():
        ratio(f"{name}, to ccusage", each, took["theirs"], 0.1)
    compare_totals(world, "claude", env)
    launches_meanwhile(world)


def launches_meanwhile(world):
    launch = command(world, "claude", "-p")
    quiet = medians({"launch": launch, "floor": command(world, *FLOOR)}, 50)
    busy = []
    while len(busy) < 200:
        for path in world.state.glob("ledger.sqlite*"):
            path.unlink()
        report = world.start("ctl", "report", stdout=subprocess.DEVNULL)
        while report.poll() is None:
            busy.append(launch())
    ratio(
        "a launch during a first report, to a quiet one", statistics.median(busy), quiet["launch"]
    )
    ratio("its 99th percentile", statistics.quantiles(busy, n=100)[-1], quiet["launch"], 3)
    daemon = world.daemons()[0]
    amount("the daemon's memory", daemon.memory_info().rss / 1e6, "MB", 60)
    amount("its worker's", sum(each.memory_info().rss for each in daemon.children()) / 1e6, "MB")


def at_size(sessions, rounds):
    with fresh_world() as world:
        measure(world.enable(*ACCOUNTS[1:]).stand_in(STAND_IN), sessions, rounds)


def run():
    at_size(1500, 5)
    same_totals()
    top()


def run_large():
    at_size(15_000, 1)
