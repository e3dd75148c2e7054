"""The environment in which `ctl run` and `ctl exec` start a program that may bundle a CLI."""

import os
import time

from msgspec import Struct
from msgspec.structs import replace

from controld import protocol, system
from controld.accounts import commands, lineages
from controld.accounts.registry import Registry
from controld.daemon.events import EventBus
from controld.daemon.placement.exports import Changes
from controld.daemon.placement.placer import Placer, config_dir
from controld.model import Account, Event, Invocation
from controld.protocol import ExecRequest, LaunchRequest, Reply
from controld.providers import PROVIDERS
from controld.providers.interface import Provider
from controld.rules import names
from controld.rules.selection import Choice, ProviderNotAllowed
from controld.spelling import fold
from shim import Refusal, marks, off


class Placed(Struct, frozen=True):
    """Where one provider's CLI will run, if the program starts it."""

    choice: Choice
    account: Account | None  # After any fallback.
    config_dir: str | None
    callers_dir: bool
    say: list[str]


def is_meant(registry: Registry, provider: Provider, named: str) -> bool:
    """Whether the name, if there is one, stands for an account or a pool of this provider."""
    meant, name = names.split(named, PROVIDERS)
    if not name or fold(name) == names.DEFAULT:
        return meant in (None, provider.name)
    return meant in (None, provider.name) and bool(registry.behind(provider.name, name))


def can_be_blocked(registry: Registry, provider: Provider, request: ExecRequest) -> bool:
    """A key in the project's settings would let the CLI run without any config dir."""
    return not provider.keys.in_settings(registry.standard(provider), (), request.cwd or "/")


def environment(request: ExecRequest, placed: dict[str, Placed]) -> Changes:
    """A provider that is not placed was refused. The shims inside choose again for themselves."""
    lineage = lineages.inherited(request.env, request.pid)
    values = dict(lineage.values)
    changes: Changes = dict(commands.user_name(request.env))
    for name, provider in PROVIDERS.items():
        value: str | None = marks.BLOCKED
        if name not in placed:
            changes |= {key: None for key in provider.keys.VARIABLES if key in request.env}
        else:
            changes |= dict.fromkeys(placed[name].choice.drop)
            if placed[name].callers_dir:
                continue
            value = placed[name].config_dir
        changes |= {provider.variable: value, marks.mark_of(provider.variable): None}
        values.pop(name, None)
        if value:
            values[name] = value
    birth = system.birth(request.pid)
    lineage = lineages.started_by(replace(lineage, values=values), request.pid, birth, request.env)
    return changes | {protocol.PARENT: protocol.dumps(lineage)}


class Programs:
    def __init__(self, registry: Registry, placer: Placer, events: EventBus) -> None:
        self._registry, self._placer, self._events = registry, placer, events

    async def answer(self, request: ExecRequest) -> Reply:
        if request.program in PROVIDERS:
            return {"provider": request.program, "env": {}, "say": []}  # Its shim does the rest.
        if not request.found or off.is_asked_for(request.env):
            return {"provider": None, "env": {}, "say": []}
        placed = await self._place_all(request)
        for provider, each in placed.items():
            event = Event(
                time.time(),
                "exec",
                provider=provider,
                account=each.account.name if each.account else None,
                reason=f"{each.choice.why}, for the program {os.path.basename(request.program)}",
                cwd=request.cwd,
                label=request.env.get("TURNOUT_LABEL") or None,
            )
            self._events.publish(event)
        say = [line for each in placed.values() for line in each.say]
        return {"provider": None, "env": environment(request, placed), "say": say}

    async def _place_all(self, request: ExecRequest) -> dict[str, Placed]:
        """The program is refused where a shim would be.

        But it may use only one of the providers. So one that the name or a strict binding leaves
        out is merely blocked, as long as the other can run.
        """
        registry, named = self._registry, request.env.get("TURNOUT_ACCOUNT", "")
        meant = [name for name, each in PROVIDERS.items() if is_meant(registry, each, named)]
        placed: dict[str, Placed] = {}
        refusals: dict[str, Refusal] = {}
        for name, provider in PROVIDERS.items():
            try:
                placed[name] = await self._place(name, request)
            except Refusal as refusal:
                left_out = name not in meant or isinstance(refusal, ProviderNotAllowed)
                if not left_out or not can_be_blocked(registry, provider, request):
                    raise
                refusals[name] = refusal
        if refusals and not placed.keys() & meant:
            raise refusals[meant[0] if meant else next(iter(refusals))]
        return placed

    async def _place(self, provider: str, request: ExecRequest) -> Placed:
        launch = LaunchRequest(provider=provider, pid=request.pid, cwd=request.cwd, env=request.env)
        placement = await self._placer.place(launch, Invocation("headless"))
        choice, account, say = placement.selected.choice, placement.selected.choice.account, []
        if choice.note and (placement.selected.deliberate or self._registry.has_several(provider)):
            say.append(choice.note)
        if account:
            await self._placer.check_logins(placement, account)
            decision = await self._placer.decide(placement, account)
            if decision.problem and decision.replacement:
                account = decision.replacement
                say.append(
                    f"{provider} starts on {account.name}: {placement.describe(decision.problem)}"
                )
        value = account.value if account and account != choice.account else config_dir(placement)
        return Placed(choice, account, value, placement.selected.callers_dir, say)
