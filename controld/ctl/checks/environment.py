"""Checks of turnout's surroundings: the shell, the CLIs, the daemon, variables and the crontab."""

import functools
import os
import re
import shutil
from collections.abc import Callable, Iterator

from controld.accounts import commands
from controld.accounts.registry import Registry
from controld.ctl import connection, scripts, shell_survey, shells
from controld.ctl.checks import Check, from_message, shell
from controld.ctl.commands import daemon as daemon_command
from controld.providers import PROVIDERS, disk
from controld.providers.interface import Provider
from controld.store import files
from controld.store import places as store
from controld.text import tilde
from shim import Refusal, search

EDITOR_SETTINGS = (
    ".config/Code/User/settings.json",
    "Library/Application Support/Code/User/settings.json",
    ".vscode-server/data/Machine/settings.json",
)
EDITOR_EXTENSIONS = (".vscode/extensions", ".vscode-server/extensions")


def shims(registry: Registry) -> Iterator[Check]:
    checks = shell.new_shells(registry)
    yield from checks
    for name, provider in PROVIDERS.items():
        shim = scripts.shim_of(registry.places, provider)
        if not os.path.exists(shim):
            continue
        if not search.head(shim).startswith(os.fsencode(scripts.shebang())):
            detail = "its shim was written for another Python"
            yield Check("warning", name, detail, "Run: ctl enable")
        faulty = any(check.name == name and check.status == "fault" for check in checks)
        if shutil.which(name) != shim and not faulty:
            remedy = f"Open a new one, or run: {shells.reload_command()}"
            yield Check("warning", name, "this shell does not run the shim", remedy)


def editor(registry: Registry) -> Iterator[Check]:
    """VS Code's extension starts a copy of the CLI that it bundles, unless it is set not to."""
    home = registry.home
    extensions = [name for path in EDITOR_EXTENSIONS for name in disk.names_in(f"{home}/{path}")]
    for provider in PROVIDERS.values():
        setting = provider.editor_setting
        if not setting or not any(provider.name in name for name in extensions):
            continue
        written = [files.read(f"{home}/{path}") or b"" for path in EDITOR_SETTINGS]
        if not any(setting.encode() in text for text in written):
            detail = f"VS Code starts its own {provider.name}, past the shim"
            remedy = f"Add to its settings: {scripts.editor_line(registry.places, provider)}"
            yield Check("warning", "editor", detail, remedy)


def version(provider: Provider, registry: Registry) -> Iterator[Check]:
    try:
        cli = commands.official_cli(registry, registry.standard(provider), os.environ)
        found = re.search(r"\d+\.\d+\.\d+", commands.output(cli, ["--version"]))
    except Refusal as refusal:
        used = bool(registry.accounts) and registry.has_several(provider.name)
        yield from_message("fault" if used else "warning", provider.name, refusal)
        return
    number = found[0] if found else "unknown"
    if number == provider.tested:
        yield Check("ok", provider.name, f"{tilde(cli.argv[-1])} is version {number}, as tested")
    else:
        remedy = "If something misbehaves, compare with that version. "
        remedy += "A flag that turnout does not know is passed on."
        yield Check(
            "warning", provider.name, f"version {number}; {provider.tested} was tested", remedy
        )


def daemon(registry: Registry) -> Iterator[Check]:
    try:
        connection.ask("audit")
        recent = connection.ask("history", since=7 * 86400, kinds=["fault", "mismatch"], limit=5)
    except Refusal as refusal:
        yield from_message("fault", "daemon", refusal)
        return
    status = daemon_command.status()
    if status["running"]:
        yield Check("ok", "daemon", f"running, pid {status['pid']}")
    elif status["hung"]:
        detail = f"pid {status['hung']} does not answer, so launches are slow"
        yield Check("fault", "daemon", detail, "Run: ctl daemon stop")
    else:
        remedy = f"Is {tilde(registry.places['state'])} writable?"
        yield Check("fault", "daemon", "it cannot start, so launches are slow", remedy)
    for event in recent["events"]:
        if event["kind"] == "mismatch":
            yield from_message("warning", "mismatch", event["reason"])
        else:
            yield Check("warning", "history", event["reason"], "See: ctl history --since 7d")


def variables(registry: Registry) -> Iterator[Check]:
    effects = {
        "TURNOUT_OFF": "turnout is bypassed",
        "TURNOUT_ACCOUNT": "every launch is on that account",
    }
    for provider in PROVIDERS.values():
        for name in provider.keys.VARIABLES:
            effects[name] = "it outranks a login, unless the account is named, bound or pooled"
        if registry.chosen_dir(provider, os.environ):
            effects[provider.variable] = "it outranks bindings and defaults"
    found = [name for name in effects if os.environ.get(name)]
    for name in found:
        remedy = f"Unless you mean that, run: unset {name}"
        yield Check("warning", "environment", f"{name} is set: {effects[name]}", remedy)
    if not found:
        yield Check("ok", "environment", "no variable overrides an account")


def crontab(registry: Registry) -> Iterator[Check]:
    directory, path = store.shims(registry.places), search.DEFAULT_PATH
    call = re.compile(
        rf"""(?:^|[\s;&|(`'"])([^\s;&|(`'"]*/)?({"|".join(PROVIDERS)})(?=$|[\s;&|)`'"])"""
    )
    for number, line in enumerate(shell_survey.printed_by(["crontab", "-l"]).splitlines(), 1):
        if setting := re.fullmatch(r"\s*(\w+)\s*=\s*(.*?)\s*", line):
            path = setting[2].strip("\"'") if setting[1] == "PATH" else path
        elif not line.lstrip().startswith("#") and (found := call.search(line)):
            through = "turnout/shims" in line or re.search(r"\b(ctl|turnout) (run|exec) ", line)
            if not through and (
                found[1] or shutil.which(found[2], path=path) != f"{directory}/{found[2]}"
            ):
                path_line = shells.crontab_line(directory)
                remedy = f"Call it as plain {found[2]}, below this line: {path_line}"
                yield Check(
                    "fault", "crontab", f"line {number} runs {found[2]} past the shim", remedy
                )


LOOKS: list[Callable[[Registry], Iterator[Check]]] = [
    shims,
    editor,
    *(functools.partial(version, provider) for provider in PROVIDERS.values()),
    daemon,
    variables,
    crontab,
]
