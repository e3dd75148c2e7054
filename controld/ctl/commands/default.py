"""Show or set the account or pool that a launch gets where nothing else applies."""

import argparse
import os

from controld.accounts.registry import Registry
from controld.ctl import config_edits, options, output
from controld.ctl.output import screen
from controld.model import STANDARD, Binding
from controld.protocol import Reply
from controld.providers import PROVIDERS
from shim import Refusal


def configure(parser: argparse.ArgumentParser) -> None:
    options.with_account(parser, nargs="?", help=options.ACCOUNT_OR_POOL)
    parser.add_argument("--strict", action="store_true", help="refuse every other account")
    parser.add_argument(
        "--tmux", action="store_true", help="only for this tmux session, its open panes included"
    )
    parser.add_argument(
        "--unset", action="store_true", help="remove it (with NAME: for that account's provider)"
    )
    options.with_json(parser)


def set_for_tmux(
    registry: Registry, session: str, names: dict[str, str | None], strict: bool
) -> None:
    with registry.records.change() as memory:
        memory.tmux = {
            key: binding for key, binding in memory.tmux.items() if config_edits.tmux_alive(key)
        }
        names = memory.tmux.pop(session, Binding({})).accounts | names
        kept = {provider: name for provider, name in names.items() if name}
        if kept:
            memory.tmux[session] = Binding(kept, strict)


def change(args: argparse.Namespace, session: str) -> None:
    with config_edits.editing_config() as (registry, editor):
        names: dict[str, str | None] = dict.fromkeys(PROVIDERS)
        if args.name and args.unset:
            pooled = list(registry.pool_providers(args.name))
            names = dict.fromkeys(pooled or [each.provider for each in registry.resolve(args.name)])
        elif args.name:
            names = dict(config_edits.rule_names(registry, editor, args.name))
        if not args.tmux:
            for provider, name in names.items():
                editor.default(provider, name, args.strict)
    if args.tmux:
        set_for_tmux(registry, session, names, args.strict)


def in_force(registry: Registry, provider: str, session: str) -> Reply:
    rule = registry.records.value.tmux.get(session, Binding({}))
    from_tmux = provider in rule.accounts
    if not from_tmux:
        rule = registry.config.defaults.get(provider, Binding({provider: STANDARD}))
    return {
        "provider": provider,
        "account": rule.accounts[provider],
        "strict": rule.strict,
        "tmux": from_tmux,
    }


def render(row: Reply) -> str:
    labels = {"strict": "strict", "tmux": "in this tmux session"}
    marks = ", ".join(label for key, label in labels.items() if row[key])
    text = f"{row['provider']}: {screen.paint(row['account'])}"
    return f"{text} ({marks})" if marks else text


def run(args: argparse.Namespace) -> None:
    session = os.environ.get("TMUX", "")
    if args.tmux and not session:
        raise Refusal("--tmux needs a tmux session. Run this inside one.")
    if args.strict and (not args.name or args.unset):
        args.parser.error("--strict needs a NAME")
    if args.name or args.unset:
        change(args, session)
    registry = config_edits.registry()
    rows = [in_force(registry, provider, session) for provider in PROVIDERS]
    output.report(args, {"defaults": rows}, "\n".join(map(render, rows)))
