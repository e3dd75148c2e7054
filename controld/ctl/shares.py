"""The options and the report that `ctl add` and `ctl sync` have in common."""

import argparse
from typing import cast, get_args

from controld.accounts.sharing import Step
from controld.ctl import options, output
from controld.model import Account, ShareItem


def items(text: str) -> tuple[ShareItem, ...]:
    words = tuple(dict.fromkeys(text.lower().replace(",", " ").split()))
    if unknown := [word for word in words if word not in (*get_args(ShareItem), "none")]:
        raise argparse.ArgumentTypeError(
            f'no item "{unknown[0]}" (items: {", ".join(get_args(ShareItem))}, none)'
        )
    return cast(tuple[ShareItem, ...], tuple(word for word in words if word != "none"))


def with_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--share", type=items, metavar="ITEM,...", help="setup, settings, history")
    options.with_account(
        parser, "--from", dest="source", help="the account to share with (default: main)"
    )


def tell(account: Account, steps: list[Step], done: bool = True) -> None:
    verbs = {
        "link": "linked {} {}" if done else "would link {} {}",
        "differs": "{} differs: {}",
        "withheld": "{} is not shared: {}",
        "missing": "{} cannot be linked. Add it with: {}",
    }
    for step in steps:
        output.line(f"{account.full_name}: " + verbs[step.action].format(step.what, step.detail))
