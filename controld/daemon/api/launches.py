"""The answer to `ctl ps`."""

import time

from controld.accounts.registry import Registry
from controld.daemon.failover.offers import Offers
from controld.daemon.failover.switcher import Switcher
from controld.daemon.launches.launch import Launch
from controld.daemon.launches.table import LaunchTable
from controld.daemon.runtime import Runtime
from controld.protocol import PsRequest, Reply
from controld.rules import switching
from controld.text import rfc3339


def began(launch: Launch) -> float:
    return launch.receipt.began or launch.receipt.at


class LaunchReports:
    def __init__(
        self,
        runtime: Runtime,
        registry: Registry,
        launches: LaunchTable,
        switcher: Switcher,
        offers: Offers,
    ) -> None:
        self._runtime, self._registry, self._launches = runtime, registry, launches
        self._switcher, self._offers = switcher, offers

    async def answer(self, request: PsRequest) -> Reply:
        await self._launches.running(thorough=True)
        await self._launches.find_agents()
        # A launch in the middle of a switch stays listed, although its successor has not started.
        running = [each for each in self._launches.all() if each.started or each.receipt.switch]
        running.sort(key=began)
        return {"launches": [await self._row(each) async for each in self._runtime.paced(running)]}

    async def _row(self, launch: Launch) -> Reply:
        receipt, offer = launch.receipt, await self._offers.standing_offer(launch)
        switch = self._switcher.switch_of(launch) if receipt.kind == "terminal" else None
        target = switch.target if switch and switching.is_under_way(switch) else None
        return {
            "id": receipt.id,
            "provider": receipt.provider,
            "account": self._registry.name_of(receipt.key) or receipt.account,
            "origin": receipt.origin,
            "pid": launch.cli.pid if launch.cli else receipt.child or receipt.pid,
            "confirmed": launch.cli is not None,
            "wrapped": receipt.wrapped,
            "activity": "waiting" if switch and switch.step == "at_dialog" else launch.activity,
            "session": launch.observation.session or receipt.session,
            "cwd": receipt.cwd,
            "tmux_pane": receipt.tmux and receipt.tmux[1],
            "offer": offer and offer.name,
            "switching_to": self._registry.name_of(target),
            "kind": receipt.kind,
            "wake_at": rfc3339(receipt.wake_at),
            "started_at": rfc3339(began(launch)),
            "label": receipt.label,
            "age": time.time() - began(launch),
            "colour": launch.account and launch.account.colour,
        }
