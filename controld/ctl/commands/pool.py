"""A pool is a set of your own accounts between which work may move.
Nothing moves by itself outside one.

  ctl pool                         list the pools
  ctl pool personal main spare     set a pool's members, in order
  ctl pool personal --mode auto    change it

Modes:
  manual  nothing moves by itself, and a session can be switched in place
  offer   a launch falls back, and a session at a limit is offered a switch (the default)
  auto    as offer, and a session or a headless run at a limit goes on under the next account

One model's own limit only gives a session an offer, unless the pool has --model-limits."""

import argparse
from typing import get_args

from msgspec.structs import asdict, replace

from controld.accounts.registry import Registry
from controld.ctl import config_edits, options, output, pools
from controld.ctl.output import screen
from controld.model import THRESHOLD, Mode, Pool
from controld.protocol import Reply
from controld.spelling import fold, quote
from shim import Refusal


def percent(text: str) -> float:
    value = float(text.removesuffix("%"))
    if not 1 <= value <= 100:
        raise argparse.ArgumentTypeError("must be from 1 to 100")
    return value


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pool", metavar="POOL", nargs="?")
    options.with_account(parser, "names", nargs="*", default=[])
    parser.add_argument("--mode", type=str.lower, choices=get_args(Mode))
    parser.add_argument(
        "--threshold",
        type=percent,
        metavar="N",
        help=f"fall back from N%% on (default: {THRESHOLD})",
    )
    parser.add_argument(
        "--model-limits",
        action=argparse.BooleanOptionalAction,
        help="let one model's limit move work, as the whole account's does",
    )
    parser.add_argument("--delete", action="store_true", help="dissolve the pool")
    options.with_json(parser)


def existing(registry: Registry, name: str) -> Pool:
    pool = registry.config.pools.get(fold(name))
    if pool:
        return pool
    raise Refusal(f'no pool "{name}". Make it with: ctl pool {quote(name)} NAME NAME...')


def change(args: argparse.Namespace) -> None:
    with config_edits.editing_config() as (registry, editor):
        accounts = [account for name in args.names for account in registry.resolve(name)]
        if accounts:
            pool = pools.with_members(registry, args.pool, accounts, keep=False)
        else:
            pool = existing(registry, args.pool)
        for account in accounts:
            editor.account(account)
        given = {"mode": args.mode, "threshold": args.threshold, "model_limits": args.model_limits}
        changes = {name: value for name, value in given.items() if value is not None}
        editor.pool(replace(pool, **changes))


def dissolve(args: argparse.Namespace) -> None:
    with config_edits.editing_config() as (registry, editor):
        pool = existing(registry, args.pool)
        rules = [rule for _, name, rule in registry.config.uses() if fold(name) == fold(pool.name)]
        if rules:
            raise Refusal(f"pool {pool.name} is used by {rules[0]}. Change that first.")
        editor.put("pools", pool.name, value=None)
    output.report(args, {"pools": []}, screen.paint(f"Pool {pool.name} is dissolved."))


def notes(registry: Registry, pool: Pool) -> list[str]:
    lines = [pools.promise(pool)]
    if pool.model_limits:
        lines.append("One model's limit counts as the account's, for work that uses that model.")
    return [*lines, *pools.differences(registry, pool)]


def describe(row: Reply) -> str:
    members = [f"  {provider}: {', '.join(names)}" for provider, names in row["members"].items()]
    return "\n".join(
        [screen.paint(row["name"], bold=True), *map(screen.paint, members + row["notes"])]
    )


def report(args: argparse.Namespace) -> None:
    registry = config_edits.registry()
    shown = [existing(registry, args.pool)] if args.pool else registry.config.pools.values()
    rows = [asdict(pool) | {"notes": notes(registry, pool)} for pool in shown]
    text = (
        "\n\n".join(map(describe, rows))
        or "There is no pool, so nothing moves by itself. See: ctl pool --help"
    )
    output.report(args, {"pools": rows}, text)


def run(args: argparse.Namespace) -> None:
    changing = bool(args.names or args.mode or args.threshold) or args.model_limits is not None
    if (changing or args.delete) and not args.pool:
        args.parser.error("name the POOL")
    if changing and args.delete:
        args.parser.error("either change the pool or --delete it")
    if args.delete:
        dissolve(args)
        return
    if changing:
        change(args)
    report(args)
