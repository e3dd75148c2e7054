"""What a CLI's hooks ask: a greeting, its status line, or a switch."""

import os
import time

from controld import colours, protocol
from controld.accounts import logins
from controld.daemon import processes, statusline, switches, tracker
from controld.daemon.core import Core, Launch
from controld.model import Account, Invocation, Reading, Window
from controld.protocol import Reply
from controld.providers import PROVIDERS, provider_named
from controld.providers.interface import Provider
from shim import Refusal


def running_account(
    core: Core, provider: Provider, request: protocol.Request
) -> tuple[Account | None, Launch | None]:
    """Inside a CLI its own variable tells the account, also where the shim was bypassed."""
    value = request.env.get(provider.variable) or provider.standard_in(core.registry.home)
    key = f"{provider.name}:{os.path.realpath(value)}"
    launch = core.launches.get(request.env.get(processes.LAUNCH, ""))
    if launch and launch.receipt.provider == provider.name and launch.receipt.origin == "override":
        return None, None
    if not (launch and launch.receipt.key == key):
        launch = None
        if provider.arguments.override(Invocation("terminal"), request.env):
            return None, None
    return core.registry.by_key.get(key), launch


def take_figures(
    core: Core, account: Account, launch: Launch | None, windows: tuple[Window, ...]
) -> None:
    """A status line repeats the figures of its session's last response, however old. Only a change is news."""
    if not launch or windows == launch.shown:
        return
    at = time.time()
    if launch.shown is None and launch.receipt.at < core.started_at:
        at = launch.receipt.at
    launch.shown = windows
    if windows:
        core.record(account, [Reading(at, windows)])


def greeting(core: Core, account: Account, launch: Launch | None) -> str:
    who, switch = logins.identity(core.registry, account), launch and launch.switch
    about = f"{account.name} ({who.email})" if who.email else account.name
    if switch and switch.step == "rolled_back":
        return f"turnout: back on {about}: {switch.reason}"
    if switch:
        return f"turnout: now on {about}: {switch.reason}"
    if launch and launch.receipt.fallback:
        return f"turnout: on {about}: {launch.receipt.fallback[1]}"
    return f"turnout: on {about}, {launch.receipt.why}" if launch else f"turnout: on {about}"


async def switch(core: Core, request: protocol.HookRequest, typed: str) -> str:
    words = typed.split()
    name = " ".join(word for word in words if word not in ("--force", "--cancel", "--when-idle"))
    if name[:1] in "'\"" and name.endswith(name[:1]):  # As an offer quotes it.
        name = name[1:-1].replace("'\\''", "'")
    force, cancel = "--force" in words, "--cancel" in words
    asked = protocol.SwitchRequest(
        name or None, when_idle=True, force=force, cancel=cancel, pid=request.pid, env=request.env
    )
    try:
        if not switches.enclosing(list(core.launches.values()), asked):
            raise Refusal(
                "this session was not started through the shim. Quit it, then see: ctl move --help"
            )
        return f"turnout: {(await switches.answer(core, asked))['switches'][0]['message']}"
    except Refusal as refusal:
        return f"turnout: {refusal}"


async def answer(core: Core, request: protocol.HookRequest) -> Reply:
    hooked = next(name for name, each in PROVIDERS.items() if each.hooks)
    provider = provider_named(request.provider or hooked)
    if not provider.hooks:
        raise Refusal(f"{provider.label} has no hooks.")
    if request.env.get(processes.LAUNCH, "") not in core.launches:
        tracker.scan(core)
    call, text = provider.hooks.parse(request.payload), ""
    account, launch = running_account(core, provider, request)
    core.used_at[provider.name] = time.time()
    if call.kind == "switch":
        text = await switch(core, request, call.words)
    elif account and call.kind == "start":
        text = greeting(core, account, launch)
    elif account:
        take_figures(core, account, launch, call.windows)
        text = statusline.line(
            core, account, launch, colours.plain if request.env.get("NO_COLOR") else colours.ansi
        )
    return {"text": provider.hooks.reply(call, text)}
