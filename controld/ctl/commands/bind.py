"""Bind a directory, all below it and its git worktrees to an account. Without NAME, list the bindings."""

import argparse
import os

from controld.ctl import changes, show
from controld.model import Binding
from controld.protocol import Reply
from controld.providers import PROVIDERS
from controld.words import tilde
from shim import Refusal


def configure(parser: argparse.ArgumentParser) -> None:
    show.with_account(parser, nargs="?")
    parser.add_argument("dir", metavar="DIR", nargs="?", default=".", help="the default is this one")
    parser.add_argument("--strict", action="store_true", help="refuse every other account there")
    show.with_json(parser)


def listing(reply: Reply) -> str:
    rows = [
        [
            show.place(row["dir"]),
            *(show.paint(row["accounts"].get(name, "")) for name in PROVIDERS),
            "strict" * row["strict"],
        ]
        for row in reply["bindings"]
    ]
    return show.table(["DIRECTORY", *map(str.upper, PROVIDERS), ""], rows) if rows else "No directory is bound."


def outcome(reply: Reply) -> str:
    (row,) = reply["bindings"]
    other = "refused" if row["strict"] else "not bound"
    parts = [f"{name}: {row['accounts'].get(name, other)}" for name in PROVIDERS]
    return show.paint(f"{tilde(row['dir'])} is bound{' strictly' * row['strict']}. {', '.join(parts)}")


def run(args: argparse.Namespace) -> None:
    if not args.name:
        if args.strict:
            args.parser.error("--strict needs a NAME")
        bindings = changes.registry().config.bindings
    else:
        real = os.path.realpath(changes.full_path(args.dir))
        if not os.path.isdir(real):
            raise Refusal(f"{tilde(real)} is no directory. Make it first, or check the spelling.")
        with changes.editing_config() as (registry, editor):
            accounts = registry.resolve(args.name)
            path = registry.bindings.spelt(real) or real
            before = registry.config.bindings.get(path, Binding({}))
            # Binding the other provider too leaves a strict binding strict. Binding the same one again sets it anew.
            strict = args.strict or (before.strict and not {a.provider for a in accounts} >= before.accounts.keys())
            bindings = {
                path: Binding(before.accounts | {account.provider: account.name for account in accounts}, strict)
            }
            for account in accounts:
                editor.account(account)
            editor.binding(path, bindings[path])
    rows = [
        {"dir": path, "accounts": binding.accounts, "strict": binding.strict}
        for path, binding in sorted(bindings.items())
    ]
    show.report(args, {"bindings": rows}, outcome if args.name else listing)
