"""A switch that the user asks for, by `ctl switch` or from inside the CLI."""

import time

import trio

from controld import protocol
from controld.daemon import evidence, offers, processes, switcher, tracker
from controld.daemon.core import Core, Launch
from controld.model import Account
from controld.protocol import Reply
from controld.rules import failover
from controld.rules.failover import AccountState
from controld.text import quote, spent_until
from shim import Refusal

PATIENCE = 30


def enclosing(launches: list[Launch], request: protocol.Request) -> Launch | None:
    """The launch that the caller runs inside. TURNOUT_LAUNCH cannot tell: a shared server has the first one's."""
    if processes.LAUNCH not in request.env:
        return None
    by_pid = {launch.receipt.pid: launch for launch in launches}
    above = next((by_pid[pid] for pid in processes.lineage(request.pid) if pid in by_pid), None)
    if above and above.receipt.wrapped:  # It has no shared server.
        return above
    for launch in launches:
        if launch.live.session and launch.live.session == request.env.get(
            launch.provider.session_variable
        ):
            return launch
    return above


def meant(
    launches: list[Launch], request: protocol.SwitchRequest, inside: Launch | None
) -> list[Launch]:
    terminals = [launch for launch in launches if launch.receipt.kind == "terminal"]
    if request.launch:
        found = [
            launch for launch in launches if launch.receipt.id.startswith(request.launch.lower())
        ]
        if len(found) != 1:
            raise Refusal(f'"{request.launch}" is not the id of one running launch. See: ctl ps')
        return found
    if inside and not request.all:
        return [inside]
    if not terminals:
        raise Refusal(
            "no terminal session is running. To take a closed one along, run: ctl move SESSION NAME"
        )
    if len(terminals) > 1 and not request.all:
        raise Refusal(
            f"{len(terminals)} sessions are running. Pick one with --launch ID (see ctl ps), or use --all."
        )
    return terminals


def prospect(member: AccountState, now: float) -> str:
    trouble, used = failover.trouble(member, None, None, now), failover.used(member, now)
    if not trouble:
        return "no data" if used is None else f"{used:.0f}%"
    if trouble.kind == "spent":
        return spent_until(trouble.until, now)
    return "needs sign-in" if trouble.kind == "sign_in" else "not usable"


def choices(core: Core, launch: Launch) -> str:
    others = [
        account
        for account in core.registry.of(launch.receipt.provider)
        if account.key != launch.receipt.key
    ]
    listed = ", ".join(
        f"{account.name} ({prospect(core.member(account), time.time())})" for account in others
    )
    ways = f"Choices: {listed}." if others else "To add another account, see: ctl add --help"
    return f"on {launch.account.name if launch.account else 'no account'}. {ways}"


def target_of(core: Core, launch: Launch, name: str | None) -> Account | None:
    if name:
        return core.registry.resolve_for(launch.receipt.provider, name)
    offers.react(core, launch)
    target = offers.standing_offer(core, launch)
    if launch.offer and not target:
        launch.offer = None
        raise Refusal(f"that offer is out of date. This session is {choices(core, launch)}")
    return target


async def result(core: Core, launch: Launch, target: Account) -> tuple[str, str]:
    with trio.move_on_after(PATIENCE):
        while attempt := core.launches.get(launch.receipt.id):
            if attempt is launch and launch.outcome:
                raise Refusal(launch.outcome)
            switch = None if attempt is launch else attempt.switch
            if switch and switch.step == "rolled_back":
                raise Refusal(f"back on {attempt.receipt.account}: {switch.reason}")
            if switch and switch.step == "confirmed":
                return "switched", f"now on {target.name}."
            if "dialog" in attempt.told:
                return "waiting", f"{switcher.asking(launch, target.name)}. Answer it there."
            await trio.sleep(0.02)
        raise Refusal(
            "the launch ended before the switch was done. Its session is whole: see ctl sessions"
        )
    return "waiting", f"the switch to {target.name} is still under way. See: ctl ps"


async def one(
    core: Core, request: protocol.SwitchRequest, launch: Launch, inside: bool
) -> tuple[str, str]:
    """The state that it is left in, and what to tell the user."""
    if request.cancel:
        if switcher.cancel(core, launch):
            return "cancelled", "the switch is called off."
        return "unchanged", "no switch is waiting."
    if not launch.account or launch.receipt.kind != "terminal":
        raise Refusal("only a terminal session on one of your accounts can be switched.")
    evidence.observe(core, launch, afresh=True)
    if not (target := target_of(core, launch, request.account)):
        return "unchanged", f"this session is {choices(core, launch)}"
    if (
        launch.switch
        and launch.switch.target == target.key
        and launch.switch.step in ("stopping", "starting")
    ):
        return await result(core, launch, target)
    if target.key == launch.receipt.key:
        return "unchanged", f"this session is on {target.name} already."
    if not launch.receipt.wrapped and not launch.receipt.only:
        unseen = inside and not launch.live.session
        session = (
            request.env.get(launch.provider.session_variable) if unseen else switcher.spoken(launch)
        )
        command = switcher.command_after_quitting(launch, target, session)
        raise Refusal(f"this launch cannot be switched in place. Quit it, then run: {command}")
    if not launch.cli:
        raise Refusal("this launch is not confirmed, so it is left alone. See: ctl ps")
    # From inside, the command that asks is itself what keeps the CLI busy.
    resting = switcher.at_rest(core, launch) or (inside and not launch.progress.in_turn)
    if not resting and not request.when_idle and not launch.receipt.only:
        command = f"ctl switch {quote(target.name)} --when-idle"
        raise Refusal(f"this session is not idle. To switch when it is, run: {command}")
    await switcher.request(
        core, launch, target, "asked for", force=request.force, asker=request.pid
    )
    if inside or not resting:
        return "pending", f"switching to {target.name}" + (
            "." if resting else " when this session is idle."
        )
    switcher.drive(core, launch)
    return await result(core, launch, target)


async def answer(core: Core, request: protocol.SwitchRequest) -> Reply:
    launches = tracker.survey(core, thorough=processes.LAUNCH not in request.env)
    inside = enclosing(launches, request)
    chosen, rows = meant(launches, request, inside), []

    async def run(launch: Launch) -> None:
        try:
            state, message = await one(core, request, launch, launch is inside)
        except Refusal as refusal:
            state, message = "refused", str(refusal)
        receipt = launch.receipt
        rows.append(
            {"launch": receipt.id, "provider": receipt.provider, "state": state, "message": message}
        )

    async with trio.open_nursery() as nursery:
        for launch in chosen:
            nursery.start_soon(run, launch)
    return {"switches": rows}
