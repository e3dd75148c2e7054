"""Update what each account shares, and report what differs. Nothing of its own is overwritten.

With --share, the account (or without NAME, every adopted one) shares these items from now on.
MCP servers and most preferences then follow by themselves. Plugins, the model, the status line's
command and whatever widens permissions change only when you run this."""

import argparse

import msgspec
from msgspec.structs import replace

from controld.accounts import copying, sharing
from controld.accounts.copying import Copier, Reader
from controld.accounts.registry import Registry
from controld.ctl import connection, options, output, shares
from controld.model import Account
from shim import Refusal


def configure(parser: argparse.ArgumentParser) -> None:
    options.with_account(parser, nargs="?")
    shares.with_options(parser)
    parser.add_argument(
        "--once",
        action="store_true",
        help="copy what NAME lacks of these items, as its own, and share nothing from now on",
    )
    parser.add_argument("--dry-run", action="store_true", help="show the plan, and change nothing")
    options.with_json(parser)


def source_of(registry: Registry, target: Account, given: str | None) -> Account | None:
    """None where --from names no account of the target's provider."""
    if given:
        named = registry.resolve(given)
        return next((each for each in named if each.provider == target.provider), None)
    source = registry.named(target.provider, target.source)
    if not source:
        raise Refusal(
            f'{target.name} shares with "{target.source}", which is gone. Name another with --from.'
        )
    return source


def copiers(registry: Registry, args: argparse.Namespace) -> list[Copier]:
    """One for each account to update, which it holds as that account is to be."""
    targets = registry.resolve(args.name) if args.name else filter(registry.adopted, registry.all())
    found, reader = [], Reader()
    for target in targets:
        source = source_of(registry, target, args.source)
        if not source or source.key == target.key:
            continue
        if args.once or args.share == ():
            target = replace(target, share=())
        target = replace(target, share=shares.joined(target, args.share or ()), source=source.name)
        copier = Copier(registry, source, target, reader, args.once)
        copier.restored = args.share or ()
        found.append(copier)
    if args.name and (args.share or args.source) and not found:
        raise Refusal(
            f"{args.name} can share only with another account of the same provider. "
            "Name one with --from."
        )
    shares.check_confirmed(args.confirm, found)
    return sharing.upstream_first(found)


def recorded_copiers(args: argparse.Namespace) -> list[Copier]:
    """Also writes what is shared from now on into the config."""
    from controld.ctl import config_edits  # Its TOML editor would slow every plain `ctl sync`.

    with config_edits.editing_config() as (registry, editor):
        found = copiers(registry, args)
        for copier in found:
            if copier.circle():
                continue  # On record, it would also stop the sharing that works now.
            if args.share is not None or copier.target.share:
                editor.account(copier.source)
                editor.account(copier.target)
    return found


def run(args: argparse.Namespace) -> int:
    if args.once and not (args.name and args.share and set(args.share) <= set(copying.ITEMS)):
        args.parser.error(f"--once needs NAME, and --share with {', '.join(copying.ITEMS)}")
    changes_config = args.share is not None or args.source
    if changes_config and not args.dry_run and not args.once:
        chosen = recorded_copiers(args)
    else:
        chosen = copiers(Registry(connection.places()).refresh(), args)
    rows = []
    for copier in chosen:
        source, target = copier.source, copier.target
        if not args.json and not args.dry_run:
            shares.ask_about_servers(copier, again="mcp" in (args.share or ()))
        steps = sharing.update(copier, args.dry_run)
        if target.share and not args.once:
            steps += sharing.missing(copier.reader, source, target)
        whose = {"provider": target.provider, "account": target.name}
        rows += [whose | msgspec.structs.asdict(step) for step in steps]
        if not args.json:
            shares.tell(target, steps, args.dry_run)
    if rows:
        summary = ""
    elif args.share == ():
        verb = "would stop" if args.dry_run else "has stopped"
        summary = f"Sharing {verb}. Links and copies stay."
    elif any(copier.target.share for copier in chosen):
        summary = "Everything is up to date."
    else:
        summary = "Nothing is shared. To start: ctl sync --share defaults"
    output.report(args, {"steps": rows}, summary)
    return int(any(row["action"] == "failed" for row in rows))
