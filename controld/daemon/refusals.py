"""A provider's refusal to go on with a session under another account. It is final, and no other route is tried."""

import functools

import trio

from controld.accounts import commands
from controld.daemon.core import Core
from controld.model import Account, Receipt
from controld.providers import PROVIDERS
from shim import Refusal


def topic(key: str | None, session: str | None) -> str:
    return f"refusal:{key}:{session}" if session else f"refusal:{key}"


def note(core: Core, receipt: Receipt, session: str | None, reason: str) -> None:
    """This launch's account refused that session. None stands for the sessions of all other accounts."""
    core.emit("refusal", receipt, reason, once=topic(receipt.key, session))


def noted(core: Core, target: Account, session: str | None) -> str | None:
    event = core.history.event(topic(target.key, session))
    return event.reason if event else None


async def policy(core: Core, target: Account) -> str | None:
    """The provider's own words, if it takes no other account's sessions on this one."""
    try:
        ask = functools.partial(
            commands.output, commands.official_cli(core.registry, target, core.probe_env or {})
        )
        return await trio.to_thread.run_sync(PROVIDERS[target.provider].sessions.refusal, ask)
    except Refusal:
        return None


async def explain(core: Core, receipt: Receipt, target: Account) -> str | None:
    """For a successor that ended before it had its session."""
    if reason := await policy(core, target):
        note(core, receipt, None, reason)
    return reason


async def standing(core: Core, target: Account, session: str) -> str | None:
    """An earlier refusal that still holds. One of all sessions does for as long as the check that made it is on."""
    if reason := noted(core, target, session):
        return reason
    return await policy(core, target) if noted(core, target, None) else None
