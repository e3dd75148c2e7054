"""Show or set the account that a launch gets where nothing else applies."""

import argparse
import os

from controld.accounts.registry import Registry
from controld.ctl import changes, show
from controld.model import Account, Binding
from controld.protocol import Reply
from controld.providers import PROVIDERS
from shim import Refusal


def configure(parser: argparse.ArgumentParser) -> None:
    show.with_account(parser, nargs="?")
    parser.add_argument("--strict", action="store_true", help="refuse every other account")
    parser.add_argument("--tmux", action="store_true", help="only for this tmux session, its open panes included")
    parser.add_argument(
        "--unset", action="store_true", help="remove the default (with NAME: of that account's provider)"
    )
    show.with_json(parser)


def set_for_tmux(registry: Registry, session: str, chosen: dict[str, Account | None], strict: bool) -> None:
    with registry.memory.change() as memory:
        memory.tmux = {key: binding for key, binding in memory.tmux.items() if changes.tmux_alive(key)}
        names = memory.tmux.pop(session, Binding({})).accounts | {
            key: account and account.name for key, account in chosen.items()
        }
        if kept := {provider: name for provider, name in names.items() if name}:
            memory.tmux[session] = Binding(kept, strict)


def render(reply: Reply) -> str:
    def told(row: Reply) -> str:
        marks = ["strict"] * row["strict"] + ["in this tmux session"] * row["tmux"]
        return f"{row['provider']}: {show.paint(row['account'])}" + (f" ({', '.join(marks)})" if marks else "")

    return "\n".join(map(told, reply["defaults"]))


def run(args: argparse.Namespace) -> None:
    session = os.environ.get("TMUX", "")
    if args.tmux and not session:
        raise Refusal("--tmux needs a tmux session. Run this inside one.")
    if args.strict and (not args.name or args.unset):
        args.parser.error("--strict needs a NAME")
    if args.name or args.unset:
        with changes.editing_config() as (registry, editor):
            accounts = registry.resolve(args.name) if args.name else []
            chosen = {a.provider: None if args.unset else a for a in accounts} or dict.fromkeys(PROVIDERS)
            for provider, account in chosen.items():
                if account:
                    editor.account(account)
                if not args.tmux:
                    editor.default(provider, account.name if account else None, args.strict)
        if args.tmux:
            set_for_tmux(registry, session, chosen, args.strict)
    registry, rows = changes.registry(), []
    for provider in PROVIDERS:
        own = registry.memory.value.tmux.get(session)
        own = own if own and provider in own.accounts else None
        rule = own or registry.config.defaults.get(provider) or Binding({provider: registry.default(provider)})
        rows.append(
            {"provider": provider, "account": rule.accounts[provider], "strict": rule.strict, "tmux": bool(own)}
        )
    show.report(args, {"defaults": rows}, render)
