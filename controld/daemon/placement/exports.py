"""The variables that the shell hook exports, for programs that bundle a CLI and skip the shims."""

import contextlib
from collections.abc import Mapping

from msgspec import Struct

from controld import protocol
from controld.accounts import lineages, logins
from controld.accounts.registry import Registry
from controld.daemon.launches.processes import LAUNCH_VARIABLE
from controld.daemon.placement import choosing
from controld.model import Invocation
from controld.protocol import Reply
from controld.providers import PROVIDERS
from controld.providers.interface import Provider
from controld.rules import selection
from controld.store import places
from shim import Refusal, marks, off, search

Changes = dict[str, str | None]
# direnv and mise put a variable's old value back when the user leaves their directory.
RESTORING_TOOLS = ("DIRENV_DIFF", "__MISE_DIFF")


class Wanted(Struct, frozen=True):
    """What the shell should hold for one provider."""

    config_dir: str | None
    remark: str | None = None
    by_directory: bool = False  # Even without a binding, another directory may get another answer.
    lasting: bool = True  # False where the cause is in a file that the hook does not watch.


def displaced_mark(name: str) -> str:
    """Holds the hook's value while another tool's stands in its place."""
    return f"TURNOUT_WAS_{name}"


def with_restored_marks(env: Mapping[str, str]) -> dict[str, str]:
    """Marks as turnout's a value of the hook's that another tool has just put back."""
    restored = {
        marks.mark_of(name): value
        for name, value in env.items()
        if value == env.get(displaced_mark(name))
    }
    return {**env, **restored}


def without_launch(env: dict[str, str]) -> dict[str, str]:
    """The environment without a launch's lineage, and without the config dirs that it set."""
    values = protocol.lineage(env).values
    left = [
        provider.variable
        for provider in PROVIDERS.values()
        if env.get(provider.variable) == values.get(provider.name)
    ]
    return {name: value for name, value in env.items() if name not in (protocol.PARENT, *left)}


def export(name: str, value: str | None, usual: str | None = None) -> Changes:
    """A value needs no mark if it is the `usual` one, which the shell has without turnout."""
    mark = None if value == usual else value
    return {name: value, marks.mark_of(name): mark, displaced_mark(name): None}


def leave_alone(name: str, env: Mapping[str, str], at_cd: bool) -> Changes:
    """The user has set the variable, so the mark goes.

    At a `cd`, the value may be a function's or a single command's, with the hook's behind it. So
    that is left to the next prompt.
    """
    mark = marks.mark_of(name)
    if at_cd:
        return {}
    if mark in env and any(tool in env for tool in RESTORING_TOOLS):
        return {mark: None, displaced_mark(name): env[mark]}
    return {mark: None}


def wanted_for(registry: Registry, provider: Provider, request: protocol.Request) -> Wanted:
    """By name, binding or default. A pool means its first member, since limits come and go."""
    usual = registry.standard(provider).value
    override = provider.keys.in_environment(Invocation("headless"), request.env)
    keys = list(override.causes) if override else []
    try:
        cwd = choosing.working_directory(request.cwd, request.env)
        choice = selection.select(choosing.gather_facts(registry, provider, request, cwd))
    except Refusal as refusal:
        return Wanted(usual if keys else marks.BLOCKED, str(refusal), by_directory=True)
    account = choice.account
    if not account:
        return Wanted(usual)
    fault = logins.sign_in_state(registry, account, cwd).fault
    if fault:
        return Wanted(usual if keys else marks.BLOCKED, fault, lasting=False)
    if choice.origin not in ("named", "directory") and not choice.only:
        return Wanted(account.value)
    # The hook cannot drop a key as a shim does, since the user has exported it.
    keys += provider.keys.in_settings(account, (), cwd) if cwd else []
    if not keys:
        return Wanted(account.value, by_directory=True)
    remark = (
        f"an SDK's own {provider.name} would use {', '.join(keys)} here, and not {account.name} "
        f"({choice.only or choice.why}). Remove that, or start the program with: ctl exec"
    )
    return Wanted(account.value, remark, by_directory=True)


def adapter_changes(
    registry: Registry, provider: Provider, env: Mapping[str, str], needed: bool, at_cd: bool
) -> Changes:
    """Points the provider's ACP adapter at the shim."""
    name = provider.keys.ADAPTER_VARIABLE
    if env.get(name) and not marks.set_by_hook(env, name):
        return leave_alone(name, env, at_cd)
    if needed:
        # Where the CLI is not installed, the adapter's own copy is the only one.
        with contextlib.suppress(Refusal):
            search.find(provider.name, [env.get("PATH", ""), registry.install.value.path])
            return export(name, f"{places.shims(registry.places)}/{provider.name}")
    return export(name, None)


def is_inside_launch(request: protocol.Request) -> bool:
    if protocol.PARENT not in request.env and LAUNCH_VARIABLE not in request.env:
        return False
    return not lineages.is_detached(protocol.lineage(request.env), request.env, request.pid)


async def for_shell(registry: Registry, request: protocol.ShellRequest) -> Reply:
    if is_inside_launch(request):
        return {"env": {}, "say": [], "by_directory": False, "lasting": True}
    env = without_launch(with_restored_marks(request.env))
    # What a launch left in this terminal would make the shims take it for their parent.
    changes: Changes = {protocol.PARENT: None, LAUNCH_VARIABLE: None}
    asking = protocol.ShellRequest(pid=request.pid, cwd=request.cwd, env=env)
    answers = []
    for provider in PROVIDERS.values():
        usual = registry.standard(provider).value
        active = provider.name in registry.install.value.standard and not off.is_asked_for(env)
        wanted = wanted_for(registry, provider, asking) if active else Wanted(usual)
        answers.append(wanted)
        if registry.chosen_dir(provider, env):
            changes |= leave_alone(provider.variable, env, request.at_cd)
        else:
            changes |= export(provider.variable, wanted.config_dir, usual)
        several = registry.has_several(provider.name)
        changes |= adapter_changes(registry, provider, env, active and several, request.at_cd)
    undecided = any(name not in changes and marks.mark_of(name) in env for name in env)
    return {
        "env": {name: value for name, value in changes.items() if value != request.env.get(name)},
        "say": list(dict.fromkeys(each.remark for each in answers if each.remark)),
        "by_directory": bool(registry.config.bindings) or any(a.by_directory for a in answers),
        "lasting": all(each.lasting for each in answers) and not (request.at_cd and undecided),
    }
