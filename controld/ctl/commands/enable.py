"""Install the shims, and put them first on PATH in bash, zsh and fish.

`ctl disable` undoes it."""

import argparse
import compileall
import os

import controld
import shim
from controld import protocol
from controld.accounts.registry import Registry
from controld.ctl import config_edits, connection, output, scripts, shells
from controld.providers import PROVIDERS, provider_named
from controld.providers.interface import Provider
from controld.store import editing, files, records
from controld.store import places as store
from controld.text import quote, tilde
from shim import Refusal, say, search


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "provider", nargs="?", type=str.lower, choices=list(PROVIDERS), help="only this one"
    )
    parser.add_argument("--no-modify-path", action="store_true", help="leave the shell files alone")


def exported(provider: Provider) -> str | None:
    """The config dir that the user has exported, which becomes the standard account."""
    value = protocol.own_value(os.environ, provider.name, provider.variable)
    if value and not os.path.isabs(value):
        cause = f"{provider.variable} is no full path, so it means another dir in every directory."
        raise Refusal(f"{cause} Correct or unset it.")
    return value


def modify_path(record: records.Record[records.Install]) -> None:
    places, changed = connection.places(), []
    for path, shell in shells.startup_files(places["home"]).items():
        try:
            with record.change() as install:
                install.shell_files.setdefault(path, shells.addition(path))
            if shells.add_block(path, shells.loading(shell, places["data"])):
                changed.append(tilde(path))
        except OSError as error:
            script = quote(shells.script_of(shell, places["data"]))
            say(
                f"cannot change {tilde(path)}: {error.strerror}. "
                f"Add this at its end yourself: source {script}"
            )
    if changed:
        output.line(f"Changed: {', '.join(changed)}")


def explain_other_callers(providers: list[Provider]) -> None:
    output.line("For a crontab, put this line at its top:")
    output.line(shells.crontab_line(store.shims(connection.places())))
    for provider in providers:
        if provider.editor_setting:
            launcher = protocol.dumps(scripts.launcher_of(connection.places(), provider))
            output.line(f'For VS Code, set "{provider.editor_setting}": {launcher}')


def offer_adoption(registry: Registry) -> None:
    found = [account for account in registry.all() if not registry.adopted(account)]
    for account in found:
        about = f"Found {config_edits.label(account)} in {tilde(account.dir)}."
        if not output.interactive():
            output.line(
                f"{about} Unless it is a backup, "
                f"adopt it with: ctl add {account.provider} {quote(account.name)}"
            )
        elif output.confirm(
            f"{about} Adopt it, so that its limits are read? Say no if it is a backup.", False
        ):
            with config_edits.editing_config() as (_, editor):
                editor.account(account)


def run(args: argparse.Namespace) -> None:
    places, record = connection.places(), records.install(connection.places())
    directory = store.shims(places)
    if ":" in directory or "\n" in directory:
        raise Refusal(
            f"{directory} cannot be on PATH. Set XDG_DATA_HOME to a path without a colon."
        )
    providers = [provider_named(args.provider)] if args.provider else list(PROVIDERS.values())
    path = os.environ.get("PATH", "").split(":")
    entries = [
        entry for entry in dict.fromkeys(path) if entry.startswith("/") and entry != directory
    ]
    with editing.edit(places, PROVIDERS), record.change() as install:
        install.places, install.path = places, ":".join(entries)
        for provider in providers:
            if provider.name not in install.standard:
                install.standard[provider.name] = exported(provider)
    # Some installers leave compiling to the first run, which cannot always write there.
    for package in shim, controld:
        compileall.compile_dir(package.__path__[0], quiet=2)
    for shell in shells.SHELLS:
        files.write(
            shells.script_of(shell, places["data"]),
            os.fsencode(shells.path_lines(shell, directory)),
        )
    for provider in providers:
        scripts.install(places, provider)
        try:
            binary = search.find(provider.name, [install.path])
            output.line(f"{provider.name} now runs {tilde(binary)} through turnout.")
        except Refusal:
            output.line(f"{provider.name} is not installed. Once it is, it runs through turnout.")
    if not args.no_modify_path:
        modify_path(record)
    if path[0] != directory:
        command = "ctl env | source" if shells.own_shell() == "fish" else 'eval "$(ctl env)"'
        output.line(f"For this shell, run: {command}")
    explain_other_callers(providers)
    offer_adoption(config_edits.registry())
