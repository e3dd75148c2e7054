"""The executable files that `ctl enable` writes: shims, an editor's launcher and the hook."""

import os
import re
import shlex
import sys

import shim
from controld import protocol
from controld.providers.interface import Provider
from controld.store import files
from controld.store import places as store
from controld.store.places import Places
from shim import Refusal, search

# Python compiles this at every launch, so it holds only what cannot be in the package: where the
# package is, and what stands in when it is gone.
TEMPLATE = """\
{shebang}
{mark} `ctl enable` wrote it, and `ctl disable` removes it.
import sys
sys.path.append({package!a})
try:
    from shim.{module} import main
except ImportError:
    sys.path[-1], sys.dont_write_bytecode = {data!a}, True
    from turnout_orphaned import {module} as main
main({arguments})
"""
LONGEST_SHEBANG = 255


def lasting_path(python: str) -> str:
    """Homebrew deletes a Python's folder at each patch release, and keeps a link to the new one."""
    linked = re.sub(r"/Cellar/([^/]+)/[^/]+/", r"/opt/\1/", python)
    return linked if os.path.exists(linked) else python


def shebang() -> str:
    """Names the Python beneath the virtual environment, since that survives an uninstall."""
    python = lasting_path(getattr(sys, "_base_executable", sys.executable))
    # `sh` as a go-between would change the environment.
    line = (
        f"#!/usr/bin/env -S {shlex.quote(python)} -IS"
        if re.search(r"\s", python)
        else f"#!{python} -IS"
    )
    if len(os.fsencode(line)) > LONGEST_SHEBANG or not python.isprintable():
        raise Refusal(
            f"the path of {python} does not fit a #! line. Install turnout with another Python."
        )
    return line


def write(places: Places, path: str, module: str, *arguments: object) -> None:
    """Writes a script that calls `main` of this module of the shim with these arguments."""
    package = os.path.dirname(os.path.abspath(shim.__file__))
    files.write(fallback_of(places), files.read(f"{package}/orphaned.py") or b"")
    text = TEMPLATE.format(
        shebang=shebang(),
        mark=search.MARK.decode(),
        package=os.path.dirname(package),
        module=module,
        data=places["data"],
        arguments=", ".join(map(ascii, (places, *arguments))),
    )
    files.write(path, os.fsencode(text), 0o755)


def fallback_of(places: Places) -> str:
    return f"{places['data']}/turnout_orphaned.py"


def shim_of(places: Places, provider: Provider) -> str:
    return f"{store.shims(places)}/{provider.name}"


def launcher_of(places: Places, provider: Provider) -> str:
    return f"{places['data']}/{provider.name}-editor"


def editor_line(places: Places, provider: Provider) -> str:
    """The line for VS Code's settings.json that makes its extension go through turnout."""
    return f'"{provider.editor_setting}": {protocol.dumps(launcher_of(places, provider))}'


def hook_of(places: Places, provider: Provider) -> str:
    return f"{places['data']}/{provider.name}-hook"


def install(places: Places, provider: Provider) -> None:
    if provider.editor_setting:
        write(places, launcher_of(places, provider), "launch", provider.name, True)
    if provider.hooks:
        hook = hook_of(places, provider)
        write(places, hook, "hook", provider.name)
        for name, text in provider.hooks.plugin(hook).items():
            files.write(f"{store.plugin(places, provider.name)}/{name}", text.encode())
    write(places, shim_of(places, provider), "launch", provider.name)
