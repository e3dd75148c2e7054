"""Make a dir for a new account, or adopt one that exists, and sign in with the official CLI.

What can be shared, by links to another account's files:
  setup     instructions, skills, agents, commands and rules
  settings  settings, with their hooks
  history   conversations, with project memory"""

import argparse
import os

from msgspec.structs import replace

from controld import system
from controld.accounts import logins, sharing
from controld.accounts.registry import Registry
from controld.ctl import (
    config_edits,
    connection,
    options,
    output,
    pools,
    shares,
    signin,
    statuslines,
)
from controld.model import STANDARD, Account, Pool, ShareItem
from controld.providers import PROVIDERS, provider_named
from controld.providers.interface import Provider
from controld.rules import names
from controld.text import fold, quote, tilde
from shim import Refusal

QUESTIONS: dict[ShareItem, tuple[str, bool]] = {
    "setup": ("instructions, skills, agents, commands and rules", True),
    "settings": ("settings, with their hooks", False),
    "history": ("conversations and project memory", False),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("provider", type=str.lower, choices=list(PROVIDERS))
    parser.add_argument("name", metavar="NAME", help="what to call it")
    parser.add_argument("--dir", help="its config dir (default: ~/.PROVIDER-NAME)")
    parser.add_argument("--no-login", action="store_true", help="do not sign in")
    options.with_device_auth(parser)
    shares.with_options(parser)
    parser.add_argument("--pool", help="put it in this pool")


def placed(registry: Registry, provider: Provider, name: str, given: str | None) -> Account:
    """The account as it will be. Nothing is made yet."""
    listed = registry.accounts[provider.name]
    known = listed.get(fold(name))
    if known and not given:
        return known
    directory = (
        config_edits.full_path(given) if given else f"{provider.standard_in(registry.home)}-{name}"
    )
    account = registry.at(provider, name, directory)
    if known and known.real == account.real:
        return known
    names.check(name, [*listed, *registry.config.pools])
    for other in registry.all():
        if other.real == account.real and (
            other.provider != provider.name or registry.referenced(other)
        ):
            remedy = (
                f"Choose another dir, or run: ctl rename {quote(other.full_name)} {quote(name)}"
            )
            raise Refusal(f"{tilde(directory)} is the dir of {config_edits.label(other)}. {remedy}")
        if other.real != account.real and system.nested(other.real, account.real):
            whose = config_edits.label(other)
            raise Refusal(
                f"{tilde(directory)} is inside the dir of {whose}, or holds it. Choose another."
            )
    if os.path.lexists(directory) and not os.path.isdir(directory):
        raise Refusal(f"{tilde(directory)} is no directory. Choose another with --dir.")
    return account


def pool_for(
    registry: Registry, args: argparse.Namespace, account: Account, source: Account, new: bool
) -> Pool | None:
    if args.pool:
        return pools.with_members(registry, args.pool, [account], keep=True)
    question = f"When {source.name} or {account.name} reaches a limit, may work move to the other?"
    if not new or account.key == source.key or not output.confirm(question, False):
        return None
    taken = [*registry.config.pools, *(each.name for each in registry.all()), account.name]
    existing = registry.pools.get(source.key)
    name = existing.name if existing else names.unused(["personal"], taken)
    return pools.with_members(registry, name, [source, account], keep=True)


def items_for(
    args: argparse.Namespace, account: Account, source: Account, new: bool
) -> tuple[ShareItem, ...]:
    if source.key == account.key:
        return ()
    if args.share is not None or not new:
        return tuple(args.share or ())
    questions = (
        (item, f"Share {source.name}'s {what}?", default)
        for item, (what, default) in QUESTIONS.items()
    )
    return tuple(item for item, question, default in questions if output.confirm(question, default))


def make_signed_in(registry: Registry, account: Account, device: bool) -> None:
    if logins.sign_in_state(registry, account).signed_in is not False and signin.ask_cli(
        registry, account
    ):
        signin.announce(registry, account)
    else:
        signin.need_terminal(device, "--no-login")
        signin.sign_in(registry, account, device)


def run(args: argparse.Namespace) -> None:
    provider, registry = provider_named(args.provider), config_edits.registry()
    account = placed(registry, provider, args.name, args.dir)
    source = registry.resolve_for(provider.name, args.source or STANDARD)
    if provider.profile.signed_in(account) is False and not args.no_login:
        signin.need_terminal(args.device_auth, "--no-login")
    new = account.key not in registry.by_key or not registry.referenced(account)
    if items := items_for(args, account, source, new):
        account = replace(
            account, share=tuple(dict.fromkeys(account.share + items)), source=source.name
        )
    pool = pool_for(registry, args, account, source, new)
    with config_edits.editing_config() as (registry, editor):
        placed(registry, provider, account.name, account.dir)
        os.makedirs(account.dir, 0o700, exist_ok=True)
        editor.account(account)
        if pool:
            for member in registry.members(pool, provider.name):
                editor.account(account if member.key == account.key else member)
            editor.pool(pool)
    account = registry.refresh().accounts[provider.name][fold(account.name)]
    output.line(f"{config_edits.label(account)} is in {tilde(account.dir)}.")
    if items:
        sharing.apply(steps := sharing.plan(source, account, account.share))
        shares.tell(account, steps + sharing.unlinkable(source, account))
    if provider.hooks and statuslines.installed(connection.places(), provider, source):
        statuslines.install(registry, provider, [account])
    if pool:
        output.line(pools.promise(pool))
    if not args.no_login:
        make_signed_in(registry, account, args.device_auth)
