"""What the commands that change the config have in common."""

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from controld import system
from controld.accounts.registry import Registry
from controld.ctl import connection
from controld.model import Account
from controld.providers import PROVIDERS
from controld.store import config
from shim import Refusal

if TYPE_CHECKING:
    from controld.store.editing import Editor


def registry() -> Registry:
    return Registry(connection.places()).refresh()


@contextlib.contextmanager
def editing_config() -> Iterator[tuple[Registry, "Editor"]]:
    """The registry is read under the editor's lock, so that two commands at once see each other's work."""
    from controld.store import editing  # Only those that write pay for tomlkit.

    with editing.edit(connection.places(), PROVIDERS) as editor:
        yield registry(), editor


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
    pid = session.rsplit(",", 2)[1:2]
    return bool(pid) and pid[0].isdecimal() and system.exists(int(pid[0]))
