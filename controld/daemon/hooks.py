"""The status line, and what a CLI's hooks ask."""

import os
import time
from collections.abc import Callable

from controld import paint, protocol
from controld.accounts import logins
from controld.daemon import choosing, offers, processes, switches, tracker
from controld.daemon.core import Core, Launch
from controld.model import Account, Call, Reading, Window
from controld.protocol import Reply
from controld.providers import PROVIDERS, provider_named
from controld.providers.interface import Provider
from controld.rules import failover, limits
from controld.words import clock
from shim import Refusal

Paint = Callable[..., str]
PAINTS: dict[str, Paint] = {"plain": paint.plain, "tmux": paint.tmux}


def line(core: Core, account: Account, launch: Launch | None, brush: Paint) -> str:
    member, now = core.member(account), time.time()
    parts = [brush(account.name, paint.of_account(account.colour), True)]
    for window in member.usage.windows:
        if (
            window.used_percent is not None
            and not limits.has_reset(window, now)
            and (window.binding or window.used_percent >= 80)
        ):
            parts.append(
                brush(f"{window.name} ", paint.GREY)
                + brush(f"{window.used_percent:.0f}%", paint.of_percent(window.used_percent))
            )
    pool = core.registry.pools.get(account.key)
    trouble = failover.trouble(member, pool.threshold if pool else None, None, now)
    if trouble and trouble.kind in ("fault", "sign_in"):
        parts.append(brush("needs sign-in" if trouble.kind == "sign_in" else "see ctl doctor", paint.RED))
    elif trouble:
        state = f"{failover.used(member, now) or 0:.0f}%"
        if trouble.kind == "spent":
            state = "spent" + (f" until {clock(trouble.until, now)}" if trouble.until else "")
        other = pool and failover.replacement(
            member, core.members(pool, account.provider, None), pool.threshold, None, now
        )
        if other and not (launch and launch.receipt.only):
            state += f", room on {other.account.name}"
            if launch and launch.receipt.wrapped:
                state += f" ({offers.accepting(launch, other.account)})"
        parts.append(brush(state, paint.RED if trouble.kind == "spent" else paint.ORANGE))
    elif limits.stale(member.usage, None, now):
        parts.append(brush("stale", paint.GREY))
    return brush(" · ", paint.GREY).join(parts)


def running_account(core: Core, provider: Provider, request: protocol.Request) -> tuple[Account | None, Launch | None]:
    """Inside a CLI its own variable tells the account, also where the shim was bypassed."""
    value = request.env.get(provider.variable) or f"{core.registry.home}/{provider.standard_dir}"
    key = f"{provider.name}:{os.path.realpath(value)}"
    launch = core.launches.get(request.env.get(processes.LAUNCH, ""))
    if launch and launch.receipt.provider == provider.name and launch.receipt.origin == "override":
        return None, None
    if not (launch and launch.receipt.key == key):
        launch = None
        if provider.arguments.override(Call("terminal"), request.env):
            return None, None
    return core.registry.by_key.get(key), launch


def take_figures(core: Core, account: Account, launch: Launch | None, windows: tuple[Window, ...]) -> None:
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
    fallback = launch and launch.receipt.fallback
    return f"turnout: on {about}" + (f": {fallback[1]}" if fallback else f", {launch.receipt.why}" if launch else "")


async def switch(core: Core, request: protocol.Hook, words: str) -> str:
    flags = {name: f"--{name}" in words.split() for name in ("force", "cancel")}
    name = " ".join(word for word in words.split() if word not in ("--force", "--cancel", "--when-idle"))
    name = name[1:-1].replace("'\\''", "'") if name[:1] in "'\"" and name[-1:] == name[:1] else name
    asked = protocol.Switch(
        pid=request.pid,
        env=request.env,
        account=name or None,
        when_idle=True,
        force=flags["force"],
        cancel=flags["cancel"],
    )
    try:
        if not switches.enclosing(list(core.launches.values()), asked):
            raise Refusal("this session was not started through the shim. Quit it, then see: ctl move --help")
        return f"turnout: {(await switches.answer(core, asked))['switches'][0]['message']}"
    except Refusal as refusal:
        return f"turnout: {refusal}"


async def hook(core: Core, request: protocol.Hook) -> Reply:
    provider = provider_named(request.provider)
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
        text = line(core, account, launch, paint.plain if request.env.get("NO_COLOR") else paint.ansi)
    return {"text": provider.hooks.reply(call, text)}


async def statusline(core: Core, request: protocol.Statusline) -> Reply:
    """For tmux and prompts: the launch in this pane, else the accounts that launches here would get."""
    brush, pane = PAINTS.get(request.format, paint.plain), request.env.get("TMUX_PANE")
    server = request.env.get("TMUX", "").rsplit(",", 2)[0]
    for launch in core.launches.values():
        if launch.account and launch.receipt.kind == "terminal" and launch.receipt.tmux == (server, pane):
            return {"text": line(core, launch.account, launch, brush)}
    parts = []
    for provider in PROVIDERS.values():
        try:
            account = choosing.decide(core, provider, Call("command"), request.env, request.cwd).choice.account
        except Refusal:
            parts.append(brush(f"{provider.name} refused", paint.RED))
            continue
        if account and (provider.profile.signed_in(account) is not False or core.registry.several(provider.name)):
            parts.append(brush(f"{provider.name} ", paint.GREY) + line(core, account, None, brush))
    return {"text": "  ".join(parts)}
