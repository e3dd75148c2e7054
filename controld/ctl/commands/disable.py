"""Remove the shims, and leave the shell files as they were. Accounts, config and history stay."""

import argparse
import contextlib
import os
import shutil

from controld.ctl import config_edits, connection, output, scripts, shell_hook, shells, statuslines
from controld.providers import PROVIDERS
from controld.store import files, records
from controld.store import places as store
from shim import Refusal


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "provider", nargs="?", type=str.lower, choices=list(PROVIDERS), help="only this one"
    )


def run(args: argparse.Namespace) -> None:
    places, record = connection.places(), records.install(connection.places())
    record.refresh()
    for provider in PROVIDERS.values():
        if args.provider not in (None, provider.name):
            continue
        # A status line that is left would start the daemon again. If the config is broken the
        # accounts are unknown, so the status line has to stay, and so does its script.
        with contextlib.suppress(Refusal):
            if provider.name in record.value.standard:
                statuslines.uninstall(config_edits.registry(), provider)
                files.remove(scripts.hook_of(places, provider))
        shutil.rmtree(store.plugin(places, provider.name), ignore_errors=True)
        files.remove(scripts.shim_of(places, provider))
        files.remove(scripts.launcher_of(places, provider))
        if provider.name in record.value.standard:
            with record.change() as install:
                install.standard.pop(provider.name, None)
        output.line(f"{provider.name} runs without turnout.")
    if record.value.standard:
        if record.value.shell_hook:
            shell_hook.install(places, record.value)
        return
    statuslines.uninstall_pane_label(places["home"])
    shell_hook.uninstall(places)
    hooks = [scripts.hook_of(places, provider) for provider in PROVIDERS.values()]
    if not any(map(os.path.exists, hooks)):
        files.remove(scripts.fallback_of(places))
    for path in dict.fromkeys([*record.value.shell_files, *shells.startup_files(places["home"])]):
        shells.remove_block(path, record.value.shell_files.get(path, records.Addition()))
    loaded = [shells.script_of(shell, places["data"]) for shell in shells.SHELLS]
    for path in record.path, f"{record.path}.lock", *loaded:
        files.remove(path)
    for directory in store.shims(places), f"{places['data']}/plugins", places["data"]:
        with contextlib.suppress(OSError):
            os.rmdir(directory)
    connection.ask_running("stop")
    output.line("In a shell that is open, run: hash -r")
