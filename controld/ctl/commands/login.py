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


def needs_sign_in(registry: Registry, account: Account) -> bool:
    state = logins.sign_in_state(registry, account)
    return bool(state.fault) or state.signed_in is False


def one_of(registry: Registry, accounts: list[Account]) -> Account:
    """Where both providers have an account of this name, the one that needs to sign in."""
    needy = [account for account in accounts if needs_sign_in(registry, account)]
    if len(accounts) > 1 and len(needy) != 1:
        raise Refusal(f"say which one: {' or '.join(map(logins.remedy, accounts))}")
    return (needy or accounts)[0]


def guard_revocation(registry: Registry, account: Account, force: bool) -> None:
    label = PROVIDERS[account.provider].label
    warning = f"{label} revokes the login of {account.name} as soon as a new sign-in starts"
    running = config_edits.running_on(account)
    if running:
        raise Refusal(
            f"{warning}, and launches are running on it ({', '.join(running)}). Quit them first."
        )
    if force or logins.sign_in_state(registry, account).signed_in is False:
        return
    if not output.confirm(f"{warning}. Go on?", False):
        raise Refusal(f"{warning}. To go on, add --force.")


def accept_current_logins(registry: Registry, accounts: list[Account]) -> None:
    signed_in = [account for account in accounts if signin.ask_cli(registry, account) is not False]
    if not signed_in:
        first = accounts[0]
        raise Refusal(f"{first.name} holds no login to accept. Run: {logins.remedy(first)}")
    for account in signed_in:
        logins.accept(registry, account)
        signin.announce(registry, account)


def run(args: argparse.Namespace) -> None:
    with config_edits.editing_config() as (registry, editor):
        accounts = registry.resolve(args.name)
        accounts = accounts if args.accept else [one_of(registry, accounts)]
        for account in accounts:
            editor.account(account)
    registry.refresh()
    if args.accept:
        accept_current_logins(registry, accounts)
        return
    if PROVIDERS[accounts[0].provider].login_revokes:
        guard_revocation(registry, accounts[0], args.force)
    signin.need_terminal(args.device_auth, "--device-auth")
    signin.sign_in(registry, accounts[0], args.device_auth)
