"""Make a dir for a new account, or adopt one that exists, and sign in with the official CLI.

What it can share with another account:
  setup        instructions, skills, agents, commands and rules
  preferences  theme, keys, status line, model and permissions
  plugins      marketplaces and plugins
  mcp          MCP servers, without their sign-ins *
  memory       Claude's project memory, without the conversations *
  settings     the whole settings file, with hooks *
  history      conversations, with project memory *

* can carry an employer's or a client's secrets"""

import argparse
import os

from msgspec.structs import replace

from controld import system
from controld.accounts import logins, sharing
from controld.accounts.copying import Copier
from controld.accounts.registry import Registry
from controld.ctl import (
    config_edits,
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
from controld.spelling import fold, quote
from controld.text import tilde
from shim import Refusal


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
    return shares.ask_items(source, account)


def offer_status_lines(registry: Registry, provider: Provider, account: Account) -> None:
    """With a second account it starts to matter which one is in use."""
    question = f"Show the account and its limits in {provider.label}'s status line?"
    is_installed = statuslines.installed(registry.places, provider, account)
    if not is_installed and output.confirm(question, True):
        statuslines.install(registry, provider, registry.of(provider.name))
    question = "Label each tmux pane with its account?"
    if statuslines.could_use_pane_label(registry.home) and output.confirm(question, True):
        statuslines.install_pane_label(registry.home)


def show_account(registry: Registry, account: Account, source: Account, new: bool) -> None:
    provider = PROVIDERS[account.provider]
    try:
        if statuslines.installed(registry.places, provider, source):
            statuslines.install(registry, provider, [account])
        known = [each for each in registry.of(provider.name) if registry.referenced(each)]
        if new and len(known) == 2:
            offer_status_lines(registry, provider, account)
    except Refusal as refusal:  # The sign-in matters more, and is still to come.
        output.line(f"The status line was not installed: {refusal}")


def share(registry: Registry, account: Account, source: Account, confirmed: list[str]) -> None:
    copier = Copier(registry, source, account)
    shares.check_confirmed(confirmed, [copier])
    shares.ask_about_servers(copier, again=False)
    steps = sharing.update(copier, dry_run=False)
    shares.tell(account, steps + sharing.missing(copier.reader, source, account))


def make_signed_in(registry: Registry, account: Account, device: bool) -> None:
    may_be_signed_in = logins.sign_in_state(registry, account).signed_in is not False
    if may_be_signed_in and signin.ask_cli(registry, account):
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
    items = items_for(args, account, source, new)
    if items:
        account = replace(account, share=shares.joined(account, items), source=source.name)
    # A misspelt server stops the command before anything is made.
    shares.check_confirmed(args.confirm, [Copier(registry, source, account)])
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
        share(registry, account, source, args.confirm)
    show_account(registry, account, source, new)
    if pool:
        output.line(pools.promise(pool))
    if not args.no_login:
        make_signed_in(registry, account, args.device_auth)
