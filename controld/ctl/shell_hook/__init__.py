"""The shell hook, which keeps the shims first on PATH and exports the directory's accounts.

The files in this folder are its templates. At a `cd` it runs shim/shell.py, which asks the daemon.
"""

import importlib.resources
import os
import re

from controld.ctl import scripts, shells
from controld.providers import PROVIDERS
from controld.store import files
from controld.store import places as store
from controld.store.places import Places
from controld.store.records import Install
from shim import marks
from shim.shell import export, quoted, watched

TEMPLATES = {
    "bash": ("common.sh", "hook.bash"),
    "zsh": ("common.sh", "hook.zsh"),
    "fish": ("hook.fish",),
}
# Besides the providers' own, the variables that decide what a shell gets.
CHOOSING = ("TURNOUT_ACCOUNT", "TURNOUT_DEFAULT", "TURNOUT_OFF", "TMUX")
POSIX_LOADER = """\
case $- in *i*)
    if [ -n "${{BASH_VERSION-}}" ] && [ -f {bash} ]; then . {bash}; fi
    if [ -n "${{ZSH_VERSION-}}" ] && [ -f {zsh} ]; then . {zsh}; fi
esac
"""
FISH_LOADER = """\
if status is-interactive; and test -f {fish}
    source {fish}
end
"""


def file_of(places: Places, shell: str) -> str:
    return f"{places['data']}/hook.{shell}"


def script_of(places: Places) -> str:
    """The program that the hook runs. While it is missing, the hook in an open shell is off."""
    return f"{places['data']}/shell-exports"


def startup_lines(places: Places, shell: str) -> str:
    """What a new shell runs: the shims go first on PATH, and an interactive one loads the hook."""
    loader = FISH_LOADER if shell == "fish" else POSIX_LOADER
    paths = {name: quoted(shell, file_of(places, name)) for name in TEMPLATES}
    return shells.path_lines(shell, store.shims(places)) + loader.format(**paths)


def undo_lines(shell: str, name: str, before: str | None) -> str:
    """Gives a variable the value that it had `before` turnout, unless the user has set it."""
    mark = marks.mark_of(name)
    restore, unmark = export(shell, name, before), export(shell, mark, None)
    if shell == "fish":
        return f'if set -q {mark}; test "${name}" = "${mark}"; and {restore}; {unmark}; end\n'
    return (
        f"if [[ -n ${{{mark}-}} ]]; then\n"
        f'    [[ ${{{name}-}} == "${mark}" ]] && {restore}\n'
        f"    {unmark}\n"
        "fi\n"
    )


def text(places: Places, install: Install, shell: str) -> str:
    exported: dict[str, str | None] = {}
    for provider in PROVIDERS.values():
        exported[provider.variable] = install.standard.get(provider.name)
        exported[provider.keys.ADAPTER_VARIABLE] = None
    variables = [*CHOOSING, *exported]
    # Of a key, the hook keeps only whether it is set.
    keys = [name for provider in PROVIDERS.values() for name in provider.keys.VARIABLES]
    paths = [quoted(shell, path) for path in watched(places)]
    if shell == "fish":
        described = "|".join(f"${name}" for name in variables)
        unchanged = " -a ".join(f'! {path} -nt "$__turnout_stamp"' for path in paths)
    else:
        described = "|".join(f"${{{name}-}}" for name in variables)
        described += "".join(f"${{{name}:+|{number}}}" for number, name in enumerate(keys))
        unchanged = " && ".join(f"! {path} -nt $__turnout_stamp" for path in paths)
    words = {
        "SCRIPT": quoted(shell, script_of(places)),
        "SHIMS": quoted(shell, store.shims(places)),
        "PUT_FIRST": shells.path_lines(shell, store.shims(places)),
        "UNDO": "".join(undo_lines(shell, name, before) for name, before in exported.items()),
        "VARIABLES": described,
        "KEYS": " ".join(keys),
        "UNCHANGED": unchanged,
    }
    folder = importlib.resources.files(__name__)
    template = "\n".join((folder / name).read_text("utf-8") for name in TEMPLATES[shell])
    # One pass, so that a path with such a word in it stays as it is.
    return re.sub(r"@(\w+)@", lambda word: words.get(word[1], word[0]), template)


def install(places: Places, record: Install) -> None:
    for shell in TEMPLATES:
        files.write(file_of(places, shell), os.fsencode(text(places, record, shell)))
    enabled = [PROVIDERS[name] for name in record.standard]
    keys = {provider.variable: list(provider.keys.VARIABLES) for provider in enabled}
    scripts.write(places, script_of(places), "shell", keys)


def uninstall(places: Places) -> None:
    files.remove(script_of(places))
    for shell in TEMPLATES:
        files.remove(file_of(places, shell))
