"""What the commands that change the config have in common."""

import contextlib
import os
from collections.abc import Iterator

from controld import system
from controld.accounts.registry import Registry
from controld.ctl import connection
from controld.model import Account
from controld.providers import PROVIDERS
from controld.store import config, editing
from shim import Refusal


def registry() -> Registry:
    return Registry(connection.places()).refresh()


@contextlib.contextmanager
def editing_config() -> Iterator[tuple[Registry, editing.Editor]]:
    """Reads the registry under the editor's lock, so two commands see each other's changes."""
    with editing.edit(connection.places(), PROVIDERS) as editor:
        yield registry(), editor


def rule_names(registry: Registry, editor: editing.Editor, text: str) -> dict[str, str]:
    """What a binding or a default holds, by provider, for the name of an account or a pool."""
    names = registry.pool_providers(text)
    if names:
        return names
    accounts = registry.resolve(text)
    for account in accounts:
        editor.account(account)
    return {account.provider: account.name for account in accounts}


def label(account: Account) -> str:
    return f"{PROVIDERS[account.provider].label} account {account.name}"


def full_path(text: str) -> str:
    try:
        return os.path.abspath(config.expand(text, connection.places()["home"]))
    except FileNotFoundError:
        raise Refusal("the working directory is gone. Change to one that exists.") from None


def running_on(account: Account) -> list[str]:
    launches = connection.ask("ps")["launches"]
    return [
        each["id"]
        for each in launches
        if (each["provider"], each["account"]) == (account.provider, account.name)
    ]


def tmux_alive(session: str) -> bool:
    """`session` is a value of $TMUX: the server's socket, its pid and the session's number."""
    fields = session.rsplit(",", 2)
    return len(fields) > 1 and fields[1].isdecimal() and system.exists(int(fields[1]))
