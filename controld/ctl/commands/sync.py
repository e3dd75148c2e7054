"""Link what each account shares, and report what differs. Nothing of its own is overwritten.

With --share, the account (or without NAME, every adopted one) shares these items from now on."""

import argparse

import msgspec
from msgspec.structs import replace

from controld.accounts import sharing
from controld.accounts.registry import Registry
from controld.ctl import config_edits, options, output, shares
from controld.model import Account
from shim import Refusal


def configure(parser: argparse.ArgumentParser) -> None:
    options.with_account(parser, nargs="?")
    shares.with_options(parser)
    parser.add_argument("--dry-run", action="store_true", help="show the plan, and change nothing")
    options.with_json(parser)


def pairs(registry: Registry, args: argparse.Namespace) -> list[tuple[Account, Account]]:
    """Each source, and each target as it is to be."""
    sources = (
        {account.provider: account for account in registry.resolve(args.source)}
        if args.source
        else None
    )
    found = []
    for target in (
        registry.resolve(args.name) if args.name else filter(registry.adopted, registry.all())
    ):
        source = (
            registry.named(target.provider, target.source)
            if sources is None
            else sources.get(target.provider)
        )
        if not source and sources is None:
            raise Refusal(
                f'{target.name} shares with "{target.source}", which is gone. '
                "Name another with --from."
            )
        if source and source.key != target.key:
            items = (
                () if args.share == () else tuple(dict.fromkeys(target.share + (args.share or ())))
            )
            found.append((source, replace(target, share=items, source=source.name)))
    return found


def run(args: argparse.Namespace) -> None:
    if args.dry_run:
        chosen = pairs(config_edits.registry(), args)
    else:
        with config_edits.editing_config() as (registry, editor):
            chosen = pairs(registry, args)
            for source, target in chosen:
                if args.share is not None or (args.source and target.share):
                    editor.account(source)
                    editor.account(target)
    rows = []
    for source, target in chosen:
        steps = sharing.plan(source, target, target.share)
        if not args.dry_run:
            sharing.apply(steps)
        steps += sharing.unlinkable(source, target) if target.share else []
        rows += [
            {"provider": target.provider, "account": target.name} | msgspec.structs.asdict(step)
            for step in steps
        ]
        if not args.json:
            shares.tell(target, steps, done=not args.dry_run)
    sharing_any = any(target.share for _, target in chosen)
    idle = (
        "Everything is up to date."
        if sharing_any
        else "Nothing is shared. To start: ctl sync --share setup"
    )
    output.report(args, {"steps": rows}, "" if rows else idle)
