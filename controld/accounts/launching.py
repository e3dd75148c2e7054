"""What sharing and the footer add to a launch's arguments. It costs a few stats at most."""

import os

from controld.accounts.registry import Registry
from controld.model import Account, Invocation
from controld.providers import PROVIDERS
from controld.store.places import Places
from shim import Refusal


def footer_marker(places: Places, provider: str) -> str:
    """The footer is installed while this file exists."""
    return f"{places['data']}/{provider}-footer"


def memory_source(registry: Registry, account: Account) -> Account | None:
    """The account that holds this one's project memory, if that is another."""
    holder, seen = account, {account.key}
    while True:
        source = registry.named(holder.provider, holder.source)
        if not source or source.key in seen or not shares_memory(holder):
            return None if holder is account else holder
        holder = source
        seen.add(source.key)


def shares_memory(account: Account) -> bool:
    if "history" in account.share and "memory" not in account.share:
        # History may have been withheld, and the memory is then the account's own.
        folder = PROVIDERS[account.provider].sharing.entries("history")[0].rstrip("/")
        return os.path.islink(f"{account.dir}/{folder}")
    return "memory" in account.share


def adjusted(
    registry: Registry, account: Account, call: Invocation, args: list[str], cwd: str | None
) -> tuple[list[str], list[str]]:
    """The arguments for a launch on this account, and the lines to say about them."""
    if call.kind == "command":
        return args, []
    sharing, say = PROVIDERS[account.provider].sharing, []
    source = memory_source(registry, account) if account.share else None
    if source and cwd:
        try:
            args = sharing.with_memory(args, account, source, cwd)
        except Refusal as refusal:
            if "memory" in account.share:
                say.append(f"this run does not use {source.name}'s memory, because {refusal}.")
    places = registry.places
    if call.kind == "terminal" and os.path.exists(footer_marker(places, account.provider)):
        args = sharing.with_footer(args, call, account, places["state"])
    return args, say
