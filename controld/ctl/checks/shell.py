"""Checks of what the user's real shell runs, for `ctl doctor` and `ctl enable`."""

import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct

from controld import system
from controld.accounts.registry import Registry
from controld.ctl import connection, scripts, shell_survey
from controld.ctl.checks import Check
from controld.ctl.shell_survey import Seen
from controld.providers import PROVIDERS
from controld.providers.interface import Provider
from controld.store import places as store
from controld.text import tilde
from shim import Refusal, marks

ENABLE = "Run: ctl enable"


class Situation(Struct, frozen=True):
    """A way to start the shell, and where it goes."""

    directory: str
    login: bool = False
    bound: bool = False

    def describe(self) -> str:
        shell = os.path.basename(shell_survey.own_program())
        kind = "a login" if self.login else "a new"
        return f"{kind} {shell}" + (f" in {tilde(self.directory)}" if self.bound else "")


def bound_directory(registry: Registry) -> str | None:
    """The one that the user is in, or else the first that exists."""
    existing = [path for path in registry.config.bindings if os.path.isdir(path)]
    here = os.environ.get("PWD", "")
    around = [path for path in existing if system.within(here, path)]
    return max(around, key=len) if around else next(iter(existing), None)


def command_check(name: str, shim: str, seen: Seen, where: str, remedy: str) -> Check:
    """An alias's text is never shown, since it may hold a key."""
    if seen.on_path != shim:
        found = tilde(seen.on_path) or "nothing"
        return Check("fault", name, f"{where} finds {found}, not the shim", remedy)
    alias = seen.runs.startswith("alias ")
    if alias and name not in re.split(r"['\"\s;]", seen.runs.partition("=")[2]):
        remedy = f"Remove it from your shell's files. See it with: type {name}"
        return Check("fault", name, f"in {where}, an alias goes past the shim", remedy)
    if seen.runs != shim:
        obstacle = "an alias" if alias else "a shell function"
        remedy = f"Make sure that it calls {name} from PATH: type {name}"
        return Check("warning", name, f"in {where}, {obstacle} stands before the shim", remedy)
    return Check("ok", name, f"{where} runs the shim, {tilde(shim)}")


def export_check(
    registry: Registry, provider: Provider, seen: Seen, situation: Situation
) -> Iterator[Check]:
    """Whether a program that bundles the CLI would get the account of this bound directory."""
    env = {"PATH": os.environ.get("PATH", "")}
    try:
        wanted = connection.ask("shell", cwd=os.path.realpath(situation.directory), env=env)["env"]
    except Refusal:
        return
    value, where = wanted.get(provider.variable), situation.describe()
    if not value:
        return
    if value == seen.config_dir:
        action = f"exports {provider.variable}={tilde(value)}"
        if value == marks.BLOCKED:
            action = f"blocks an SDK's own {provider.name}, since a launch there is refused"
        yield Check("ok", provider.name, f"{where} {action}")
        return
    found = f"is {tilde(seen.config_dir)}" if seen.config_dir else "is not set"
    detail = f"in {where}, {provider.variable} {found}, so SDKs there ignore the binding"
    if seen.config_dir and seen.config_dir != registry.install.value.standard.get(provider.name):
        remedy = "Remove the line that exports it from your shell's files, .envrc or mise.toml."
        yield Check("fault", provider.name, detail, remedy)
    else:
        remedy = "Run: ctl enable --shell-hook, or start them with: ctl exec"
        yield Check("warning", provider.name, detail, remedy)


def new_shells(registry: Registry, remedy: str = ENABLE) -> list[Check]:
    """Starts the user's shell as a terminal would. `remedy` is for one that misses the shims."""
    places = registry.places
    shims = {name: scripts.shim_of(places, provider) for name, provider in PROVIDERS.items()}
    providers = [PROVIDERS[name] for name, shim in shims.items() if os.path.exists(shim)]
    if not providers:
        return [Check("fault", "shims", "they are not installed", ENABLE)]
    situations = [Situation(places["home"])]
    # Whoever has `ctl enable` leave the shell files alone sets PATH in some way of their own.
    modified = bool(registry.install.value.shell_files)
    if modified:
        situations.append(Situation(places["home"], login=True))
    bound = bound_directory(registry)
    if bound:
        situations.append(Situation(bound, bound=True))
    env = shell_survey.new_terminal(store.shims(places) if modified else None)

    def ask(situation: Situation) -> dict[str, Seen] | None:
        return shell_survey.survey(providers, env, situation.directory, situation.login)

    with ThreadPoolExecutor() as threads:
        answers = list(threads.map(ask, situations))
    checks: list[Check] = []
    reported: dict[str, Seen] = {}
    for situation, answer in zip(situations, answers, strict=True):
        where = situation.describe()
        if answer is None:
            by_hand = f"Ask it yourself: type {providers[0].name}"
            checks.append(Check("warning", "shell", f"{where} did not say what it runs", by_hand))
            continue
        for provider in providers:
            name, seen = provider.name, answer[provider.name]
            first = reported.setdefault(name, seen)
            if seen is first or (seen.runs, seen.on_path) != (first.runs, first.on_path):
                checks.append(command_check(name, shims[name], seen, where, remedy))
            if situation.bound:
                checks += export_check(registry, provider, seen, situation)
    return checks
