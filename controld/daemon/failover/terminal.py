"""The switch machine's driver for terminal sessions."""

import functools
import os
import signal
import time

from msgspec.structs import replace

from controld.daemon.events import EventBus
from controld.daemon.failover.handover import Exit, Handover, turns_of
from controld.daemon.failover.inspector import Inspector
from controld.daemon.failover.switcher import Switcher
from controld.daemon.launches import processes
from controld.daemon.launches.launch import Launch
from controld.daemon.launches.notifier import Notifier
from controld.daemon.launches.table import LaunchTable
from controld.daemon.placement import plans
from controld.daemon.placement.plans import Planner
from controld.daemon.sessions.mover import Mover
from controld.daemon.usage.prober import Prober
from controld.model import Account, Switch
from controld.protocol import Reply
from controld.rules import switching
from controld.rules.switching import Action, Exited, Reported, Running
from shim import Refusal

READING_TIME = 2  # Seconds for which the reason for a rollback shows before the CLI covers it.
HUNG_UP = (-signal.SIGHUP, 128 + signal.SIGHUP)


def asking_something(launch: Launch, account_name: str | None) -> str:
    return f"{launch.provider.label} is asking something before it goes on as {account_name}"


class TerminalDriver:
    def __init__(
        self,
        switcher: Switcher,
        handover: Handover,
        inspector: Inspector,
        launches: LaunchTable,
        planner: Planner,
        mover: Mover,
        notifier: Notifier,
        prober: Prober,
        events: EventBus,
    ) -> None:
        self._switcher, self._handover, self._inspector = switcher, handover, inspector
        self._launches, self._planner, self._mover = launches, planner, mover
        self._notifier, self._prober, self._events = notifier, prober, events

    async def request(
        self,
        launch: Launch,
        target: Account,
        reason: str,
        automatic: bool = False,
        force: bool = False,
        asker: int = 0,
    ) -> Switch:
        """Checks all that can be checked. The CLI is stopped as soon as it is at rest.

        `asker` is the pid of a command inside the session that asked for this.
        """
        assert launch.account
        switch = Switch(
            launch.account.key,
            target.key,
            automatic=automatic,
            force=force,
            reason=reason,
            id=os.urandom(5).hex(),
            handoff=target.provider != launch.account.provider,
        )

        async def perform(action: Action, switch: Switch) -> Reported | None:
            if action == "check":
                return await self._check(launch, switch, asker)
            return await self._perform(launch, action, switch)

        return await self._switcher.request(launch, switch, perform)

    async def cancel(self, launch: Launch) -> bool:
        """Returns whether a switch was still waiting."""
        switch = self._switcher.switch_of(launch)
        if not switch or "cancelled" not in switching.TRANSITIONS[switch.step]:
            return False
        cancelled = Reported(time.time(), "cancelled", "the switch was cancelled.")
        await self._switcher.feed(launch, cancelled, functools.partial(self._perform, launch))
        return True

    async def drive(self, launch: Launch) -> None:
        """Shows the machine what the launch is doing now, and takes the step that is due."""
        switch = self._switcher.switch_of(launch)
        if not switch or switch.step in switching.FINAL | switching.NOT_STORED:
            return
        if switch.step == "starting" and not launch.started:
            return  # Its parent has not acted on the plan yet, as after Ctrl-Z.
        objection = None
        if switch.step == "checked" and self._inspector.is_at_rest(launch):
            objection = await self._last_objection(launch, switch)
            await self._launches.observe(launch)  # No await may follow this before the signal.
            objection = objection or launch.observation.unknown
        if self._switcher.switch_of(launch) != switch or not self._launches.is_current(launch):
            return
        if switch.step == "checked" and time.time() < launch.progress.settles_at:
            return  # A message that was queued may be about to follow.
        seen = Running(
            time.time(),
            alive=launch.cli is not None and processes.is_running(launch.cli),
            at_rest=self._inspector.is_at_rest(launch),
            session=launch.observation.session,
            waiting=launch.observation.activity == "waiting",
            menu_open=launch.observation.menu_open,
            turns=turns_of(launch),
            objection=objection,
            ready_at=launch.observation.ready_at,
            may_lose_prompt=launch.provider.drops_prompt,
        )
        await self._switcher.feed(launch, seen, functools.partial(self._perform, launch))

    async def after_exit(self, ended: Exit) -> Reply:
        """Starts the CLI on the target, or back where it was, or lets the launch end."""
        launch, request = ended.launch, ended.request
        exited = Exited(
            time.time(),
            request.status,
            by_caller=request.ended or request.status in HUNG_UP,
            session=await self._inspector.session_to_take(launch),
            cut_short=launch.cut_short,
            turns=turns_of(launch),
        )

        async def perform(action: Action, switch: Switch) -> Reported | None:
            if action == "start_target" and switch.handoff:
                ended.plan = await self._hand_off(launch, switch)
                return Reported(time.time(), "handed_off")
            if action == "start_target":
                ended.plan = await self._start_target(ended, switch)
            elif action == "resume_source":
                ended.plan = await self._resume_source(ended, switch)
            else:
                return await self._perform(launch, action, switch)
            return None

        await self._switcher.feed(launch, exited, perform)
        return ended.plan or plans.exit_plan()

    async def _check(self, launch: Launch, switch: Switch, asker: int) -> Reported:
        assert launch.account
        target = self._handover.target_of(switch)
        self._inspector.check_known(launch)
        if not switch.force:
            self._check_open_only_here(launch)
        if processes.lost_its_directory(launch.receipt.pid):
            raise Refusal("this session's directory was deleted, so no CLI could start in it.")
        # The commands of a turn may well end with it. They are looked at again when it is over.
        working = launch.progress.in_turn or launch.activity == "busy"
        background = not working and await self._inspector.has_background_work(launch, asker)
        self._inspector.check_target(launch, target, switch.force, background)
        if switch.handoff:
            self._planner.shim_of(target)
        elif session := await self._inspector.session_to_take(launch):
            await self._mover.check(launch.account, target, session)
        return Reported(time.time(), "passed")

    def _check_open_only_here(self, launch: Launch) -> None:
        """Two terminals on one session each have a branch, and a resume takes only the newest."""
        own = launch.receipt.key, launch.observation.session
        for other in self._launches.all():
            theirs = other.receipt.key, other.observation.session
            is_another_terminal = other is not launch and other.receipt.kind == "terminal"
            if is_another_terminal and launch.observation.session and theirs == own:
                raise Refusal(
                    f"launch {other.receipt.id} has this session open too, and only the one that "
                    "spoke last could go on. Quit one of them and say something in the other, or "
                    "add --force."
                )

    async def _last_objection(self, launch: Launch, switch: Switch) -> str | None:
        """Much may have changed while the switch waited for the session to be idle."""
        background = await self._inspector.has_background_work(launch)
        try:
            target = self._handover.target_of(switch)
            self._inspector.check_target(launch, target, switch.force, background)
        except Refusal as refusal:
            return str(refusal)
        return None

    async def _perform(self, launch: Launch, action: Action, switch: Switch) -> Reported | None:
        receipt, notify = launch.receipt, functools.partial(self._notifier.notify, launch.receipt)
        match action:
            case "terminate" if launch.cli:
                processes.terminate(launch.cli)
                return Reported(time.time(), "signalled")
            case "probe_target" if launch.account:
                self._prober.probe_soon(launch.account)
            case "tell_switched" if not switch.restarts:
                source = replace(receipt, key=switch.source)
                once = f"switch:{receipt.id}:{receipt.attempt}"
                self._events.emit("switch", source, switch.reason, receipt.account, once)
                lacks = f". {receipt.lacks}" if receipt.lacks else ""
                notify(f"now on {receipt.account}: {switch.reason}{lacks}")
            case "tell_dialog":
                notify(asking_something(launch, receipt.account))
            case "tell_prompt_lost":
                label = launch.provider.label
                notify(f'{label} did not take up the work. Type "{switching.CONTINUE}"')
            case "tell_called_off":
                self._events.emit("rollback", receipt, switch.reason, receipt.account)
                notify(f"not switched: {switch.reason}")
            case _:
                return await self._handover.perform(launch, action, switch)
        return None

    async def _start_target(self, ended: Exit, switch: Switch) -> Reply:
        receipt, target = ended.launch.receipt, self._handover.target_of(switch)
        arrives = receipt.key != target.key  # Otherwise it is only started once more.
        left = receipt.left
        if switch.automatic and arrives:
            left = (*left[-8:], (switch.source, time.time()))
        successor = replace(
            plans.next_attempt(receipt, target),
            session=switch.session,
            switch=switch,
            chosen=receipt.chosen or not switch.automatic,
            # A session that the user took into another pool does not go on from there by itself.
            movable=receipt.movable and self._handover.stays_in_pool(switch),
            left=left,
        )
        say = [f"switching to {target.name}: {switch.reason}"] if arrives else []
        return await self._planner.resume(
            ended.request, ended.launch, successor, switch.carry_on, say
        )

    async def _hand_off(self, launch: Launch, switch: Switch) -> Reply:
        receipt, target = launch.receipt, self._handover.target_of(switch)
        transcript = launch.observation.transcript if switch.session else None
        plan = await self._planner.hand_off(launch, transcript, target)
        reason, once = f"session {switch.session}", f"handoff:{receipt.id}"
        self._events.emit("handoff", receipt, reason, target.full_name, once)
        return plan

    async def _resume_source(self, ended: Exit, switch: Switch) -> Reply:
        launch, source = ended.launch, self._handover.source_of(switch)
        self._handover.report_rollback(launch, switch)
        successor = replace(
            plans.next_attempt(launch.receipt, source),
            session=switch.session,
            switch=switch,
            left=(*launch.receipt.left, (switch.target, time.time())),
        )
        message = f"back on {source.name}: {switch.reason}"
        plan = await self._planner.resume(ended.request, launch, successor, False, [message])
        self._notifier.notify(launch.receipt, message)
        return plan | {"wait": time.time() + READING_TIME}
