"""Checks of what lies around turnout: the shell, the CLIs, the daemon, the environment and the crontab."""

import contextlib
import functools
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator

from controld import protocol
from controld.accounts import commands
from controld.accounts.registry import Registry
from controld.ctl import link, scripts, shells
from controld.ctl.checks import Check
from controld.ctl.commands import daemon as daemon_command
from controld.providers import PROVIDERS
from controld.providers.interface import Provider
from controld.store import places as store
from controld.words import tilde
from shim import Refusal, search

MARK = "\x1e"
# For each name: what the shell runs, and what it would find on PATH.
POSIX_QUESTION = r"""printf '\036%s\036%s\036' "$(command -v {0})" "$(unalias {0}; unset -f {0}; command -v {0})";"""
FISH_QUESTION = (
    r"""printf '\036%s\036%s\036' "$(functions -q {0} && echo {0} || command -v {0})" "$(command -v {0})";"""
)


def ask(command: list[str], timeout: float) -> str | None:
    """In a session of its own, since an interactive shell would take the terminal."""
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout, start_new_session=True, check=False
        )
        return done.stdout.decode(errors="replace")
    return None


def resolution(name: str, shim: str, runs: str, on_path: str) -> Check:
    """An alias's text is never shown, since it may hold a key."""
    if on_path != shim:
        return Check("fault", name, f"your shell finds {tilde(on_path) or 'nothing'}, not the shim", "Run: ctl enable")
    if runs.startswith("alias ") and name not in re.split(r"['\"\s;]", runs.partition("=")[2]):
        return Check(
            "fault", name, "an alias goes past the shim", f"Remove it from your shell's files. See it with: type {name}"
        )
    if runs != shim:
        what = "an alias" if runs.startswith("alias ") else "a shell function"
        return Check(
            "warning",
            name,
            f"{what} stands in front of the shim",
            f"Make sure that it calls {name} from PATH: type {name}",
        )
    if shutil.which(name) != shim:
        return Check(
            "warning",
            name,
            "new shells run the shim, but this one does not",
            'Open a new one, or run: eval "$(ctl env)"',
        )
    return Check("ok", name, f"your shell runs the shim, {tilde(shim)}")


def shell(registry: Registry) -> Iterator[Check]:
    enabled = [p for p in PROVIDERS.values() if os.path.exists(scripts.shim_of(registry.places, p))]
    if not enabled:
        yield Check("fault", "shims", "they are not installed", "Run: ctl enable")
        return
    question = FISH_QUESTION if shells.own_shell() == "fish" else POSIX_QUESTION
    program = os.environ.get("SHELL", "/bin/sh")
    answers = (ask([program, "-ic", "".join(question.format(provider.name) for provider in enabled)], 10) or "").split(
        MARK
    )
    if len(answers) < 3 * len(enabled):
        yield Check(
            "warning", "shell", f"{program} did not say what it runs", f"Ask it yourself: type {enabled[0].name}"
        )
        return
    for index, provider in enumerate(enabled):
        shim = scripts.shim_of(registry.places, provider)
        if not search.head(shim).startswith(os.fsencode(scripts.shebang())):
            yield Check("warning", provider.name, "its shim was written for another Python", "Run: ctl enable")
        yield resolution(provider.name, shim, *answers[3 * index + 1 : 3 * index + 3])


def version(provider: Provider, registry: Registry) -> Iterator[Check]:
    try:
        command, env = commands.official(registry, registry.standard(provider), os.environ)
        found = re.search(r"\d+\.\d+\.\d+", commands.output([*command, "--version"], env, 10))
    except Refusal as refusal:
        used = bool(registry.accounts) and registry.several(provider.name)
        yield Check("fault" if used else "warning", provider.name, *str(refusal).split(". ", 1))
        return
    if found and found[0] == provider.tested:
        yield Check("ok", provider.name, f"{tilde(command[-1])} is version {found[0]}, as tested")
    else:
        remedy = "If something misbehaves, compare with that version. A flag that turnout does not know is passed on."
        yield Check(
            "warning",
            provider.name,
            f"version {found[0] if found else 'unknown'}; {provider.tested} was tested",
            remedy,
        )


def daemon(registry: Registry) -> Iterator[Check]:
    try:
        faults = [
            event for event in link.ask("history", since=7 * 86400)["events"] if event["kind"] in ("fault", "mismatch")
        ]
    except Refusal as refusal:
        yield Check("fault", "daemon", *str(refusal).split(". ", 1))
        return
    status = daemon_command.status()
    if status["running"]:
        yield Check("ok", "daemon", f"running, pid {status['pid']}")
    elif status["hung"]:
        yield Check(
            "fault", "daemon", f"pid {status['hung']} does not answer, so launches are slow", "Run: ctl daemon stop"
        )
    else:
        yield Check(
            "fault",
            "daemon",
            "it cannot start, so launches are slow",
            f"Is {tilde(registry.places['state'])} writable?",
        )
    for event in faults[-3:]:
        yield Check("warning", "history", event["reason"], "See: ctl history --since 7d")


def variables(registry: Registry) -> Iterator[Check]:
    effects = {"TURNOUT_OFF": "turnout is bypassed", "TURNOUT_ACCOUNT": "every launch is on that account"}
    for provider in PROVIDERS.values():
        effects |= dict.fromkeys(
            provider.overriding, "it outranks a login, unless the account is named, bound or pooled"
        )
        expected = (
            registry.install.value.standard.get(provider.name),
            protocol.lineage(os.environ).values.get(provider.name),
        )
        if os.environ.get(provider.variable) not in expected:
            effects[provider.variable] = "it outranks bindings and defaults"
    for name in (found := [name for name in effects if os.environ.get(name)]):
        yield Check(
            "warning", "environment", f"{name} is set: {effects[name]}", f"Unless you mean that, run: unset {name}"
        )
    if not found:
        yield Check("ok", "environment", "no variable overrides an account")


def crontab(registry: Registry) -> Iterator[Check]:
    directory, path = store.shims(registry.places), "/usr/bin:/bin"
    call = re.compile(rf"""(?:^|[\s;&|(`'"])([^\s;&|(`'"]*/)?({"|".join(PROVIDERS)})(?=$|[\s;&|)`'"])""")
    for number, line in enumerate((ask(["crontab", "-l"], 5) or "").splitlines(), 1):
        if setting := re.fullmatch(r"\s*(\w+)\s*=\s*(.*?)\s*", line):
            path = setting[2].strip("\"'") if setting[1] == "PATH" else path
        elif not line.lstrip().startswith("#") and (found := call.search(line)):
            through = "turnout/shims" in line or "ctl run " in line
            if not through and (found[1] or shutil.which(found[2], path=path) != f"{directory}/{found[2]}"):
                remedy = f"Call it as plain {found[2]}, below this line: {shells.crontab_line(directory)}"
                yield Check("fault", "crontab", f"line {number} runs {found[2]} past the shim", remedy)


LOOKS: list[Callable[[Registry], Iterator[Check]]] = [
    shell,
    *(functools.partial(version, provider) for provider in PROVIDERS.values()),
    daemon,
    variables,
    crontab,
]
