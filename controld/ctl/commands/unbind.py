"""Remove a directory's binding."""

import argparse
import os

from controld import system
from controld.ctl import config_edits, output
from controld.text import quote, tilde
from shim import Refusal


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "dir", metavar="DIR", nargs="?", default=".", help="the default is this one"
    )


def run(args: argparse.Namespace) -> None:
    given = config_edits.full_path(args.dir)
    with config_edits.editing_config() as (registry, editor):
        spelt, real = registry.bindings.spelt, os.path.realpath(given)
        if not (path := spelt(given) or spelt(real)):
            above = next(filter(None, map(spelt, system.ancestors(real))), None)
            hint = (
                f"It follows {tilde(above)}: ctl unbind {quote(above)}"
                if above
                else "See them all with: ctl bind"
            )
            raise Refusal(f"{tilde(given)} has no binding. {hint}")
        editor.binding(path, None)
    output.line(f"{tilde(path)} is no longer bound.")
