"""The answers that a shim acts on."""

import os
import time

from msgspec.structs import replace

from controld import protocol
from controld.accounts import commands
from controld.daemon import processes, tracker
from controld.daemon.core import Core, Launch
from controld.model import Account, Lineage, Receipt
from controld.protocol import Reply
from controld.providers import PROVIDERS
from controld.providers.interface import Resumption
from controld.rules.switching import CONTINUE
from controld.store import places
from shim import search

ONE_LAUNCH_ONLY = ("TURNOUT_ACCOUNT", "TURNOUT_MODE", "TURNOUT_WAIT")


def find_binary(core: Core, request: protocol.LaunchRequest, tried: list[str] | None = None) -> str:
    paths = [request.env.get("PATH", search.DEFAULT_PATH), core.registry.install.value.path]
    return request.binary or search.find(request.provider, paths, request.cwd, tried)


def lineage(core: Core, before: Lineage, receipt: Receipt) -> Lineage:
    """A dir that the caller chose stays a choice for the launches inside this one."""
    provider, ours = receipt.provider, receipt.origin != "environment" or receipt.switch is not None
    accounts = {name: key for name, key in before.accounts.items() if name != provider}
    values = {name: value for name, value in before.values.items() if name != provider}
    if receipt.key and (ours or receipt.key in core.registry.by_key):
        accounts[provider] = receipt.key
    if receipt.value and ours:
        values[provider] = receipt.value
    return Lineage(provider, receipt.chosen, accounts, values)


def environment(
    core: Core, request: protocol.LaunchRequest, receipt: Receipt
) -> dict[str, str | None]:
    provider, env = PROVIDERS[receipt.provider], request.env
    changes: dict[str, str | None] = {name: None for name in ONE_LAUNCH_ONLY if name in env}
    changes[processes.LAUNCH] = receipt.id
    if env.get("_", "").startswith(
        f"{core.places['data']}/"
    ):  # The shell's record of the command that it ran.
        changes["_"] = receipt.binary
    if receipt.origin == "override":
        return changes
    parent = protocol.dumps(lineage(core, protocol.lineage(env), receipt))
    changes |= {
        provider.variable: receipt.value,
        protocol.PARENT: parent,
        **commands.user_name(env),
    }
    if provider.hooks:
        plugin = places.plugin(core.places, provider.name)
        shows_account = (
            receipt.kind == "terminal" and request.tty and core.registry.has_several(provider.name)
        )
        changes |= provider.hooks.environment(env, plugin, shows_account and os.path.isdir(plugin))
    return changes


def execution(core: Core, request: protocol.LaunchRequest, receipt: Receipt) -> Reply:
    """The plan to exec the CLI with the caller's arguments, and nothing more."""
    path = request.env.get("PATH", search.DEFAULT_PATH)
    program, argv = search.command(
        receipt.provider, receipt.binary, path, core.registry.install.value.path
    )
    return {
        "program": program,
        "argv": [receipt.binary] if request.binary and len(argv) == 1 else argv,
        "env": environment(core, request, receipt) | dict.fromkeys(receipt.dropped),
        "say": [],
        "receipt": receipt,
        "receipt_path": core.receipts.path(receipt.id, receipt.attempt),
    }


def wrapping(request: protocol.LaunchRequest, receipt: Receipt) -> Reply | None:
    provider, terminal = PROVIDERS[receipt.provider], receipt.kind == "terminal"
    if not receipt.wrapped:
        return None
    streams = [] if terminal else provider.arguments.streams(request.args)
    return {"terminal": terminal, "reset": provider.reset, "streams": streams}


def start(
    core: Core, request: protocol.LaunchRequest, receipt: Receipt, args: list[str], say: list[str]
) -> Reply:
    plan = execution(core, request, receipt)
    tracker.expect(core, receipt)
    return plan | {
        "args": None if args == request.args else args,
        "say": say,
        "wrap": wrapping(request, receipt),
    }


def sleep(
    core: Core, request: protocol.LaunchRequest, receipt: Receipt, until: float, say: list[str]
) -> Reply:
    """The parent asks again at that time."""
    receipt = replace(receipt, asleep=True, child=None)
    tracker.expect(core, receipt)
    path = core.receipts.path(receipt.id, receipt.attempt)
    return {
        "wait": until,
        "say": say,
        "wrap": wrapping(request, receipt),
        "receipt": receipt,
        "receipt_path": path,
    }


def leave(status: int | None = None, *say: str) -> Reply:
    """The parent ends with this status, or else as its CLI did."""
    return {"exit": status, "say": say}


def on(receipt: Receipt, account: Account) -> Receipt:
    """On its own account a launch keeps the bytes that its caller gave."""
    if account.key == receipt.key:
        return receipt
    return replace(receipt, account=account.name, key=account.key, value=account.value)


def next_attempt(receipt: Receipt, account: Account | None = None) -> Receipt:
    receipt = replace(
        on(receipt, account) if account else receipt, attempt=receipt.attempt + 1, at=time.time()
    )
    return replace(receipt, child=None, asleep=False, switch=None, passed=())


def resume(
    core: Core,
    request: protocol.LaunchRequest,
    launch: Launch,
    receipt: Receipt,
    carry_on: bool,
    say: list[str],
) -> Reply:
    """Starts the successor of `launch` as `receipt` has it."""
    provider, own_cwd = launch.provider, request.cwd or "/"
    transcript = (launch.live.transcript or "") if receipt.session else ""
    made_in = provider.transcript.summary(transcript).cwd if os.path.exists(transcript) else None
    session_cwd = made_in if made_in and os.path.isdir(made_in) else receipt.cwd or own_cwd
    moved = receipt.key != launch.receipt.key or bool(
        core.history.moves(provider.name, receipt.session)
    )
    prompt = CONTINUE if carry_on else None
    resumption = Resumption(
        receipt.session,
        transcript,
        launch.progress,
        receipt.began or 0,
        own_cwd,
        session_cwd,
        prompt,
        moved,
    )
    args, cwd = provider.arguments.successor(request.args, resumption)
    receipt = replace(receipt, binary=find_binary(core, request))
    return start(core, request, receipt, args, say) | {"cwd": cwd if cwd != own_cwd else None}
