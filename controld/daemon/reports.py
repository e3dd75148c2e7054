"""The answers to `ctl`'s questions about accounts, launches, limits and history."""

import collections
import os
import time

import msgspec
import trio

from controld import protocol
from controld.accounts import logins
from controld.daemon import choosing, launcher, monitor, offers, plans, switcher, tracker
from controld.daemon.core import Core, Launch
from controld.model import Account, Call, Event, Window
from controld.protocol import Reply
from controld.providers import PROVIDERS, provider_named
from controld.providers.interface import Provider
from controld.rules import limits
from controld.words import fold, rfc3339
from shim import Refusal

FIRST_LOOK = 3  # Seconds that a report waits for figures which it lacks altogether.
SPARK = 24


def which_one(core: Core, request: protocol.Which, provider: Provider) -> Reply:
    launch = protocol.Launch(provider=provider.name, pid=request.pid, cwd=request.cwd, env=request.env)
    call = Call("headless")
    decision = choosing.decide(core, provider, call, request.env, request.cwd)
    choice, account, fallback = decision.choice, decision.choice.account, None
    if account:
        trouble, other = launcher.place(core, call, decision, launcher.terms_of(core, launch, call, decision), account)
        if trouble and other:
            account, fallback = other.account, trouble.text
    try:
        binary = plans.find_binary(core, launch)
    except Refusal:
        binary = None
    return {
        "provider": provider.name,
        "account": account and account.name,
        "origin": choice.origin,
        "dir": account.dir if account else request.env.get(provider.variable),
        "binary": binary,
        "why": choice.why,
        "strict": bool(choice.only),
        "fallback": fallback,
        "colour": account and account.colour,
    }


async def which(core: Core, request: protocol.Which) -> Reply:
    if request.provider:
        return which_one(core, request, provider_named(request.provider))
    rows = []
    for provider in PROVIDERS.values():
        try:
            rows.append(which_one(core, request, provider))
        except Refusal as refusal:
            rows.append({"provider": provider.name, "refused": str(refusal)})
    return {"providers": rows}


async def accounts(core: Core, request: protocol.List) -> Reply:
    registry = core.registry
    unknown = [
        a
        for a in registry.all()
        if monitor.trial(core, a).at is None
        and monitor.trial(core, a).running is None
        and logins.unchecked(registry, a)
    ]
    await monitor.refresh(core, unknown, FIRST_LOOK)
    standings = {account: logins.standing(registry, account) for account in registry.all()}
    holders: dict[tuple[str, str | None], list[str]] = {}
    for account, standing in standings.items():
        holders.setdefault((account.provider, standing.identity.login or account.key), []).append(account.name)
    rows = []
    for account, standing in standings.items():
        who, pool = standing.identity, registry.pools.get(account.key)
        rows.append(
            {
                "provider": account.provider,
                "name": account.name,
                "dir": account.dir,
                "email": who.email,
                "organization": who.organization,
                "plan": who.plan,
                "signed_in": standing.signed_in,
                "default": fold(registry.default(account.provider)) == fold(account.name),
                "pool": pool.name if pool and not standing.changed else None,
                "same_login_as": [
                    name for name in holders[account.provider, who.login or account.key] if name != account.name
                ],
                "adopted": registry.adopted(account),
                "login_changed": standing.changed,
                "fault": standing.fault,
                "colour": account.colour,
            }
        )
    return {"accounts": rows}


def launch_row(core: Core, launch: Launch) -> Reply:
    receipt, offer = launch.receipt, offers.standing_offer(core, launch)
    return {
        "id": receipt.id,
        "provider": receipt.provider,
        "account": core.registry.name_of(receipt.key) or receipt.account,
        "origin": receipt.origin,
        "pid": launch.cli[0] if launch.cli else receipt.child or receipt.pid,
        "confirmed": launch.cli is not None,
        "wrapped": receipt.wrapped,
        "activity": launch.activity,
        "session": launch.live.session or receipt.session,
        "cwd": receipt.cwd,
        "tmux_pane": receipt.tmux and receipt.tmux[1],
        "offer": offer and offer.name,
        "switching_to": core.registry.name_of(launch.switch.target)
        if launch.switch and switcher.under_way(launch) and receipt.kind == "terminal"
        else None,
        "kind": receipt.kind,
        "started_at": rfc3339(receipt.began or receipt.at),
        "age": time.time() - (receipt.began or receipt.at),
        "colour": launch.account and launch.account.colour,
    }


async def ps(core: Core, request: protocol.Ps) -> Reply:
    launches = sorted(tracker.survey(core, thorough=True), key=lambda launch: launch.receipt.began or launch.receipt.at)
    return {"launches": [launch_row(core, launch) for launch in launches]}


def window_row(core: Core, account: Account, window: Window, now: float, with_samples: bool) -> Reply:
    length, passed = (window.minutes or 43200) * 60, limits.has_reset(window, now)
    login, counted = core.login(account), window.used_percent is not None and not passed
    full_at = (
        limits.forecast(window, core.history.samples(login, window.name, now - length / 5, length / 100), now)
        if counted
        else None
    )
    row: Reply = {
        "name": window.name,
        "minutes": window.minutes,
        "model": window.model,
        "used_percent": None if passed else window.used_percent,
        "resets_at": rfc3339(window.resets_at),
        "resets_in": window.resets_at and window.resets_at - now,
        "full_at": rfc3339(full_at),
        "full_in": full_at and full_at - now,
        "account_wide": window.binding,
        "detail": window.detail,
    }
    if with_samples:
        step = length / SPARK
        samples = {
            min(int((at - now + length) // step), SPARK - 1): percent
            for at, percent in core.history.samples(login, window.name, now - length, step)
        }
        row["samples"] = [samples.get(slot) for slot in range(SPARK)]
    return row


def usage_row(core: Core, account: Account, now: float, with_samples: bool, running: int) -> Reply:
    member, trial, pool = core.member(account), monitor.trial(core, account), core.registry.pools.get(account.key)
    usage, standing = member.usage, member.standing
    spent, until = limits.spent(usage, now)
    windows = sorted(usage.windows, key=lambda window: (not window.binding, window.minutes or 1e9, window.name))
    return {
        "provider": account.provider,
        "name": account.name,
        "spent": spent,
        "spent_until": rfc3339(until),
        "spent_for": until and until - now,
        "read_at": rfc3339(usage.read_at),
        "age": usage.read_at and now - usage.read_at,
        "stale": limits.stale(usage, trial.at if trial.error else None, now),
        "windows": [window_row(core, account, window, now, with_samples) for window in windows],
        "error": trial.error,
        "signed_in": standing.signed_in,
        "fault": standing.fault,
        "adopted": core.registry.adopted(account),
        "email": standing.identity.email,
        "plan": standing.identity.plan,
        "pool": pool and pool.name,
        "default": fold(core.registry.default(account.provider)) == fold(account.name),
        "launches": running,
        "colour": account.colour,
    }


async def usage(core: Core, request: protocol.Usage) -> Reply:
    chosen = core.registry.resolve(request.account) if request.account else core.registry.all()
    running = collections.Counter(launch.receipt.key for launch in tracker.survey(core))
    core.watched_at = now = time.time()
    if request.refresh:
        await monitor.refresh(core, chosen, 60 if request.wait else 0.01)
    elif request.wait:
        old = [a for a in chosen if (u := core.usage(a)).read_at is None or limits.stale(u, None, now)]
        await monitor.refresh(core, [account for account in old if monitor.due(core, account, now)], FIRST_LOOK)
    rows = []
    for account in chosen:
        rows.append(usage_row(core, account, time.time(), request.samples, running[account.key]))
        if request.samples and core.nursery:
            await trio.lowlevel.checkpoint()
    return {"accounts": rows}


def event_row(event: Event) -> Reply:
    return msgspec.structs.asdict(event) | {"at": rfc3339(event.at)}


async def history(core: Core, request: protocol.History) -> Reply:
    tracker.survey(core)
    since = 0 if request.since is None else time.time() - request.since
    return {"events": [event_row(event) for event in core.history.events(since, request.limit)]}


async def status(core: Core, request: protocol.Status) -> Reply:
    return {
        "running": core.resident,
        "pid": os.getpid() if core.resident else None,
        "started_at": rfc3339(core.started_at),
    }
