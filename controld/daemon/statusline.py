"""One line with an account and its limits."""

import time
from collections.abc import Callable

from controld import colours, protocol
from controld.daemon import choosing, notices, offers
from controld.daemon.core import Core, Launch
from controld.model import Account, Invocation, Pool
from controld.protocol import Reply
from controld.providers import PROVIDERS
from controld.rules import failover, limits
from controld.rules.failover import AccountState
from controld.text import spent_until
from shim import Refusal

Brush = Callable[..., str]
NOTABLE = 80  # The percentage from which a window is shown that does not bind the whole account.


def way_out(core: Core, member: AccountState, pool: Pool | None, launch: Launch | None) -> str:
    if not pool or (launch and launch.receipt.only):
        return ""
    members = core.members(pool, member.account.provider, None)
    if not (other := failover.replacement(member, members, pool.threshold, None, time.time())):
        return ""
    how = (
        f" ({offers.accepting(launch, other.account)})" if launch and launch.receipt.wrapped else ""
    )
    return f", room on {other.account.name}{how}"


def state(core: Core, member: AccountState, launch: Launch | None) -> tuple[str, int] | None:
    pool, now = core.registry.pools.get(member.account.key), time.time()
    trouble = failover.trouble(member, pool.threshold if pool else None, None, now)
    if not trouble:
        return ("stale", colours.GREY) if limits.stale(member.usage, None, now) else None
    match trouble.kind:
        case "fault":
            return "see ctl doctor", colours.RED
        case "sign_in":
            return "needs sign-in", colours.RED
        case "spent":
            return spent_until(trouble.until, now) + way_out(
                core, member, pool, launch
            ), colours.RED
    return (
        f"{failover.used(member, now) or 0:.0f}%{way_out(core, member, pool, launch)}",
        colours.ORANGE,
    )


def line(core: Core, account: Account, launch: Launch | None, brush: Brush) -> str:
    member, now = core.member(account), time.time()
    parts = [brush(account.name, colours.of_account(account.colour), True)]
    for window in member.usage.windows:
        percent = None if limits.has_reset(window, now) else window.used_percent
        if percent is not None and (window.account_wide or percent >= NOTABLE):
            parts.append(
                brush(f"{window.name} ", colours.GREY)
                + brush(f"{percent:.0f}%", colours.of_percent(percent))
            )
    if noted := state(core, member, launch):
        parts.append(brush(*noted))
    return brush(" · ", colours.GREY).join(parts)


async def answer(core: Core, request: protocol.StatuslineRequest) -> Reply:
    """For tmux and prompts: the launch in this pane, else the accounts that launches here would get."""
    brush, pane = (
        colours.tmux if request.format == "tmux" else colours.plain,
        notices.pane(request.env),
    )
    for launch in core.launches.values():
        if (
            pane
            and launch.account
            and launch.receipt.kind == "terminal"
            and launch.receipt.tmux == pane
        ):
            return {"text": line(core, launch.account, launch, brush)}
    parts = []
    for provider in PROVIDERS.values():
        try:
            account = choosing.decide(core, provider, Invocation("command"), request).choice.account
        except Refusal:
            parts.append(brush(f"{provider.name} refused", colours.RED))
            continue
        if account and (
            provider.profile.signed_in(account) is not False
            or core.registry.has_several(provider.name)
        ):
            parts.append(
                brush(f"{provider.name} ", colours.GREY) + line(core, account, None, brush)
            )
    return {"text": "  ".join(parts)}
