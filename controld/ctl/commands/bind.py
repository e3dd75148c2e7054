"""Bind a directory to an account or a pool, with everything below it and its git worktrees.

Without NAME, list the bindings."""

import argparse
import os

from controld.ctl import config_edits, options, output
from controld.ctl.output import screen
from controld.model import Binding
from controld.providers import PROVIDERS
from controld.text import tilde
from controld.views.screen import place
from controld.views.tables import table
from shim import Refusal, printable


def configure(parser: argparse.ArgumentParser) -> None:
    options.with_account(parser, nargs="?", help=options.ACCOUNT_OR_POOL)
    parser.add_argument(
        "dir", metavar="DIR", nargs="?", default=".", help="the default is this one"
    )
    parser.add_argument("--strict", action="store_true", help="refuse every other account there")
    options.with_json(parser)


def listing(bindings: dict[str, Binding]) -> str:
    if not bindings:
        return "No directory is bound."
    rows = [
        [
            place(path),
            *(printable(binding.accounts.get(name, "")) for name in PROVIDERS),
            "strict" if binding.strict else "",
        ]
        for path, binding in bindings.items()
    ]
    return table(screen, ["DIRECTORY", *map(str.upper, PROVIDERS), ""], rows)


def outcome(path: str, binding: Binding) -> str:
    other = "refused" if binding.strict else "not bound"
    parts = [f"{name}: {binding.accounts.get(name, other)}" for name in PROVIDERS]
    bound = "bound strictly" if binding.strict else "bound"
    return printable(f"{tilde(path)} is {bound}. {', '.join(parts)}")


def bind(name: str, directory: str, strict: bool) -> tuple[str, Binding]:
    real = os.path.realpath(config_edits.full_path(directory))
    if not os.path.isdir(real):
        raise Refusal(f"{tilde(real)} is no directory. Make it first, or check the spelling.")
    with config_edits.editing_config() as (registry, editor):
        names = config_edits.rule_names(registry, editor, name)
        path = registry.bindings.spelt(real) or real
        # The binding of a directory that was renamed moves to its new path.
        former = None if path in registry.config.bindings else registry.bindings.former_path(real)
        before = registry.config.bindings.get(former or path, Binding({}))
        # Adding the other provider keeps a binding strict. Replacing all of it does not.
        stays_strict = before.strict and not before.accounts.keys() <= names.keys()
        binding = Binding(before.accounts | names, strict or stays_strict)
        if former:
            editor.binding(former, None)
        editor.binding(path, binding)
    registry.refresh()  # It records which directory this is, in case it is renamed.
    return path, binding


def run(args: argparse.Namespace) -> None:
    if args.name:
        path, binding = bind(args.name, args.dir, args.strict)
        bindings, text = {path: binding}, outcome(path, binding)
    elif args.strict:
        args.parser.error("--strict needs a NAME")
    else:
        bindings = dict(sorted(config_edits.registry().config.bindings.items()))
        text = "" if args.json else listing(bindings)
    rows = [
        {"dir": path, "accounts": each.accounts, "strict": each.strict}
        for path, each in bindings.items()
    ]
    output.report(args, {"bindings": rows}, text)
