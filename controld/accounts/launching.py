"""What shared memory, the footer and folder trust add to a launch. It costs a few stats."""

import os

from controld.accounts import trust
from controld.accounts.registry import Registry
from controld.model import Account, Receipt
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


class Additions:
    def __init__(self, registry: Registry) -> None:
        self._registry, self._reminder = registry, trust.Reminder()

    def for_launch(self, receipt: Receipt, args: list[str]) -> tuple[list[str], list[str]]:
        """The arguments for this attempt, and the lines to say before it starts."""
        registry, cwd = self._registry, receipt.cwd
        account = registry.by_key.get(receipt.key or "")
        if not account or receipt.kind == "command" or receipt.origin == "override":
            return args, []
        sharing, say = PROVIDERS[account.provider].sharing, []
        source = memory_source(registry, account) if account.share else None
        if source and cwd:
            try:
                args = sharing.with_memory(args, account, source, cwd)
            except Refusal as refusal:
                # With shared history the memory is still the source's, and Claude asks to write it.
                if "history" not in account.share:
                    say.append(f"this run does not use {source.name}'s memory, because {refusal}.")
        if receipt.kind == "terminal":
            if os.path.exists(footer_marker(registry.places, account.provider)):
                args = sharing.with_footer(args, account, registry.places["state"])
            if receipt.wrapped and not receipt.only:
                say += self._reminder.lines(registry, account, cwd)
        return args, say
