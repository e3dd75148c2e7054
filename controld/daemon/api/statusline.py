"""One line with an account and its limits."""

import time
from collections.abc import Callable

from controld import colours
from controld.accounts.registry import Registry
from controld.daemon import zones
from controld.daemon.failover.offers import how_to_accept
from controld.daemon.launches import notifier
from controld.daemon.launches.launch import Launch
from controld.daemon.launches.table import LaunchTable
from controld.daemon.placement.choosing import Chooser
from controld.daemon.placement.fallbacks import Fallbacks
from controld.daemon.usage.book import UsageBook
from controld.model import Account, Invocation
from controld.protocol import Reply, Request, StatuslineRequest
from controld.providers import PROVIDERS
from controld.rules import limits, wording
from shim import Refusal

Paint = Callable[..., str]
NO_ACCOUNT = "no account"  # A key or another service pays.
NOTABLE = 80  # The percentage from which a window is shown that is not the whole account's.


class StatusLines:
    def __init__(
        self,
        registry: Registry,
        launches: LaunchTable,
        chooser: Chooser,
        fallbacks: Fallbacks,
        book: UsageBook,
    ) -> None:
        self._registry, self._launches, self._chooser = registry, launches, chooser
        self._fallbacks, self._book = fallbacks, book

    def line(self, request: Request, account: Account, launch: Launch | None, paint: Paint) -> str:
        now = time.time()
        parts = [paint(account.name, colours.of_account(account.colour), True)]
        for window in self._book.usage(account).windows:
            percent = None if limits.has_reset(window, now) else window.used_percent
            if percent is not None and (window.account_wide or percent >= NOTABLE):
                figure = paint(f"{percent:.0f}%", colours.of_percent(percent))
                parts.append(paint(f"{window.name} ", colours.GREY) + figure)
        if warning := self._warning(request, account, launch):
            parts.append(paint(*warning))
        return paint(" · ", colours.GREY).join(parts)

    def spent(self, request: Request, account: Account, launch: Launch | None) -> str | None:
        """Until when the account is spent, and the way out. None while it has room."""
        problem = self._fallbacks.decide(account, None).problem
        warning = self._warning(request, account, launch)
        return warning[0] if warning and problem and problem.kind == "spent" else None

    def _warning(
        self, request: Request, account: Account, launch: Launch | None
    ) -> tuple[str, int] | None:
        """Its text and its colour."""
        decision = self._fallbacks.decide(account, self._registry.pools.get(account.key))
        problem, other = decision.problem, decision.replacement
        if not problem:
            is_stale = limits.stale(self._book.usage(account), None, time.time())
            return ("stale", colours.GREY) if is_stale else None
        text = wording.label(problem, zones.time_format(request.env.get("TZ")))
        may_leave = not (launch and launch.receipt.only)
        if other and may_leave and problem.kind in ("spent", "threshold"):
            text += f", room on {other.name}"
            if launch and launch.receipt.wrapped:
                text += f" ({how_to_accept(launch, other)})"
        return text, colours.ORANGE if problem.kind == "threshold" else colours.RED

    async def answer(self, request: StatuslineRequest) -> Reply:
        """For tmux and prompts: the launch in this pane, or what a launch here would get."""
        paint = colours.tmux if request.format == "tmux" else colours.plain
        if request.launch:
            named = self._launches.get(request.launch)
            account = named.account if named else None
            return {"text": self.line(request, account, named, paint) if account else ""}
        pane = notifier.tmux_pane(request.env)
        for launch in self._launches.all() if pane else ():
            if launch.receipt.kind != "terminal" or launch.receipt.tmux != pane:
                continue
            if launch.receipt.origin == "override":
                return {"text": paint(NO_ACCOUNT, colours.ORANGE)}
            if launch.account:
                return {"text": self.line(request, launch.account, launch, paint)}
        parts = []
        for name, provider in PROVIDERS.items():
            try:
                selected = await self._chooser.select(provider, Invocation("terminal"), request)
            except Refusal:
                parts.append(paint(f"{name} refused", colours.RED))
                continue
            account = selected.choice.account
            if selected.choice.origin == "override":
                parts.append(paint(f"{name} ", colours.GREY) + paint(NO_ACCOUNT, colours.ORANGE))
            if not account:
                continue
            # A provider whose only account is signed out is one that the user does not use.
            if provider.profile.signed_in(account) is not False or self._registry.has_several(name):
                line = self.line(request, account, None, paint)
                parts.append(paint(f"{name} ", colours.GREY) + line)
        return {"text": "  ".join(parts)}
