"""Install the shims, and put them first on PATH in bash, zsh and fish.

A hook in those shells keeps the shims first, and exports the accounts of the directory that you
are in, for the SDKs and adapters that bundle a CLI. `ctl disable` undoes all of it."""

import argparse
import compileall
import os

import controld
import shim
from controld.accounts.registry import Registry, users_value
from controld.ctl import config_edits, connection, output, scripts, shell_hook, shells
from controld.ctl.checks import Check, render
from controld.ctl.checks import shell as shell_checks
from controld.providers import PROVIDERS, provider_named
from controld.providers.interface import Provider
from controld.spelling import quote
from controld.store import editing, files, records
from controld.store import places as store
from controld.text import tilde
from shim import Refusal, say, search


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "provider", nargs="?", type=str.lower, choices=list(PROVIDERS), help="only this one"
    )
    parser.add_argument("--no-modify-path", action="store_true", help="leave the shell files alone")
    parser.add_argument(
        "--shell-hook",
        action=argparse.BooleanOptionalAction,
        help="turn the hook on or off, and remember that (default: on)",
    )


def exported(provider: Provider) -> str | None:
    """The config dir that the user has exported, which becomes the standard account."""
    value = users_value(provider, os.environ)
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


def record_install(providers: list[Provider], hook: bool | None) -> records.Record[records.Install]:
    places = connection.places()
    entries = [entry for entry in os.get_exec_path() if entry.startswith("/")]
    path = [entry for entry in dict.fromkeys(entries) if entry != store.shims(places)]
    record = records.install(places)
    with editing.edit(places, PROVIDERS), record.change() as install:
        install.places, install.path = places, ":".join(path)
        if hook is not None:
            install.shell_hook = hook
        for provider in providers:
            if provider.name not in install.standard:
                install.standard[provider.name] = exported(provider)
    return record


def write_files(providers: list[Provider], install: records.Install) -> None:
    places = connection.places()
    # Some installers leave compiling to the first run, which cannot always write there.
    for package in shim, controld:
        compileall.compile_dir(package.__path__[0], quiet=2)
    for shell in shells.SHELLS:
        lines = shell_hook.startup_lines(places, shell)
        files.write(shells.script_of(shell, places["data"]), os.fsencode(lines))
    if install.shell_hook:
        shell_hook.install(places, install)
    else:
        shell_hook.uninstall(places)
    for provider in providers:
        scripts.install(places, provider)
        try:
            binary = search.find(provider.name, [install.path])
            output.line(f"Installed the shim for {provider.name}, which starts {tilde(binary)}.")
        except Refusal:
            output.line(f"Installed the shim for {provider.name}, which is not on PATH yet.")


def next_step(registry: Registry, checks: list[Check], this_shell_is_ready: bool) -> str:
    if any(check.status == "fault" for check in checks):
        return "fix the fault above, then run: ctl doctor"
    if not this_shell_is_ready:
        reload = shells.reload_command()
        if not registry.install.value.shell_files:
            return f"run this, and add it to the end of your shell's files: {reload}"
        return f"open a new terminal, or run: {reload}"
    if not any(map(registry.has_several, PROVIDERS)):
        return "add your second account: ctl add claude NAME, or ctl add codex NAME"
    if not registry.config.bindings:
        return "give a project its account: ctl bind NAME DIR"
    return "see what a launch here would get: ctl which"


def run(args: argparse.Namespace) -> None:
    places = connection.places()
    directory = store.shims(places)
    if ":" in directory or "\n" in directory:
        raise Refusal(
            f"{directory} cannot be on PATH. Set XDG_DATA_HOME to a path without a colon."
        )
    providers = [provider_named(args.provider)] if args.provider else list(PROVIDERS.values())
    had_hook = os.path.exists(shell_hook.script_of(places))
    record = record_install(providers, args.shell_hook)
    write_files(providers, record.value)
    checks = []
    if not args.no_modify_path:
        modify_path(record)
        remedy = "One of its files stops early, or replaces PATH. Make this its last line: "
        checks = shell_checks.new_shells(config_edits.registry(), remedy + shells.reload_command())
        print("\n".join(map(render, checks)))
    offer_adoption(config_edits.registry())
    ready = os.get_exec_path()[0] == directory and (had_hook or not record.value.shell_hook)
    output.line(f"Next, {next_step(config_edits.registry(), checks, ready)}")
