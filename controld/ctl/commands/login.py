"""Sign in again with the official CLI, or accept the login that an account holds now."""

import argparse

from controld.accounts import logins
from controld.accounts.registry import Registry
from controld.ctl import config_edits, options, output, signin
from controld.model import Account
from controld.providers import PROVIDERS
from shim import Refusal


def configure(parser: argparse.ArgumentParser) -> None:
    options.with_account(parser)
    options.with_device_auth(parser)
    parser.add_argument("--force", action="store_true", help="do not ask before a login is revoked")
    parser.add_argument("--accept", action="store_true", help="keep the login that is there now")


def one_of(registry: Registry, accounts: list[Account]) -> Account:
    """Of namesakes, the one that needs it."""
    needy = [
        a
        for a in accounts
        if (standing := logins.sign_in_state(registry, a)).fault or standing.signed_in is False
    ]
    if len(accounts) > 1 and len(needy) != 1:
        raise Refusal(f"say which one: {' or '.join(map(logins.remedy, accounts))}")
    return (needy or accounts)[0]


def guard_revocation(registry: Registry, account: Account, force: bool) -> None:
    warning = f"{PROVIDERS[account.provider].label} revokes the login of {account.name} as soon as a new sign-in starts"
    if running := config_edits.running_on(account):
        raise Refusal(
            f"{warning}, and launches are running on it ({', '.join(running)}). Quit them first."
        )
    if force or logins.sign_in_state(registry, account).signed_in is False:
        return
    if not output.confirm(f"{warning}. Go on?", False):
        raise Refusal(f"{warning}. To go on, add --force.")


def run(args: argparse.Namespace) -> None:
    with config_edits.editing_config() as (registry, editor):
        accounts = registry.resolve(args.name)
        accounts = accounts if args.accept else [one_of(registry, accounts)]
        for account in accounts:
            editor.account(account)
    registry.refresh()
    if args.accept:
        if not (
            held := [
                account for account in accounts if signin.ask_cli(registry, account) is not False
            ]
        ):
            raise Refusal(
                f"{accounts[0].name} holds no login to accept. Run: {logins.remedy(accounts[0])}"
            )
        for account in held:
            logins.accept(registry, account)
            signin.announce(registry, account)
        return
    if PROVIDERS[accounts[0].provider].login_revokes:
        guard_revocation(registry, accounts[0], args.force)
    signin.need_terminal(args.device_auth, "--device-auth")
    signin.sign_in(registry, accounts[0], args.device_auth)
