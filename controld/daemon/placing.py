"""Where a launch starts: on the account that was selected for it, or on another of its pool."""

import time
from typing import cast, get_args

from msgspec import Struct

from controld import protocol
from controld.daemon import tracker
from controld.daemon.choosing import Decision
from controld.daemon.core import Core
from controld.model import Account, Invocation, Mode, Pool
from controld.providers import PROVIDERS
from controld.rules import failover
from controld.rules.failover import AccountState, Problem
from controld.text import duration, fold, quote
from shim import Refusal


class Terms(Struct, frozen=True):
    """How far a launch may go from the account that was selected for it."""

    pool: Pool | None = None
    movable: bool = False  # Nothing ties it to that account.
    falls_back: bool = False
    guarded: bool = False  # A headless run that turnout sees through a limit.
    wrapped: bool = False


def own_mode(request: protocol.LaunchRequest) -> Mode | None:
    mode = fold(request.env.get("TURNOUT_MODE", "").strip())
    if mode and mode not in get_args(Mode):
        raise Refusal(f'TURNOUT_MODE is "{mode}". Set it to one of: {", ".join(get_args(Mode))}.')
    return cast(Mode, mode) or None


def patience(request: protocol.LaunchRequest) -> float:
    text = request.env.get("TURNOUT_WAIT", "").strip()
    return duration(text, "TURNOUT_WAIT") if text else 0


def may_guard(core: Core, request: protocol.LaunchRequest, call: Invocation) -> bool:
    """What can be told of `Terms.guarded` before the account is known."""
    return call.kind == "headless" and bool(
        patience(request) or own_mode(request) or core.registry.pools
    )


def terms_of(
    core: Core, request: protocol.LaunchRequest, call: Invocation, decision: Decision
) -> Terms:
    choice, asked_mode, wait = decision.choice, own_mode(request), patience(request)
    if not choice.account or call.kind == "command":
        return Terms()
    pool = core.registry.pools.get(choice.account.key)
    pool = pool if pool and len(pool.members[request.provider]) > 1 else None
    mode = asked_mode or (pool.mode if pool else "manual")
    movable = bool(pool) and not choice.chosen and not choice.only
    fails_over = mode == "auto" and bool(movable or asked_mode)
    guarded = call.kind == "headless" and call.restartable and (wait > 0 or fails_over)
    wrapped = guarded or (call.kind == "terminal" and call.restartable and bool(pool))
    # On an account without the session, a resume would fail or silently start another.
    portable = not call.resumes or (mode == "auto" and wrapped and bool(decision.session))
    return Terms(pool, movable, movable and mode != "manual" and portable, guarded, wrapped)


def place(
    core: Core, call: Invocation, decision: Decision, terms: Terms, account: Account
) -> tuple[Problem | None, AccountState | None]:
    """What is wrong with the selected account, and the member to start on instead."""
    pool, cwd, now = terms.pool, decision.cwd, time.time()
    if terms.falls_back or terms.guarded or not core.registry.records.value.hinted:
        tracker.catch_up(core, [account])
    member = core.member(account, cwd)
    trouble = failover.trouble(
        member, pool.threshold if pool and terms.falls_back else None, call.model, now
    )
    if (
        trouble
        and trouble.kind == "fault"
        and not (terms.falls_back and decision.choice.origin == "named")
    ):
        if call.kind == "command" and member.standing.changed:
            return None, None
        raise Refusal(trouble.text)
    if not trouble or not pool or not terms.falls_back:
        return trouble, None
    tracker.catch_up(core, core.registry.members(pool, account.provider))
    members = core.members(pool, account.provider, cwd, call.kind == "terminal")
    return trouble, failover.replacement(member, members, pool.threshold, call.model, now)


def remarks(
    core: Core,
    call: Invocation,
    decision: Decision,
    terms: Terms,
    account: Account,
    trouble: Problem,
) -> list[str]:
    """For a launch that starts on an account in trouble. Refuses one that surely cannot work."""
    noisy = decision.asked or core.registry.has_several(account.provider)
    if trouble.kind == "fault":
        raise Refusal(trouble.text)
    doomed = trouble.kind == "sign_in" and call.kind == "headless" and noisy
    if doomed and core.member(account, decision.cwd).standing.signed_in is False:
        raise Refusal(
            f"{trouble.text} ({decision.choice.why}). Run: ctl login {quote(login_name(core, account))}"
        )
    if terms.pool and terms.falls_back:
        return [
            f"starting on {account.name} all the same: {trouble.text}, and pool {terms.pool.name} has no room"
        ]
    unpooled = account.key not in core.registry.pools and core.registry.has_several(
        account.provider
    )
    if (
        trouble.kind == "spent"
        and call.kind != "command"
        and unpooled
        and not core.registry.records.value.hinted
    ):
        with core.registry.records.change(needed=False) as memory:
            memory.hinted = True
        return [
            f"{trouble.text}. To let launches fall back to another of your accounts, see: ctl pool --help"
        ]
    return []


def login_name(core: Core, account: Account) -> str:
    namesakes = [provider for provider in PROVIDERS if core.registry.named(provider, account.name)]
    return account.full_name if len(namesakes) > 1 else account.name
