"""The answers to `ctl`'s questions about accounts, launches and history."""

import os
import time

import msgspec

from controld import protocol
from controld.accounts import logins
from controld.daemon import choosing, monitor, offers, placing, plans, switcher, tracker
from controld.daemon.core import Core, Launch
from controld.model import Account, Event, Invocation, SignInState
from controld.protocol import Reply
from controld.providers import PROVIDERS, provider_named
from controld.providers.interface import Provider
from controld.rules import names
from controld.text import fold, rfc3339
from shim import Refusal


def which_one(core: Core, request: protocol.WhichRequest, provider: Provider) -> Reply:
    launch = protocol.LaunchRequest(
        provider=provider.name, pid=request.pid, cwd=request.cwd, env=request.env
    )
    call = Invocation("headless")
    decision = choosing.decide(core, provider, call, request)
    choice, account, fallback = decision.choice, decision.choice.account, None
    if account:
        trouble, other = placing.place(
            core, call, decision, placing.terms_of(core, launch, call, decision), account
        )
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


async def which(core: Core, request: protocol.WhichRequest) -> Reply:
    if request.provider:
        return which_one(core, request, provider_named(request.provider))
    rows = []
    for provider in PROVIDERS.values():
        try:
            rows.append(which_one(core, request, provider))
        except Refusal as refusal:
            rows.append({"provider": provider.name, "refused": str(refusal)})
    return {"providers": rows}


async def resolve(core: Core, request: protocol.ResolveRequest) -> Reply:
    """For `ctl run`: the value of TURNOUT_ACCOUNT that names an account or a pool, and the CLIs' own variables."""
    registry = core.registry
    if pool := registry.config.pools.get(fold(request.account)):
        name, chosen = (
            pool.name,
            [account for each in PROVIDERS for account in registry.members(pool, each)[:1]],
        )
    else:
        chosen = registry.resolve(request.account)
        if len({fold(account.name) for account in chosen}) > 1:
            name = (
                names.DEFAULT
            )  # It is another account for each provider, and stays the word that it is.
        else:
            name = chosen[0].full_name if ":" in request.account else chosen[0].name
    env = {PROVIDERS[account.provider].variable: account.value for account in chosen}
    return {"account": name, "env": env, "providers": list(PROVIDERS)}


def account_row(core: Core, account: Account, standing: SignInState, twins: list[str]) -> Reply:
    who, pool = standing.identity, core.registry.pools.get(account.key)
    return {
        "provider": account.provider,
        "name": account.name,
        "dir": account.dir,
        "email": who.email,
        "organization": who.organization,
        "plan": who.plan,
        "signed_in": standing.signed_in,
        "default": core.registry.is_default(account),
        "pool": pool.name if pool and not standing.changed else None,
        "same_login_as": twins,
        "adopted": core.registry.adopted(account),
        "login_changed": standing.changed,
        "fault": standing.fault,
        "colour": account.colour,
    }


async def accounts(core: Core, request: protocol.ListRequest) -> Reply:
    registry = core.registry
    unknown = [
        each
        for each in registry.all()
        if monitor.untried(core, each) and logins.needs_check(registry, each)
    ]
    await monitor.refresh(core, unknown, monitor.FIRST_LOOK)
    standings = logins.sign_in_states(registry)
    twins = logins.twins({account: standing.identity for account, standing in standings.items()})
    return {
        "accounts": [
            account_row(core, each, standing, twins[each]) for each, standing in standings.items()
        ]
    }


def launch_row(core: Core, launch: Launch) -> Reply:
    receipt, offer = launch.receipt, offers.standing_offer(core, launch)
    switch = launch.switch if switcher.under_way(launch) and receipt.kind == "terminal" else None
    return {
        "id": receipt.id,
        "provider": receipt.provider,
        "account": core.name_of(receipt),
        "origin": receipt.origin,
        "pid": launch.cli[0] if launch.cli else receipt.child or receipt.pid,
        "confirmed": launch.cli is not None,
        "wrapped": receipt.wrapped,
        "activity": launch.activity,
        "session": launch.live.session or receipt.session,
        "cwd": receipt.cwd,
        "tmux_pane": receipt.tmux and receipt.tmux[1],
        "offer": offer and offer.name,
        "switching_to": core.registry.name_of(switch.target) if switch else None,
        "kind": receipt.kind,
        "started_at": rfc3339(receipt.began or receipt.at),
        "age": time.time() - (receipt.began or receipt.at),
        "colour": launch.account and launch.account.colour,
    }


async def ps(core: Core, request: protocol.PsRequest) -> Reply:
    launches = sorted(
        tracker.survey(core, thorough=True),
        key=lambda launch: launch.receipt.began or launch.receipt.at,
    )
    return {"launches": [launch_row(core, launch) for launch in launches]}


def event_row(event: Event) -> Reply:
    return msgspec.structs.asdict(event) | {"at": rfc3339(event.at)}


async def history(core: Core, request: protocol.HistoryRequest) -> Reply:
    tracker.survey(core)
    since = 0 if request.since is None else time.time() - request.since
    return {
        "events": [
            event_row(event) for event in core.history.events(since, request.limit, request.kinds)
        ]
    }


async def status(core: Core, request: protocol.StatusRequest) -> Reply:
    pid = os.getpid() if core.resident else None
    return {"running": core.resident, "pid": pid, "started_at": rfc3339(core.started_at)}
