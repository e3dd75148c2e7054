"""The command line of bin/explore."""

import argparse
import collections
import dataclasses
import functools
import itertools
import os
import random
import shlex
import sys
import tempfile
import time
from pathlib import Path

from tests.rig.world import PROVIDERS

from .homes import Setup, Violation
from .runs import actions_of, random_steps, shorten, take

HOMES = ("auto", "offer", "unpooled")


def words(text):
    return text.replace(",", " ").split()


def make_parser():
    parser = argparse.ArgumentParser("bin/explore", description="Random walks over a real CLI.")
    add = parser.add_argument
    add("provider", choices=PROVIDERS)
    add("--headless", action="store_true", help="walk over headless runs and their flags")
    add("--home", choices=HOMES, help="default: the seed decides")
    add("--steps", type=int, default=100, help="steps in all (default: 100)")
    add("--length", type=int, default=25, help="steps in one walk (default: 25)")
    add("--seed", type=int, help="the first walk's seed; later walks count up (default: random)")
    add("--only", type=words, metavar="ACTIONS", help="use these actions alone")
    add("--without", type=words, default=[], metavar="ACTIONS", help="leave these actions out")
    add("--list", action="store_true", help="list the actions")
    add("--replay", type=words, metavar="STEPS", help="take exactly these steps")
    add("--shorten", type=int, metavar="N", help="replays for each failure (default: 12, or 0)")
    add("--checkout", type=Path, help="test the turnout in this checkout's .venv")
    add("--no-hooks", action="store_true", help="set Claude's disableAllHooks")
    add("--verbose", action="store_true", help="print each step, and the screens at a failure")
    return parser


def check_options(parser, options, table):
    if options.length < 1 or options.steps < 1:
        parser.error("--steps and --length must be 1 or more")
    if options.checkout and not (options.checkout / ".venv/bin/ctl").exists():
        parser.error(f"{options.checkout} has no .venv/bin/ctl. Run its bin/setup.")
    for name in [*(options.only or []), *options.without]:
        if name not in table:
            parser.error(f"there is no action {name}. --list shows them.")
    for step in options.replay or []:
        name, _, choice = step.partition(":")
        if name not in table or choice not in (table[name].choices or [""]):
            parser.error(f"there is no step {step}. --list shows the actions and their choices.")


def replay_command(setup, steps):
    argv = ["bin/explore", setup.provider, "--home", setup.home]
    if clis := os.environ.get("TURNOUT_TEST_CLIS"):
        argv = ["env", f"TURNOUT_TEST_CLIS={clis}", *argv]
    if setup.headless:
        argv.append("--headless")
    if not setup.hooks:
        argv.append("--no-hooks")
    if setup.checkout:
        argv += ["--checkout", str(setup.checkout)]
    return shlex.join([*argv, "--replay", " ".join(steps)])


def report_failure(setup, result, options):
    print(f"  {result.failure}\n  all steps: {' '.join(result.steps)}")
    default = 0 if options.replay is not None else 12
    attempts = default if options.shorten is None else options.shorten
    if isinstance(result.failure, Violation):
        shortest = shorten(result, functools.partial(take, setup), attempts)
        if shortest is not result:
            result = shortest
            print(f"  shortened: {result.failure}")
    print(f"  replay: {replay_command(setup, result.steps)}")
    if options.verbose:
        print(result.scene)


def report_totals(tally, seconds):
    for name, count in sorted(tally.items()):
        print(f"{count:6} {name}")
    asked, made = tally["idle switches asked"], tally["idle switches made"]
    if asked:
        print(f"{made / asked:.0%} of the switches asked of an idle session went through.")
    print(f"It took {seconds:.0f} s.")


def explore(setup, table, options):
    """Takes walks until they add up to the steps asked for, and gives their totals."""
    tally = collections.Counter()
    first = random.randrange(10**6) if options.seed is None else options.seed
    on_step = (lambda step: print(f"  {step}")) if options.verbose else lambda step: None
    for seed in itertools.count(first):
        if options.replay is None:
            count = min(options.length, options.steps - tally["steps"])
            steps, label = random_steps(seed, count, table), f"seed {seed}"
            setup = dataclasses.replace(setup, home=options.home or HOMES[seed % len(HOMES)])
        else:
            steps, label = options.replay, "replay"
        result = take(setup, steps, on_step)
        outcome = "passed"
        if result.failure:
            outcome = "failed" if isinstance(result.failure, Violation) else "inconclusive"
        print(f"{label}, {setup.home} home, {len(result.steps)} steps: {outcome}")
        tally.update(result.tally)
        tally.update({"steps": len(result.steps), f"walks {outcome}": 1})
        if result.failure:
            report_failure(setup, result, options)
        if options.replay is not None or not result.steps or tally["steps"] >= options.steps:
            break
    return tally


def main():
    sys.stdout.reconfigure(line_buffering=True)
    parser = make_parser()
    options = parser.parse_args()
    checkout = options.checkout and options.checkout.resolve()
    setup = Setup(
        options.provider, options.home or "auto", options.headless, not options.no_hooks, checkout
    )
    table = actions_of(setup)
    check_options(parser, options, table)
    if options.list:
        for name, action in table.items():
            print(f"{name}:{'|'.join(action.choices)}" if action.choices else name)
        return 0
    names = set(options.only or table) - set(options.without)
    table = {name: action for name, action in table.items() if name in names}
    began = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="turnout-explore-") as cache:
        tally = explore(dataclasses.replace(setup, cache=Path(cache)), table, options)
    report_totals(tally, time.monotonic() - began)
    if tally["walks failed"]:
        return 1
    return 3 if tally["walks inconclusive"] else 0


if __name__ == "__main__":
    sys.exit(main())
