"""Running one probe's CLI.

It may be refreshing its login, and a refresh that is cut off signs the user out. So it is never
killed early, not even by the daemon's death.
"""

import contextlib
import functools
import hashlib
import os
import signal
import subprocess
import time
from collections.abc import Callable

import trio

from controld import protocol
from controld.accounts.commands import Command
from controld.model import Account, ProbeResult
from controld.providers import PROVIDERS, decoding
from controld.providers.interface import Json
from controld.store import files

OVERDUE = 15  # Seconds after which a probe counts as failed, though it is left to run.
KEPT = 90  # And after which its input is closed.
GRACE = 20  # Between that and SIGTERM, and again before SIGKILL.
WRITING_CACHE = 5  # Seconds to wait for a CLI that has answered to write its cache and end.
LONGEST = 4 << 20


async def read_answer(
    account: Account, output: trio.abc.ReceiveStream, asked_at: float, messages: list[Json]
) -> ProbeResult:
    """Adds what the CLI prints to `messages`, until they hold an answer."""
    pending, total = b"", 0
    async for chunk in output:
        total += len(chunk)
        if total > LONGEST:
            return ProbeResult(error="its answer was too long")
        *lines, pending = (pending + chunk).split(b"\n")
        messages += [decoding.parsed(line) for line in lines if line.startswith(b"{")]
        if lines and (
            result := PROVIDERS[account.provider].probe.answer(account, messages, asked_at)
        ):
            return result
    return ProbeResult(error="it ended without an answer")


async def await_answer(
    account: Account,
    output: trio.abc.ReceiveStream,
    asked_at: float,
    messages: list[Json],
    report: Callable[[ProbeResult], None],
) -> ProbeResult | None:
    async def overdue() -> None:
        await trio.sleep(OVERDUE)
        report(ProbeResult(error=f"it gave no answer within {OVERDUE} s"))

    result = None
    with trio.move_on_after(KEPT):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(overdue)
            result = await read_answer(account, output, asked_at, messages)
            nursery.cancel_scope.cancel()
    return result


async def await_exit(process: trio.Process) -> None:
    for number in signal.SIGTERM, signal.SIGKILL:
        with trio.move_on_after(GRACE):
            await process.wait()
            return
        with contextlib.suppress(OSError):
            os.killpg(process.pid, number)
    await process.wait()


async def run(
    account: Account, cli: Command, state: str, report: Callable[[ProbeResult], None]
) -> None:
    """Reports once, or twice if an overdue answer still comes. Returns when the CLI has ended."""
    probe = PROVIDERS[account.provider].probe
    args, extra, requests = probe.question()
    name = hashlib.sha256(os.fsencode(account.key)).hexdigest()[:16]
    with contextlib.ExitStack() as ours, contextlib.ExitStack() as its:
        lock = ours.enter_context(files.locked(f"{state}/locks/probe-{name}", 0))
        (its_input, questions), (answers, its_output) = os.pipe(), os.pipe()
        for descriptor in its_input, its_output:
            its.callback(os.close, descriptor)
        output = ours.enter_context(contextlib.closing(trio.lowlevel.FdStream(answers)))
        asking = ours.enter_context(open(questions, "wb", 0))
        asking.write("".join(protocol.dumps(request) + "\n" for request in requests).encode())
        asked_at = time.time()
        null = subprocess.DEVNULL
        start = functools.partial(
            trio.lowlevel.open_process, stderr=null, start_new_session=True, cwd=state
        )
        # A CLI quits when its pipes close, so `sleep` holds them open in case the daemon dies.
        keeper = await start(
            ["sleep", str(KEPT)], stdin=null, stdout=null, pass_fds=(questions, answers, lock)
        )
        try:
            process = await start(
                [*cli.argv, *args], env=cli.env | extra, stdin=its_input, stdout=its_output
            )
        except OSError:
            keeper.kill()
            raise
        its.close()
        messages: list[Json] = []
        result = await await_answer(account, output, asked_at, messages, report)
        keeper.kill()
        asking.close()
        if result and result.reading and result.reading.at < asked_at:
            # That date is from the CLI's cache, which it may only now be bringing up to date.
            with trio.move_on_after(WRITING_CACHE):
                await process.wait()
            result = probe.answer(account, messages, asked_at)
        if result:
            report(result)
        await keeper.wait()
        await await_exit(process)
