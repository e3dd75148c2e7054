"""A pool is a set of your own accounts between which work may move. Nothing moves by itself outside one.

  ctl pool                         list the pools
  ctl pool personal main spare     set a pool's members, in order
  ctl pool personal --mode auto    change it

Modes:
  manual  nothing moves by itself, and a session can be switched in place
  offer   a launch falls back, and a session at a limit is offered a switch (the default)
  auto    besides, a session or a headless run at a limit goes on under the next account"""

import argparse
from typing import get_args

from msgspec.structs import replace

from controld.accounts.registry import Registry
from controld.ctl import changes, pools, show
from controld.model import Mode, Pool
from controld.protocol import Reply
from controld.words import fold, quote
from shim import Refusal


def percent(text: str) -> float:
    if not 1 <= (value := float(text.removesuffix("%"))) <= 100:
        raise argparse.ArgumentTypeError("must be from 1 to 100")
    return value


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pool", metavar="POOL", nargs="?")
    show.with_account(parser, "names", nargs="*", default=[])
    parser.add_argument("--mode", type=str.lower, choices=get_args(Mode))
    parser.add_argument("--threshold", type=percent, metavar="N", help="fall back from N percent on (default: 98)")
    parser.add_argument("--delete", action="store_true", help="dissolve the pool")
    show.with_json(parser)


def existing(registry: Registry, name: str) -> Pool:
    if pool := registry.config.pools.get(fold(name)):
        return pool
    raise Refusal(f'no pool "{name}". Make it with: ctl pool {quote(name)} NAME NAME...')


def render(reply: Reply) -> str:
    blocks = []
    for row in reply["pools"]:
        members = [f"  {provider}: {', '.join(names)}" for provider, names in row["members"].items()]
        blocks.append("\n".join([show.paint(row["name"], bold=True), *map(show.paint, members + row["notes"])]))
    return "\n\n".join(blocks) or "There is no pool, so nothing moves by itself. See: ctl pool --help"


def run(args: argparse.Namespace) -> None:
    changing = bool(args.names or args.mode or args.threshold)
    if ((changing or args.delete) and not args.pool) or (changing and args.delete):
        args.parser.error("name the POOL, and either change it or --delete it")
    if changing or args.delete:
        with changes.editing_config() as (registry, editor):
            accounts = [account for name in args.names for account in registry.resolve(name)]
            pool = (
                pools.with_members(registry, args.pool, accounts, keep=False)
                if accounts
                else existing(registry, args.pool)
            )
            for account in accounts:
                editor.account(account)
            if args.delete:
                editor.put("pools", pool.name, value=None)
            else:
                editor.pool(replace(pool, mode=args.mode or pool.mode, threshold=args.threshold or pool.threshold))
    if args.delete:
        return show.report(args, {"pools": []}, lambda _: show.paint(f"Pool {pool.name} is dissolved."))
    registry, rows = changes.registry(), []
    for pool in [existing(registry, args.pool)] if args.pool else registry.config.pools.values():
        notes = [pools.promise(pool), *pools.differences(registry, pool)]
        rows.append(
            {"name": pool.name, "members": pool.members, "mode": pool.mode, "threshold": pool.threshold, "notes": notes}
        )
    return show.report(args, {"pools": rows}, render)
