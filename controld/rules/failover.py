"""When work leaves an account, and for which."""

from collections.abc import Collection, Sequence
from typing import Literal

from msgspec import Struct

from controld.model import Account, SignInState, Usage
from controld.rules import limits
from controld.text import clock, spent_until

SWITCHES_AN_HOUR = 3


class AccountState(Struct, frozen=True):
    account: Account
    standing: SignInState = SignInState()
    usage: Usage = Usage()
    trusted: bool = True


class Problem(Struct, frozen=True):
    kind: Literal["fault", "sign_in", "spent", "model", "threshold"]
    text: str
    until: float | None = None


def used(member: AccountState, now: float) -> float | None:
    window = limits.tightest(member.usage, now)
    return window.used_percent if window else None


def trouble(
    member: AccountState, threshold: float | None, model: str | None, now: float
) -> Problem | None:
    """The worst reason not to start on this account."""
    name, standing, usage = member.account.name, member.standing, member.usage
    if standing.fault:
        return Problem("fault", standing.fault)
    if standing.signed_in is False or standing.signing_in:
        return Problem("sign_in", f"{name} needs sign-in")
    spent, until = limits.spent(usage, now)
    if spent:
        return Problem("spent", f"{name} is {spent_until(until, now)}", until)
    if model and usage.models and model not in usage.models:
        return Problem("model", f"{name} does not offer {model}")
    window = limits.tightest(usage, now)
    if (
        window
        and threshold is not None
        and not usage.extra
        and (percent := window.used_percent or 0) >= threshold
    ):
        # A full window that never resets is no proof of anything, and nothing would bring work back to it.
        return (
            Problem("threshold", f"{name} is at {percent:.0f}%", window.resets_at)
            if window.resets_at
            else None
        )
    return None


def replacement(
    current: AccountState,
    members: Sequence[AccountState],
    threshold: float,
    model: str | None,
    now: float,
    barred: Collection[str] = (),
) -> AccountState | None:
    """The best other member, if it is better off than the current one. `barred` holds account keys."""
    own = trouble(current, threshold, model, now)
    same_limits = current.standing.identity.login if not own or own.kind != "sign_in" else None
    ranked = []
    for position, member in enumerate(members):
        if member.account.key == current.account.key or member.account.key in barred:
            continue
        if same_limits and member.standing.identity.login == same_limits:
            continue
        its = trouble(member, threshold, model, now)
        if its and (its.kind != "threshold" or not own or own.kind == "threshold"):
            continue
        percent = used(member, now)
        ranked.append(((not member.trusted, percent is None, percent or 0, position), member))
    return min(ranked, key=lambda pair: pair[0])[1] if ranked else None


def no_room(members: Sequence[AccountState], now: float) -> tuple[str, float | None]:
    """What to say where all of these are out, and the earliest reset."""
    troubles = [(trouble(member, None, None, now), member.account.name) for member in members]
    resets = [(found.until, name) for found, name in troubles if found and found.until]
    until, first = min(resets, key=lambda reset: reset[0]) if resets else (None, None)
    if len(members) == 1:
        return f"{members[0].account.name} is {spent_until(until, now)}", until
    return "no account has room" + (
        f" until {clock(until, now)}, when {first} resets" if until else ""
    ), until


def recently_left(left: Sequence[tuple[str, float]], now: float) -> list[str]:
    """The accounts that a launch may not go back to by itself."""
    return [key for key, at in left if now - at < 3600]


def may_switch_itself(
    left: Sequence[tuple[str, float]], same_turn: bool, background: bool, now: float
) -> bool:
    return not same_turn and not background and len(recently_left(left, now)) < SWITCHES_AN_HOUR
