"""A switch that the user asks for, with `ctl switch` or from inside the CLI."""

import itertools
import time
from typing import Literal

import trio

from controld.accounts.registry import Registry
from controld.daemon import zones
from controld.daemon.failover import by_hand
from controld.daemon.failover.inspector import Inspector
from controld.daemon.failover.offers import Offers
from controld.daemon.failover.switcher import Switcher
from controld.daemon.failover.terminal import TerminalDriver, asking_something
from controld.daemon.failover.waker import Waker
from controld.daemon.launches import processes
from controld.daemon.launches.launch import Launch
from controld.daemon.launches.table import LaunchTable
from controld.daemon.usage.book import UsageBook
from controld.model import Account, Switch
from controld.protocol import Reply, Request, SwitchRequest
from controld.providers import PROVIDERS
from controld.rules import names, switching, wording
from controld.spelling import quote
from controld.text import obstacle
from shim import Refusal

PATIENCE = 30  # Seconds that the caller waits for the successor.
State = Literal["switched", "pending", "waiting", "unchanged", "cancelled", "refused"]
Result = tuple[State, str]  # And what to tell the user.


def terminal_on_server(terminals: list[Launch], request: Request) -> Launch | None:
    """The one whose command this is, among those on the shared server that runs it."""
    session = request.env.get(terminals[0].provider.session_variable)
    showing = [launch for launch in terminals if launch.observation.session == session]
    nearby = [launch for launch in terminals if launch.receipt.cwd == request.cwd]
    return next((found[0] for found in (showing, terminals, nearby) if len(found) == 1), None)


def enclosing_launch(launches: list[Launch], request: Request) -> Launch | None:
    """The launch that the caller runs inside.

    TURNOUT_LAUNCH cannot tell: a process that several terminals share has that of the first.
    """
    by_pid = {launch.receipt.pid: launch for launch in launches}
    ancestors = processes.with_ancestors(request.pid)
    for pid in itertools.takewhile(lambda pid: pid not in by_pid, ancestors):
        served = [launch for launch in launches if launch.observation.server == pid]
        if served:
            return terminal_on_server(served, request)
    if processes.LAUNCH_VARIABLE not in request.env:
        return None
    above = next((by_pid[pid] for pid in ancestors if pid in by_pid), None)

    def holds_callers_session(launch: Launch) -> bool:
        session, seen = request.env.get(launch.provider.session_variable), launch.observation
        return session is not None and session in (seen.session, seen.worker)

    holders = list(filter(holds_callers_session, launches))
    if above:
        # A CLI that was started from inside the other one inherits its variable.
        holders = [each for each in holders if each.provider is above.provider]
    return holders[0] if len(holders) == 1 else above


def launches_meant(
    launches: list[Launch], request: SwitchRequest, enclosing: Launch | None
) -> list[Launch]:
    if request.launch:
        beginning = request.launch.lower()
        found = [launch for launch in launches if launch.receipt.id.startswith(beginning)]
        if len(found) != 1:
            raise Refusal(f'"{request.launch}" is not the id of one running launch. See: ctl ps')
        return found
    if enclosing and not request.all:
        return [enclosing]
    terminals = [launch for launch in launches if launch.receipt.kind == "terminal"]
    if not terminals:
        terminals = [launch for launch in launches if launch.receipt.wake_at]
    if not terminals:
        remedy = "To take a closed one along, run: ctl move SESSION NAME"
        raise Refusal(f"no terminal session is running. {remedy}")
    if len(terminals) > 1 and not request.all:
        remedy = "Pick one with --launch ID (see ctl ps), or use --all."
        raise Refusal(f"{len(terminals)} sessions are running. {remedy}")
    return terminals


class SwitchRequests:
    def __init__(
        self,
        registry: Registry,
        launches: LaunchTable,
        switcher: Switcher,
        terminal: TerminalDriver,
        offers: Offers,
        inspector: Inspector,
        book: UsageBook,
        waker: Waker,
    ) -> None:
        self._registry, self._launches, self._switcher = registry, launches, switcher
        self._terminal, self._offers, self._inspector = terminal, offers, inspector
        self._book, self._waker = book, waker

    async def answer(self, request: SwitchRequest) -> Reply:
        from_outside = processes.LAUNCH_VARIABLE not in request.env
        launches = await self._launches.running(thorough=from_outside)
        enclosing, rows = enclosing_launch(launches, request), []
        chosen = launches_meant(launches, request, enclosing)

        async def switch_one(launch: Launch) -> None:
            try:
                state, message = await self._answer_for(request, launch, launch is enclosing)
            except Refusal as refusal:
                state, message = "refused", str(refusal)
            except OSError as error:
                state, message = "refused", obstacle(error)
            about = {"launch": launch.receipt.id, "provider": launch.receipt.provider}
            rows.append(about | {"state": state, "message": message})

        async with trio.open_nursery() as nursery:
            for launch in chosen:
                nursery.start_soon(switch_one, launch)
        return {"switches": rows}

    async def _answer_for(self, request: SwitchRequest, launch: Launch, inside: bool) -> Result:
        if launch.receipt.wrapped:
            self._switcher.reload(launch)
        if request.cancel:
            if await self._terminal.cancel(launch):
                return "cancelled", "the switch is called off."
            return "unchanged", "no switch is waiting."
        if launch.account and launch.receipt.wake_at:
            return await self._send_job_on(request, launch)
        if not launch.account or launch.receipt.kind != "terminal":
            raise Refusal(
                "only a terminal session or a waiting job on one of your accounts can be switched."
            )
        told = inside and launch.observation.server
        session = request.env.get(launch.provider.session_variable) if told else None
        await self._launches.observe(launch, session)
        target = await self._target_of(request, launch)
        if not target:
            return "unchanged", f"this session is {self._choices(request, launch)}"
        current = self._switcher.switch_of(launch)
        if current and current.target == target.key and current.step not in switching.REPLACEABLE:
            return await self._outcome(launch, current, target)  # The same request, made again.
        if target.key == launch.receipt.key:
            return "unchanged", f"this session is on {target.name} already."
        return await self._begin(request, launch, target, inside)

    async def _send_job_on(self, request: SwitchRequest, launch: Launch) -> Result:
        if not request.account:
            return "unchanged", f"this job is waiting {self._choices(request, launch)}"
        target = self._registry.resolve_for(launch.receipt.provider, request.account)
        self._inspector.check_target(launch, target, request.force, background_work=False)
        if processes.is_suspended(launch.receipt.pid):
            raise Refusal("this job is suspended. Run fg in its terminal, and try again.")
        if await self._waker.send_on(launch, target):
            return "switched", f"now on {target.name}."
        return "waiting", f"the switch to {target.name} is still under way. See: ctl ps"

    async def _begin(
        self, request: SwitchRequest, launch: Launch, target: Account, inside: bool
    ) -> Result:
        receipt = launch.receipt
        if receipt.only:
            self._inspector.check_target(launch, target, request.force, background_work=False)
        if not receipt.wrapped and target.provider != receipt.provider:
            remedy = f"Quit it, then run: ctl handoff last {quote(target.full_name)}"
            raise Refusal(f"this launch cannot be switched in place. {remedy}")
        if not receipt.wrapped:
            if inside and not launch.observation.session:
                session = request.env.get(launch.provider.session_variable)
            else:
                session = await self._inspector.session_to_take(launch)
            remedy = f"Quit it, then run: {by_hand.after_quitting(launch, target, session)}"
            raise Refusal(f"this launch cannot be switched in place. {remedy}")
        self._switcher.check_replaceable(launch)
        if not launch.cli:
            raise Refusal("this launch is not confirmed, so it is left alone. See: ctl ps")
        self._inspector.check_known(launch)
        # From inside, the command that asks is itself what keeps the CLI busy.
        at_rest = self._inspector.is_at_rest(launch) or (inside and not launch.progress.in_turn)
        if not request.when_idle and processes.is_suspended(launch.cli.pid):
            raise Refusal("this session is suspended, and so not idle. Run fg in its terminal.")
        if not at_rest and not request.when_idle:
            command = f"ctl switch {quote(target.name)} --when-idle"
            raise Refusal(f"this session is not idle. To switch when it is, run: {command}")
        switch = await self._terminal.request(
            launch, target, "you asked to switch", force=request.force, asker=request.pid
        )
        if not at_rest:
            return "pending", f"switching to {target.name} when this session is idle."
        if inside:
            return "pending", f"switching to {target.name}."
        await self._terminal.drive(launch)
        return await self._outcome(launch, switch, target)

    async def _target_of(self, request: SwitchRequest, launch: Launch) -> Account | None:
        if request.account:
            # Only a name such as codex:main leads to the other provider, and so to a hand-off.
            provider, _ = names.split(request.account, PROVIDERS)
            return self._registry.resolve_for(provider or launch.receipt.provider, request.account)
        await self._offers.consider(launch)
        target = await self._offers.standing_offer(launch)
        if not target and self._switcher.offer_of(launch):
            self._switcher.withdraw_offer(launch)
            choices = self._choices(request, launch)
            raise Refusal(f"that offer is out of date. This session is {choices}")
        return target

    def _choices(self, request: SwitchRequest, launch: Launch) -> str:
        assert launch.account
        format_time, now = zones.time_format(request.env.get("TZ")), time.time()
        others = [
            f"{account.name} ({wording.room(self._book.state_of(account), now, format_time)})"
            for account in self._registry.of(launch.receipt.provider)
            if account.key != launch.receipt.key
        ]
        if not others:
            return f"on {launch.account.name}. To add another account, see: ctl add --help"
        return f"on {launch.account.name}. Choices: {', '.join(others)}."

    async def _outcome(self, launch: Launch, switch: Switch, target: Account) -> Result:
        with trio.move_on_after(PATIENCE):
            while current := self._launches.get(launch.receipt.id):
                switch = self._switcher.latest_state(switch)
                match switch.step:
                    case "called_off":
                        raise Refusal(switch.reason)
                    case "rolled_back":
                        source = self._registry.name_of(switch.source)
                        raise Refusal(f"back on {source}: {switch.reason}")
                    case "confirmed" | "at_menu" | "done" if not switch.handoff:
                        lacks = f" {current.receipt.lacks}" if current.receipt.lacks else ""
                        return "switched", f"now on {target.name}.{lacks}"
                    case "at_dialog":
                        question = asking_something(launch, target.name)
                        return "waiting", f"{question}. Answer it there."
                await trio.sleep(0.02)
            if switch.handoff and self._switcher.latest_state(switch).step == "done":
                return "switched", f"handed off to {target.full_name}."
            remedy = "Its session is whole: see ctl sessions"
            raise Refusal(f"the launch ended before the switch was done. {remedy}")
        return "waiting", f"the switch to {target.name} is still under way. See: ctl ps"
