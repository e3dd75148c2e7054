"""What a CLI's hooks and its mod ask for: a greeting, the status line, a switch, or a draft."""

import os
import time

from controld import colours
from controld.accounts import logins
from controld.accounts.registry import Registry
from controld.daemon.api.statusline import StatusLines
from controld.daemon.api.switches import SwitchRequests, enclosing_launch
from controld.daemon.failover.switcher import Switcher
from controld.daemon.launches.launch import Launch
from controld.daemon.launches.processes import LAUNCH_VARIABLE
from controld.daemon.launches.table import LaunchTable
from controld.daemon.runtime import Runtime
from controld.daemon.sessions.index import SessionIndex
from controld.daemon.usage.book import UsageBook
from controld.daemon.usage.prober import Prober
from controld.model import Account, Invocation, Reading, Window
from controld.protocol import HookRequest, Reply, SwitchRequest
from controld.providers import PROVIDERS, flags, provider_named
from controld.providers.interface import HookEvent, Provider
from controld.rules import switching
from controld.spelling import quote
from controld.store.receipts import Receipts
from shim import Refusal

OPTIONS = ("--force", "--cancel", "--when-idle")


def switch_request(hook: HookRequest, typed: str) -> SwitchRequest:
    """From the words that the user typed after the command."""
    words = typed.split()
    name = " ".join(word for word in words if word not in OPTIONS)
    if name.startswith(("'", '"')) and name.endswith(name[0]):  # An offer quotes it so.
        name = name[1:-1].replace("'\\''", "'")
    return SwitchRequest(
        account=name or None,
        when_idle=True,
        force="--force" in words,
        cancel="--cancel" in words,
        pid=hook.pid,
        env=hook.env,
    )


class Hooks:
    def __init__(
        self,
        runtime: Runtime,
        registry: Registry,
        launches: LaunchTable,
        switches: SwitchRequests,
        status_lines: StatusLines,
        switcher: Switcher,
        receipts: Receipts,
        sessions: SessionIndex,
        book: UsageBook,
        prober: Prober,
    ) -> None:
        self._runtime, self._registry, self._launches = runtime, registry, launches
        self._switches, self._status_lines = switches, status_lines
        self._switcher, self._receipts, self._sessions = switcher, receipts, sessions
        self._book, self._prober = book, prober

    async def answer(self, request: HookRequest) -> Reply:
        with_hooks = next(name for name, provider in PROVIDERS.items() if provider.hooks)
        provider = provider_named(request.provider or with_hooks)
        if not provider.hooks:
            raise Refusal(f"{provider.label} has no hooks.")
        if not self._launches.get(request.env.get(LAUNCH_VARIABLE, "")):
            self._launches.read_receipts()
        event, text = provider.hooks.parse(request.payload), ""
        account, launch = self._running_account(provider, request)
        self._prober.note_use(provider.name)
        if event.session:  # A mod's own environment does not name the session.
            request.env[provider.session_variable] = event.session
        if event.kind == "switch":
            text = f"turnout: {await self._switch(request, event.words)}"
        elif event.kind in ("draft", "ready"):
            text = self._carry_draft(launch, event) if launch else ""
        elif event.kind == "refused":
            if launch and event.windows:
                self._runtime.spawn(self._launches.note_retrying, launch, event.windows)
        elif event.kind == "rewound":
            # Claude saves a rewind only when a line follows it.
            text = "this rewind is saved, so a switch keeps it" if launch else ""
        elif event.kind == "resume":
            text = await self._stale_copy_warning(account, event.words, request.cwd) or ""
        elif account and event.kind == "start":
            text = f"turnout: {self._greeting(account, launch)}"
            if warning := await self._stale_copy_warning(account, event.words, request.cwd):
                text += f"\n{warning}"
            if spent := self._status_lines.spent(request, account, launch):
                text += f"\n{account.name} is {spent}"
            if launch and launch.receipt.lacks:
                text += f"\n{launch.receipt.lacks}"
        elif account:
            if launch:
                self._take_figures(account, launch, event.windows)
            paint = colours.plain if request.env.get("NO_COLOR") else colours.ansi
            text = self._status_lines.line(request, account, launch, paint)
        return {"text": provider.hooks.reply(event, text)}

    def _running_account(
        self, provider: Provider, request: HookRequest
    ) -> tuple[Account | None, Launch | None]:
        """Inside a CLI its own variable tells the account, also where the shim was bypassed."""
        value = request.env.get(provider.variable) or provider.standard_in(self._registry.home)
        key = f"{provider.name}:{os.path.realpath(value)}"
        launch = self._launches.get(request.env.get(LAUNCH_VARIABLE, ""))
        if launch and launch.receipt.provider == provider.name:
            if launch.receipt.origin == "override":
                return None, None
            if launch.receipt.key == key:
                return self._registry.by_key.get(key), launch
        if provider.keys.in_environment(Invocation("terminal"), request.env):
            return None, None
        return self._registry.by_key.get(key), None

    def _take_figures(self, account: Account, launch: Launch, windows: tuple[Window, ...]) -> None:
        """A status line repeats its session's last figures, however old. Only a change is news."""
        if windows == launch.status_line_windows:
            return
        is_first = launch.status_line_windows is None
        age_unknown = is_first and launch.receipt.at < self._runtime.started_at
        changed = tuple(each for each in windows if each not in (launch.status_line_windows or ()))
        self._launches.note_status_line(launch, windows)
        if changed:
            at = launch.receipt.at if age_unknown else time.time()
            self._book.record(account, [Reading(at, changed, undated=True)], launch.receipt)

    def _carry_draft(self, launch: Launch, event: HookEvent) -> str:
        """Keeps the draft of a CLI that a switch is stopping, and gives it to the successor."""
        if event.kind == "ready":
            return self._receipts.take_draft(launch.receipt.id) if launch.receipt.attempt else ""
        self._switcher.reload(launch)
        if switching.is_under_way(self._switcher.switch_of(launch)):
            self._receipts.keep_draft(launch.receipt.id, event.words)
        return ""

    async def _stale_copy_warning(
        self, account: Account | None, text: str, cwd: str | None
    ) -> str | None:
        session = flags.session_id(text)
        holder = account and session and await self._sessions.went_on_at(account, session, cwd)
        if not account or not holder:
            return None
        return (
            f"This is an old copy: the session went on under {holder.name}. Go on with it there "
            f"(ctl resume {session}), or bring it here (ctl move {session} {quote(account.name)})."
        )

    def _greeting(self, account: Account, launch: Launch | None) -> str:
        email = logins.identity(self._registry, account).email
        who = f"{account.name} ({email})" if email else account.name
        if not launch:
            return f"on {who}"
        receipt = launch.receipt
        if receipt.switch:
            how = "back on" if receipt.switch.step == "rolled_back" else "now on"
            return f"{how} {who}: {receipt.switch.reason}"
        if receipt.fallback:
            return f"on {who}: {receipt.fallback[1]}"
        return f"on {who}, {receipt.why}"

    async def _switch(self, hook: HookRequest, typed: str) -> str:
        request = switch_request(hook, typed)
        if not enclosing_launch(self._launches.all(), request):
            remedy = "Quit it, then see: ctl move --help"
            return f"this session was not started through the shim. {remedy}"
        try:
            return str((await self._switches.answer(request))["switches"][0]["message"])
        except Refusal as refusal:
            return str(refusal)
