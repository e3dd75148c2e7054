"""When to probe which account."""

import contextlib
import time
from collections.abc import AsyncIterator, Mapping

import trio

from controld.accounts import logins
from controld.daemon import probes
from controld.daemon.core import Core, Trial
from controld.model import Account, Event, ProbeResult, Reading
from controld.providers import PROVIDERS
from controld.rules import limits
from controld.text import spent_until
from shim import Refusal

PROXIES = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY")
NETWORK = (
    *PROXIES,
    *map(str.lower, PROXIES),
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    *(n for p in PROVIDERS.values() for n in p.network),
)
# How to reach the CLI and a keyring. A cron job has none of it, and must not make the daemon forget.
SESSION = ("PATH", "USER", "LANG", "TMPDIR", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")
WATCHING = 15  # Seconds for which a look at the figures counts as watching.
FIRST_LOOK = 3  # Seconds that a report waits for figures which it lacks altogether.
STARTING = 5  # Seconds in which a launch may be refreshing the login itself.


def heard_from(core: Core, env: Mapping[str, str]) -> None:
    if env:
        kept = {name: value for name, value in (core.probe_env or {}).items() if name in SESSION}
        core.probe_env = kept | {name: env[name] for name in NETWORK + SESSION if name in env}


def trial(core: Core, account: Account) -> Trial:
    if account.key not in core.trials:
        core.trials[account.key] = Trial()
    return core.trials[account.key]


def untried(core: Core, account: Account) -> bool:
    own = trial(core, account)
    return own.at is None and own.answered is None


def may_probe(core: Core, account: Account) -> bool:
    profile = PROVIDERS[account.provider].profile
    if core.probe_env is None or profile.signed_in(account) is False or profile.hazard(account):
        return False
    return (
        core.registry.adopted(account)
        and not logins.sign_in_state(core.registry, account).signing_in
    )


def take(core: Core, account: Account, probed: ProbeResult) -> None:
    own, now = trial(core, account), time.time()
    own.at, own.error = now, probed.error
    own.failures = own.failures + 1 if probed.error or not probed.reading else 0
    before, anonymous = core.usage(account), core.login(account) == account.key
    if probed.signed_in is not None or probed.identity:
        logins.record_probe(core.registry, account, probed)
        logins.sign_in_state(
            core.registry, account
        )  # The first login that is seen is the one that belongs there.
    if (
        anonymous and core.login(account) != account.key
    ):  # What its launches told before its login was known.
        core.record(account, [Reading(window.at, (window,)) for window in before.windows])
    if probed.reading:
        was_spent = limits.spent(core.usage(account), now)[0]
        core.record(account, [probed.reading])
        spent, until = limits.spent(core.usage(account), now)
        if spent and not was_spent:
            core.publish(
                Event(
                    now,
                    "limit",
                    None,
                    account.provider,
                    account.name,
                    reason=spent_until(until, now),
                )
            )


@contextlib.asynccontextmanager
async def slot(core: Core) -> AsyncIterator[None]:
    """Waits for as long as the queue moves. Probes that hang keep their slots, since they are never cut off."""
    while True:
        ended = core.probes_ended
        with trio.move_on_after(probes.OVERDUE):
            await core.probe_slots.acquire()
            break
        if core.probes_ended == ended:
            raise Refusal("other probes hang, and are in its way")
    try:
        yield
    finally:
        core.probes_ended += 1
        core.probe_slots.release()


async def conduct(core: Core, account: Account, answered: trio.Event) -> None:
    def report(probed: ProbeResult) -> None:
        take(core, account, probed)
        answered.set()

    try:
        async with slot(core):
            if may_probe(core, account):
                await probes.run(core, account, report)
    except BlockingIOError:
        report(ProbeResult(error="an earlier probe is still running"))
    except (Refusal, OSError) as error:
        report(ProbeResult(error=error.strerror if isinstance(error, OSError) else str(error)))
    finally:
        answered.set()
        trial(core, account).answered = None
        trial(core, account).ended.set()


async def probe(core: Core, account: Account) -> None:
    """Waits for an answer. One that is on its way serves everyone who asks."""
    own = trial(core, account)
    if own.answered is not None and own.answered.is_set() and not own.error:
        await own.ended.wait()  # That one's answer is from before this question.
    if own.answered is None:
        own.answered, own.ended = trio.Event(), trio.Event()
        core.spawn(conduct, core, account, own.answered)
    await own.answered.wait()


def one_for_each_login(core: Core, accounts: list[Account]) -> list[Account]:
    chosen: dict[str, Account] = {}
    for account in sorted(accounts, key=lambda each: trial(core, each).failures):
        if may_probe(core, account):
            chosen.setdefault(
                account.key if logins.needs_check(core.registry, account) else core.login(account),
                account,
            )
    return list(chosen.values())


async def refresh(core: Core, accounts: list[Account], patience: float) -> None:
    if not core.nursery or not (chosen := one_for_each_login(core, accounts)):
        return
    with trio.move_on_after(patience):
        async with trio.open_nursery() as nursery:
            for account in chosen:
                nursery.start_soon(probe, core, account)


def due(core: Core, account: Account, now: float) -> bool:
    own, watched, used_at = (
        trial(core, account),
        0 <= now - core.watched_at < WATCHING,
        core.used_at[account.provider],
    )
    if own.answered is not None or limits.backing_off(own.at, own.failures, now):
        return False
    if (watched or abs(now - used_at) < limits.RECENT) and logins.needs_check(
        core.registry, account
    ):
        return True
    return limits.probe_due(core.usage(account), own.at, own.failures, watched, used_at, now)


def tick(core: Core) -> None:
    now = time.time()
    starting = {
        launch.receipt.key
        for launch in core.launches.values()
        if abs(now - launch.receipt.at) < STARTING
    }
    wanted = [
        account
        for account in core.registry.all()
        if account.key not in starting and due(core, account, now)
    ]
    for account in one_for_each_login(core, wanted):
        core.spawn(probe, core, account)
