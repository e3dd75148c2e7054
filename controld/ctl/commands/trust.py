"""Open the trust dialog of each account that may take work here and has not trusted the folder.

A switch to such an account would stop at that dialog. You answer it: turnout never does."""

import argparse
import os
import subprocess
import sys

from controld.accounts import commands, trust
from controld.accounts.registry import Registry
from controld.ctl import config_edits, connection, output
from controld.model import Account
from controld.providers import PROVIDERS
from controld.text import tilde
from shim import Refusal


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dir", metavar="DIR", nargs="?", default=".", help="default: this one")


def candidates(registry: Registry, directory: str) -> list[Account]:
    """The accounts that launches here would get, and the other members of their pools."""
    found = []
    for row in connection.ask("which", cwd=directory)["providers"]:
        if row.get("refused"):
            output.line(f"{row['provider']} is left out: {row['refused']}")
        account = registry.named(row["provider"], row.get("account") or "")
        if account:
            pool = None if row["strict"] else registry.pools.get(account.key)
            found += registry.members(pool, account.provider) if pool else [account]
    return found


def open_dialog(registry: Registry, account: Account, directory: str) -> bool:
    """Whether the user trusted the folder. The exit status does not say, so the record is read."""
    provider = PROVIDERS[account.provider]
    dialog = provider.sharing.trust_dialog()
    cli = commands.official_cli(registry, account, os.environ)
    output.line(f"Opening the dialog of {config_edits.label(account)}. {dialog.afterwards}")
    # The CLI takes the whole screen, and so hides which account is asking.
    if not output.confirm("Go on?", True):
        return False
    sys.stdout.flush()
    env = cli.env | dialog.env | {"PWD": directory}
    subprocess.call([*cli.argv, *dialog.args], env=env, cwd=directory)
    return provider.profile.trusts(account, directory)


def run(args: argparse.Namespace) -> int:
    directory = os.path.realpath(config_edits.full_path(args.dir))
    if not os.path.isdir(directory):
        raise Refusal(f"{tilde(directory)} is no directory. Name one that exists.")
    registry, where = config_edits.registry(), tilde(directory)
    accounts = candidates(registry, directory)
    for provider in dict.fromkeys(account.provider for account in accounts):
        if not trust.can_be_trusted(registry, provider, directory):
            label = PROVIDERS[provider].label
            output.line(f"{label} asks about {where} at every start. Work in a folder below it.")
    stalling = trust.stalling(registry, accounts, directory)
    if stalling and not output.interactive():
        names = ", ".join(account.full_name for account in stalling)
        raise Refusal(f"{where} is not trusted by {names}. Run this in a terminal, to be asked.")
    if not stalling:
        output.line(f"No account has a dialog to answer for {where}.")
    status = 0
    for account in stalling:
        # Accounts that share their settings may share their trust too.
        already = PROVIDERS[account.provider].profile.trusts(account, directory)
        if already or open_dialog(registry, account, directory):
            output.line(f"{config_edits.label(account)} trusts {where}.")
        else:
            output.line(f"{config_edits.label(account)} has not trusted {where}.")
            status = 1
    return status
