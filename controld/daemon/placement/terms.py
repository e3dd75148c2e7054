"""How far a launch may go from the account that was selected for it."""

from collections.abc import Mapping
from typing import cast, get_args

from msgspec import Struct

from controld.accounts.registry import Registry
from controld.daemon.placement.choosing import Selected
from controld.model import Invocation, Mode, Pool, Receipt
from controld.providers import PROVIDERS
from controld.rules.selection import Choice
from controld.spelling import fold
from controld.text import duration
from shim import Refusal

LONGEST_LABEL = 200


class Terms(Struct, frozen=True):
    pool: Pool | None = None
    movable: bool = False  # Nothing ties it to that account.
    falls_back: bool = False  # It may start on another member of the pool.
    guarded: bool = False  # A headless run that turnout sees through a limit.
    wrapped: bool = False  # The shim stays, as the CLI's parent.


def requested_mode(env: Mapping[str, str]) -> Mode | None:
    mode = fold(env.get("TURNOUT_MODE", "").strip())
    if mode and mode not in get_args(Mode):
        raise Refusal(f'TURNOUT_MODE is "{mode}". Set it to one of: {", ".join(get_args(Mode))}.')
    return cast(Mode, mode) or None


def requested_wait(env: Mapping[str, str]) -> float:
    text = env.get("TURNOUT_WAIT", "").strip()
    return duration(text, "TURNOUT_WAIT") if text else 0


def label(env: Mapping[str, str]) -> str | None:
    text = env.get("TURNOUT_LABEL", "").strip()
    if len(text) > LONGEST_LABEL:
        raise Refusal(f"TURNOUT_LABEL is longer than {LONGEST_LABEL} characters. Shorten it.")
    return text or None


def may_be_guarded(registry: Registry, env: Mapping[str, str], call: Invocation) -> bool:
    """What can be told of `Terms.guarded` before the account is known."""
    if call.kind != "headless":
        return False
    return bool(requested_wait(env) or requested_mode(env) or registry.pools)


def may_switch(registry: Registry, call: Invocation, choice: Choice, pool: Pool | None) -> bool:
    """Whether a terminal session could ever go to another account."""
    if not call.restartable or not choice.account or choice.pinned:
        return False
    has_others = any(map(registry.has_several, PROVIDERS))
    return pool is not None or (registry.config.switchable and has_others)


def terms_of(
    registry: Registry, env: Mapping[str, str], call: Invocation, selected: Selected
) -> Terms:
    choice, own_mode, wait = selected.choice, requested_mode(env), requested_wait(env)
    if not choice.account or call.kind == "command":
        return Terms()
    pool = registry.pools.get(choice.account.key)
    if pool and len(pool.members[choice.account.provider]) < 2:
        pool = None
    mode = own_mode or (pool.mode if pool else "manual")
    movable = not choice.chosen and not choice.pinned
    in_reach = pool is not None and movable
    fails_over = mode == "auto" and (in_reach or own_mode is not None)
    guarded = call.kind == "headless" and call.restartable and (wait > 0 or fails_over)
    wrapped = guarded or (call.kind == "terminal" and may_switch(registry, call, choice, pool))
    # On an account without the session, a resume would fail or silently start another.
    can_take_session = mode == "auto" and wrapped and selected.session is not None
    falls_back = in_reach and mode != "manual" and (not call.resumes or can_take_session)
    return Terms(pool, movable, falls_back, guarded, wrapped)


def pool_in_force(registry: Registry, receipt: Receipt) -> tuple[Pool | None, Mode]:
    """The pool that the launch's account is in now, also if it was made after the launch."""
    pool = registry.pools.get(receipt.key or "")
    if not pool or len(pool.members.get(receipt.provider, ())) < 2:
        return None, "manual"
    return pool, receipt.mode or pool.mode
