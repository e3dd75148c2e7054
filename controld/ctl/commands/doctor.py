"""Check everything, and name the remedy for what is wrong. The status is 1 if there is a fault."""

import argparse
from concurrent.futures import ThreadPoolExecutor

import msgspec

from controld import paint
from controld.accounts.registry import Registry
from controld.ctl import link, show
from controld.ctl.checks import Check, accounts, surroundings
from controld.protocol import Reply
from shim import Refusal

MARKS = {"ok": ("ok", paint.GREEN), "warning": ("warning", paint.YELLOW), "fault": ("FAULT", paint.RED)}

configure = show.with_json


def render(reply: Reply) -> str:
    lines = []
    for check in reply["checks"]:
        mark, colour = MARKS[check["status"]]
        lines.append(
            f"{show.paint(mark.ljust(8), colour, True)}{show.paint(check['name'])}: {show.paint(check['detail'])}"
        )
        lines += [" " * 8 + show.dim(check["remedy"])] if check["remedy"] else []
    return "\n".join(lines)


def run(args: argparse.Namespace) -> int:
    registry = Registry(link.places())
    try:
        registry.install.refresh()
        checks = accounts.everything(registry.refresh())
    except Refusal as refusal:
        checks = [Check("fault", "config", str(refusal), "Every launch is refused until that is mended.")]
    with ThreadPoolExecutor() as threads:
        checks = [
            check for found in threads.map(lambda look: list(look(registry)), surroundings.LOOKS) for check in found
        ] + checks
    show.report(args, {"checks": msgspec.to_builtins(checks)}, render)
    return int(any(check.status == "fault" for check in checks))
