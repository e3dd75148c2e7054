"""Looking at a terminal session before it is stopped. Nothing here changes anything."""

import os
import time

from controld.accounts.registry import Registry
from controld.daemon import zones
from controld.daemon.launches import processes
from controld.daemon.launches.launch import Launch
from controld.daemon.placement import choosing
from controld.daemon.runtime import Runtime
from controld.daemon.usage.book import UsageBook
from controld.model import Account
from controld.rules import readiness
from shim import Refusal


class Inspector:
    def __init__(self, runtime: Runtime, registry: Registry, book: UsageBook) -> None:
        self._runtime, self._registry, self._book = runtime, registry, book

    def is_at_rest(self, launch: Launch) -> bool:
        if not launch.cli or not launch.account:
            return False
        menu_open = launch.observation.menu_open
        limited = launch.cut_short or (menu_open and self._book.is_spent(launch.account))
        if not readiness.is_at_rest(launch.activity, menu_open, limited):
            return False
        # After Ctrl-Z the shell has the terminal, and a successor could not get it.
        return not processes.is_suspended(launch.cli.pid)

    async def has_background_work(self, launch: Launch, asker: int = 0) -> bool:
        """Whether stopping its CLI would kill a shell command, other than that of pid `asker`."""
        if launch.observation.background or not launch.cli:
            return launch.observation.background
        server = launch.observation.server
        runner, session = (server, launch.observation.session) if server else (launch.cli.pid, None)
        return await self._runtime.in_thread(
            processes.runs_tool, launch.receipt, runner, asker, session
        )

    async def session_to_take(self, launch: Launch) -> str | None:
        """Its session, if anything has been said in it."""
        session, path = launch.observation.session, launch.observation.transcript
        if not path or not os.path.exists(path):
            return None
        summary = await self._runtime.in_thread(launch.provider.transcript.summary, path)
        return None if summary.hidden else session

    def check_known(self, launch: Launch) -> None:
        """Nothing is stopped on a guess."""
        if launch.observation.unknown:
            raise Refusal(launch.observation.unknown)

    def check_target(
        self, launch: Launch, target: Account, force: bool, background_work: bool
    ) -> None:
        """Refuses a target that the rules forbid, that has no room, or that costs something."""
        assert launch.account
        receipt = launch.receipt
        if receipt.only:
            cause = f"only {launch.account.name} is allowed for this launch"
            raise Refusal(f"{cause} ({receipt.only}).")
        choosing.check_allowed(self._registry, target, receipt.cwd, {})
        objection = readiness.objection(
            self._book.state_of(launch.account, receipt.cwd),
            self._book.state_of(target, receipt.cwd),
            launch.model if target.provider == receipt.provider else None,
            background_work,
            force,
            time.time(),
            zones.time_format(receipt.zone),
        )
        if objection:
            raise Refusal(objection)
