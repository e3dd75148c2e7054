"""The options, questions and report that `ctl add` and `ctl sync` have in common."""

import argparse
import contextlib
import os
from collections.abc import Iterable
from typing import get_args

from controld.accounts import merging, sharing
from controld.accounts.copying import Copier
from controld.accounts.steps import Action, Step
from controld.ctl import options, output
from controld.model import Account, ShareItem
from controld.providers import PROVIDERS, mcp
from controld.text import tilde
from shim import Refusal, printable

ALL_ITEMS: tuple[ShareItem, ...] = get_args(ShareItem)
DEFAULTS: tuple[ShareItem, ...] = ("setup", "preferences", "plugins")
SENSITIVE: tuple[ShareItem, ...] = ("mcp", "memory", "settings", "history")
WORDING: dict[Action, str] = {
    "link": "linked {what} {detail}",
    "add": "added {what}",
    "change": "updated {what}",
    "remove": "removed {what}",
    "pending": "pending: {what}. {detail}",
    "failed": "failed: {what}: {detail}",
    "differs": "{what} differs: {detail}",
    "own": "not copied: {what}: {detail}",
    "unconfirmed": "not copied: {what}: {detail}",
    "withheld": "not shared: {what}: {detail}",
    "missing": "lacks {what}. Run: {detail}",
    "sign_in": "{what} may need a sign-in, which never travels. Run: {detail}",
}
DRY_RUN_WORDING: dict[Action, str] = WORDING | {
    "link": "would link {what} {detail}",
    "add": "would add {what}",
    "change": "would update {what}",
    "remove": "would remove {what}",
}


def items(text: str) -> tuple[ShareItem, ...]:
    found: list[ShareItem] = []
    for word in text.lower().replace(",", " ").split():
        if word == "defaults":
            found += DEFAULTS
        elif word in ALL_ITEMS:
            found.append(word)
        elif word != "none":
            choices = ", ".join([*ALL_ITEMS, "defaults", "none"])
            raise argparse.ArgumentTypeError(f'no item "{word}" (items: {choices})')
    return tuple(dict.fromkeys(found))


def with_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--share",
        type=items,
        metavar="ITEM,...",
        help=f"{', '.join(ALL_ITEMS)}; or defaults, which is {','.join(DEFAULTS)}; or none",
    )
    options.with_account(
        parser, "--from", dest="source", help="the account to share with (default: main)"
    )
    parser.add_argument(
        "--confirm",
        action="append",
        default=[],
        metavar="SERVER",
        help="copy this MCP server although its settings may hold a secret (repeatable)",
    )


def joined(account: Account, more: Iterable[ShareItem]) -> tuple[ShareItem, ...]:
    """What the account shares once these are added, leaving out what its CLI does not have."""
    offered = PROVIDERS[account.provider].sharing.items()
    return tuple(item for item in dict.fromkeys([*account.share, *more]) if item in offered)


def ticked(answer: str, offered: list[ShareItem]) -> tuple[ShareItem, ...]:
    """The checklist after an answer to it. Each item that is named changes sides."""
    words = answer.lower().replace(",", " ").split()
    chosen = set() if "none" in words else set(DEFAULTS)
    by_word = {str(number): item for number, item in enumerate(offered, 1)}
    by_word |= {item: item for item in offered}
    named = set()
    for word in words:
        if word in by_word:
            named.add(by_word[word])
        elif word not in ("none", "y", "yes"):
            raise ValueError(f'There is no item "{word}".')
    return tuple(item for item in offered if item in chosen ^ named)


def ask_items(source: Account, account: Account) -> tuple[ShareItem, ...]:
    """With no terminal nothing is asked, and nothing is shared."""
    if not output.interactive():
        return ()
    offered = PROVIDERS[account.provider].sharing.items()
    output.line(f"What should {account.name} share with {source.name}?")
    for number, (item, carries) in enumerate(offered.items(), 1):
        tick = "x" if item in DEFAULTS else " "
        mark = " *" if item in SENSITIVE else ""
        output.line(f"  [{tick}] {number} {item:12} {carries}{mark}")
    output.line("  * can carry an employer's or a client's secrets")
    while True:
        try:
            answer = input('Enter accepts. Or type the items to tick or untick, or "none": ')
            chosen = ticked(answer, list(offered))
        except EOFError:
            print()
            return ()
        except ValueError as error:
            print(printable(str(error)))
        else:
            output.line(f"Sharing {sharing.listed(chosen) or 'nothing'}.")
            return chosen


def check_confirmed(names: list[str], copiers: list[Copier]) -> None:
    """A name that matches nothing now would otherwise let some later server through unseen."""
    known: dict[str, None] = {}
    for copier in copiers if names else ():
        if "mcp" in copier.items:
            settings = copier.reader.settings(copier.source).values()
            servers = [setting for setting in settings if setting.kind == mcp.KIND]
            named = [server for server in servers if server.name in names]
            copier.answers = {merging.entry(server.key): True for server in named}
            known |= {server.name: None for server in servers}
    for name in names:
        if name not in known:
            remedy = f"Servers: {', '.join(known)}." if known else "Add --share mcp."
            raise Refusal(f'no shared MCP server "{name}". {remedy}')


def ask_about_servers(copier: Copier, again: bool) -> None:
    """Each server that may hold a secret is asked about once, unless `again`."""
    if "mcp" not in copier.items or not output.interactive():
        return
    with contextlib.suppress(Refusal):  # The update itself reports a file that cannot be read.
        plan = copier.plan()
        for change in plan.changes:
            entry, server = merging.entry(change.setting.key), sharing.label(change.setting)
            was_asked = entry in copier.answers or (entry in plan.ledger.answers and not again)
            if change.obstacle == "unconfirmed" and not was_asked:
                question = (
                    f"{copier.source.name}'s {server} has values that may be an API key. "
                    f"Copy it, and later changes to it, to {copier.target.full_name}?"
                )
                copier.answers[entry] = output.confirm(question, False)


def tell(account: Account, steps: list[Step], dry_run: bool = False) -> None:
    """Steps that differ only in what they concern share one line."""
    wording = DRY_RUN_WORDING if dry_run else WORDING
    groups: dict[tuple[Action, str], list[str]] = {}
    for step in steps:
        detail = step.detail
        if step.target and detail == f"to {tilde(step.target)}":  # A link with nothing to add.
            detail = f"from {tilde(os.path.dirname(step.target))}"
        groups.setdefault((step.action, detail), []).append(step.what)
    for (action, detail), whats in groups.items():
        sentence = wording[action].format(what=", ".join(whats), detail=detail)
        output.line(f"{account.full_name}: {sentence}")
