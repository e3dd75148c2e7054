"""Checks of turnout's surroundings: the shell, the CLIs, the daemon, variables and the crontab."""

import contextlib
import functools
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator

from controld.accounts import commands
from controld.accounts.registry import Registry
from controld.ctl import connection, scripts, shells
from controld.ctl.checks import Check, from_message
from controld.ctl.commands import daemon as daemon_command
from controld.providers import PROVIDERS
from controld.providers.interface import Provider
from controld.store import places as store
from controld.text import tilde
from shim import Refusal, search

MARK = "\x1e"
# For each name: what the shell runs, and what it would find on PATH.
POSIX_QUESTION = r"""printf '\036%s\036%s\036' "$(command -v {0})" \
    "$(unalias {0}; unset -f {0}; command -v {0})";"""
FISH_QUESTION = r"""printf '\036%s\036%s\036' \
    "$(functions -q {0} && echo {0} || command -v {0})" "$(command -v {0})";"""


def ask(command: list[str], timeout: float) -> str:
    """In a session of its own, since an interactive shell would take the terminal."""
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=timeout,
            start_new_session=True,
            check=False,
        )
        return done.stdout.decode(errors="replace")
    return ""


def resolution(name: str, shim: str, runs: str, on_path: str) -> Check:
    """An alias's text is never shown, since it may hold a key."""
    alias = runs.startswith("alias ")
    if on_path != shim:
        return Check(
            "fault",
            name,
            f"your shell finds {tilde(on_path) or 'nothing'}, not the shim",
            "Run: ctl enable",
        )
    if alias and name not in re.split(r"['\"\s;]", runs.partition("=")[2]):
        remedy = f"Remove it from your shell's files. See it with: type {name}"
        return Check("fault", name, "an alias goes past the shim", remedy)
    if runs != shim:
        detail = f"{'an alias' if alias else 'a shell function'} stands in front of the shim"
        return Check(
            "warning", name, detail, f"Make sure that it calls {name} from PATH: type {name}"
        )
    if shutil.which(name) != shim:
        remedy = 'Open a new one, or run: eval "$(ctl env)"'
        return Check("warning", name, "new shells run the shim, but this one does not", remedy)
    return Check("ok", name, f"your shell runs the shim, {tilde(shim)}")


def shell(registry: Registry) -> Iterator[Check]:
    shims = {
        name: scripts.shim_of(registry.places, provider) for name, provider in PROVIDERS.items()
    }
    if not (enabled := [name for name in shims if os.path.exists(shims[name])]):
        yield Check("fault", "shims", "they are not installed", "Run: ctl enable")
        return
    question = FISH_QUESTION if shells.own_shell() == "fish" else POSIX_QUESTION
    program = os.environ.get("SHELL", "/bin/sh")
    answers = ask([program, "-ic", "".join(map(question.format, enabled))], 10).split(MARK)
    if len(answers) < 3 * len(enabled):
        yield Check(
            "warning",
            "shell",
            f"{program} did not say what it runs",
            f"Ask it yourself: type {enabled[0]}",
        )
        return
    for name, runs, on_path in zip(enabled, answers[1::3], answers[2::3], strict=False):
        if not search.head(shims[name]).startswith(os.fsencode(scripts.shebang())):
            yield Check(
                "warning", name, "its shim was written for another Python", "Run: ctl enable"
            )
        yield resolution(name, shims[name], runs, on_path)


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
        faults = connection.ask("history", since=7 * 86400, kinds=["fault", "mismatch"], limit=3)[
            "events"
        ]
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
    for event in faults:
        yield Check("warning", "history", event["reason"], "See: ctl history --since 7d")


def variables(registry: Registry) -> Iterator[Check]:
    effects = {
        "TURNOUT_OFF": "turnout is bypassed",
        "TURNOUT_ACCOUNT": "every launch is on that account",
    }
    for provider in PROVIDERS.values():
        for name in provider.overriding:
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
    for number, line in enumerate(ask(["crontab", "-l"], 5).splitlines(), 1):
        if setting := re.fullmatch(r"\s*(\w+)\s*=\s*(.*?)\s*", line):
            path = setting[2].strip("\"'") if setting[1] == "PATH" else path
        elif not line.lstrip().startswith("#") and (found := call.search(line)):
            through = "turnout/shims" in line or "ctl run " in line
            if not through and (
                found[1] or shutil.which(found[2], path=path) != f"{directory}/{found[2]}"
            ):
                path_line = shells.crontab_line(directory)
                remedy = f"Call it as plain {found[2]}, below this line: {path_line}"
                yield Check(
                    "fault", "crontab", f"line {number} runs {found[2]} past the shim", remedy
                )


LOOKS: list[Callable[[Registry], Iterator[Check]]] = [
    shell,
    *(functools.partial(version, provider) for provider in PROVIDERS.values()),
    daemon,
    variables,
    crontab,
]
