"""The answers that a shim acts on: start the CLI, sleep and ask again, or exit."""

import os
import time

from msgspec.structs import replace

from controld import protocol
from controld.accounts import commands, launching, lineages, sharing
from controld.accounts.registry import Registry
from controld.daemon.launches.launch import Launch
from controld.daemon.launches.processes import LAUNCH_VARIABLE
from controld.daemon.launches.table import LaunchTable
from controld.daemon.runtime import Runtime
from controld.daemon.sessions import handoffs
from controld.daemon.sessions.index import SessionIndex
from controld.daemon.sessions.scanner import copy_at
from controld.model import Account, Lineage, Receipt
from controld.protocol import LaunchRequest, Reply
from controld.providers import PROVIDERS
from controld.providers.interface import Resumption
from controld.rules.switching import CONTINUE
from controld.store import places
from controld.store.receipts import Receipts
from shim import Refusal, marks, search

# These speak of one launch, so what that launch starts does not inherit them.
NOT_INHERITED = ("TURNOUT_ACCOUNT", "TURNOUT_MODE", "TURNOUT_WAIT")


def exit_plan(status: int | None = None, *say: str) -> Reply:
    """The parent ends with this status, or else as its CLI did."""
    return {"exit": status, "say": say}


def on_account(receipt: Receipt, account: Account) -> Receipt:
    """On its own account, a launch keeps the spelling of the dir that its caller gave."""
    if account.key == receipt.key:
        return receipt
    return replace(receipt, account=account.name, key=account.key, value=account.value)


def next_attempt(receipt: Receipt, account: Account | None = None) -> Receipt:
    return replace(
        on_account(receipt, account) if account else receipt,
        attempt=receipt.attempt + 1,
        at=time.time(),
        child=None,
        asleep=False,
        wake_at=None,
        switch=None,
        passed=(),
    )


def wrapping(request: LaunchRequest, receipt: Receipt) -> Reply | None:
    """What a shim that stays as the parent needs to know."""
    if not receipt.wrapped:
        return None
    provider, terminal = PROVIDERS[receipt.provider], receipt.kind == "terminal"
    streams = [] if terminal else provider.arguments.streams(request.args)
    return {"terminal": terminal, "reset": provider.reset, "streams": streams}


class Planner:
    def __init__(
        self,
        runtime: Runtime,
        registry: Registry,
        receipts: Receipts,
        launches: LaunchTable,
        sessions: SessionIndex,
    ) -> None:
        self._runtime, self._registry, self._receipts = runtime, registry, receipts
        self._launches, self._sessions = launches, sessions
        self._additions = launching.Additions(registry)

    def find_binary(self, request: LaunchRequest, tried: list[str] | None = None) -> str:
        paths = [request.env.get("PATH", search.DEFAULT_PATH), self._registry.install.value.path]
        return request.binary or search.find(request.provider, paths, request.cwd, tried)

    def execute(self, request: LaunchRequest, receipt: Receipt) -> Reply:
        """The plan to exec the CLI with the caller's arguments, and nothing more."""
        path = request.env.get("PATH", search.DEFAULT_PATH)
        recorded_path = self._registry.install.value.path
        program, argv = search.command(receipt.provider, receipt.binary, path, recorded_path)
        return {
            "program": program,
            "argv": [receipt.binary] if request.binary and len(argv) == 1 else argv,
            "env": self._environment(request, receipt) | dict.fromkeys(receipt.dropped),
            "say": [],
            "receipt": receipt,
            "receipt_path": self._receipts.path(receipt.id, receipt.attempt),
        }

    def start(
        self, request: LaunchRequest, receipt: Receipt, args: list[str], say: list[str]
    ) -> Reply:
        plan = self.execute(request, receipt)
        self._launches.expect(receipt)
        args, notes = self._additions.for_launch(receipt, args)
        changed_args = None if args == request.args else args
        say = [*say, *notes]
        return plan | {"args": changed_args, "say": say, "wrap": wrapping(request, receipt)}

    def sleep(
        self, request: LaunchRequest, receipt: Receipt, until: float, say: list[str]
    ) -> Reply:
        """The parent asks again at that time."""
        receipt = replace(receipt, asleep=True, wake_at=until or None, child=None)
        self._launches.expect(receipt)
        return {
            "wait": until,
            "say": say,
            "wrap": wrapping(request, receipt),
            "receipt": receipt,
            "receipt_path": self._receipts.path(receipt.id, receipt.attempt),
        }

    def shim_of(self, account: Account) -> str:
        path = f"{places.shims(self._runtime.places)}/{account.provider}"
        if not os.path.exists(path):
            raise Refusal(f"{account.provider} has no shim. Run: ctl enable {account.provider}")
        return path

    async def hand_off(self, ended: Launch, transcript: str | None, target: Account) -> Reply:
        """The parent becomes the other provider's shim, so that every rule of a launch holds."""
        session, args = ended.observation.session, []
        if ended.account and session and transcript:
            copy = copy_at(session, ended.account, transcript)
            if not copy:
                raise Refusal(f"the transcript of session {session} is gone.")
            path = await self._runtime.in_thread(
                handoffs.write, self._runtime.places["state"], copy
            )
            args = PROVIDERS[target.provider].arguments.briefed(path, session)
        shim = {"program": self.shim_of(target), "argv": [target.provider], "args": args}
        shim_plan = shim | {"env": {"TURNOUT_ACCOUNT": target.full_name}, "cwd": ended.receipt.cwd}
        return exit_plan(0, f"handing off to {target.full_name}") | {"become": shim_plan}

    async def successor_command(
        self, request: LaunchRequest, ended: Launch, receipt: Receipt, carry_on: bool
    ) -> tuple[list[str], str]:
        """The arguments and the directory. `carry_on` adds the prompt "Continue."."""
        provider, session, own_cwd = ended.provider, receipt.session, request.cwd or "/"
        transcript = (ended.observation.transcript or "") if session else ""
        moved = receipt.key != ended.receipt.key
        if session and not moved:
            moved = bool(await self._sessions.moves(provider.name, session))

        def successor() -> tuple[list[str], str]:
            made_in = None
            if os.path.exists(transcript):
                made_in = provider.transcript.summary(transcript).cwd
            # The project may have been renamed since. The parent's own directory follows that.
            existing = [path for path in (made_in, receipt.cwd) if path and os.path.isdir(path)]
            resumption = Resumption(
                session,
                transcript,
                ended.progress,
                began=receipt.began or 0,
                cwd=own_cwd,
                session_cwd=existing[0] if existing else own_cwd,
                prompt=CONTINUE if carry_on else None,
                moved=moved,
                pooled=receipt.pool is not None,
            )
            return provider.arguments.successor(request.args, resumption)

        return await self._runtime.in_thread(successor)

    async def resume(
        self,
        request: LaunchRequest,
        ended: Launch,
        receipt: Receipt,
        carry_on: bool,
        say: list[str],
    ) -> Reply:
        """Starts the successor of an attempt."""
        args, cwd = await self.successor_command(request, ended, receipt, carry_on)
        if receipt.key != ended.receipt.key:
            target = self._registry.by_key.get(receipt.key or "")
            lacks = None
            if ended.account and target and receipt.switch and receipt.switch.target == target.key:
                lacks = await self._runtime.in_thread(sharing.lacks, ended.account, target, cwd)
            receipt, say = replace(receipt, lacks=lacks), [*say, lacks] if lacks else say
        plan = self.start(request, replace(receipt, binary=self.find_binary(request)), args, say)
        return plan | {"cwd": cwd if cwd != (request.cwd or "/") else None}

    def _lineage(self, request: LaunchRequest, receipt: Receipt) -> Lineage:
        """A dir that the caller chose stays a choice for the launches inside this one."""
        provider, inherited = receipt.provider, lineages.inherited(request.env, request.pid)
        set_by_us = receipt.origin != "environment" or receipt.switch is not None
        accounts = {name: key for name, key in inherited.accounts.items() if name != provider}
        values = {name: value for name, value in inherited.values.items() if name != provider}
        if receipt.key and (set_by_us or receipt.key in self._registry.by_key):
            accounts[provider] = receipt.key
        if receipt.value and set_by_us:
            values[provider] = receipt.value
        lineage = Lineage(provider, receipt.chosen, accounts, values)
        return lineages.started_by(lineage, receipt.pid, receipt.birth, request.env)

    def _environment(self, request: LaunchRequest, receipt: Receipt) -> dict[str, str | None]:
        """The changes to the caller's environment. None unsets a variable."""
        provider, env, where = PROVIDERS[receipt.provider], request.env, self._runtime.places
        changes: dict[str, str | None] = {name: None for name in NOT_INHERITED if name in env}
        changes[LAUNCH_VARIABLE] = receipt.id
        if env.get("_", "").startswith(f"{where['data']}/"):
            changes["_"] = receipt.binary  # The shell's record of the command that it ran.
        if receipt.origin == "override" and receipt.value == env.get(provider.variable):
            return changes
        # From here on the lineage says that the dir is turnout's, so the hook's mark goes.
        if marks.mark_of(provider.variable) in env:
            changes[marks.mark_of(provider.variable)] = None
        changes[provider.variable] = receipt.value
        changes[protocol.PARENT] = protocol.dumps(self._lineage(request, receipt))
        changes.update(commands.user_name(env))
        if provider.hooks and receipt.origin != "override":
            plugin = places.plugin(where, provider.name)
            in_terminal = receipt.kind == "terminal" and request.tty
            wanted = in_terminal and (receipt.wrapped or self._registry.has_several(provider.name))
            changes |= provider.hooks.environment(env, plugin, wanted and os.path.isdir(plugin))
        return changes
