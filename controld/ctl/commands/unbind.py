"""Remove a directory's binding."""

import argparse
import os

from controld import system
from controld.accounts.bindings import Bindings
from controld.ctl import config_edits, output
from controld.spelling import quote
from controld.text import tilde
from shim import Refusal


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "dir", metavar="DIR", nargs="?", default=".", help="the default is this one"
    )


def hint(bindings: Bindings, real: str) -> str:
    for folder in system.ancestors(real):
        bound = bindings.spelt(folder)
        if bound:
            return f"It follows {tilde(bound)}: ctl unbind {quote(bound)}"
    return "See them all with: ctl bind"


def run(args: argparse.Namespace) -> None:
    given = config_edits.full_path(args.dir)
    with config_edits.editing_config() as (registry, editor):
        real = os.path.realpath(given)
        path = registry.bindings.spelt(given) or registry.bindings.spelt(real)
        if not path:
            raise Refusal(f"{tilde(given)} has no binding. {hint(registry.bindings, real)}")
        editor.binding(path, None)
    output.line(f"{tilde(path)} is no longer bound.")
