"""Running the user's alert command. Whatever it does costs nothing but the alert."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import IO, Any

import trio

from controld import protocol
from controld.accounts.registry import Registry
from controld.daemon import events
from controld.daemon.runtime import Runtime
from controld.model import Event
from controld.rules import alerts
from controld.store import alert_failure
from controld.store.alert_failure import AlertFailure
from shim import Refusal, printable

TIME_LIMIT = 20  # Seconds.
AT_A_TIME = 16
SHOWN_OUTPUT = 300  # Bytes from the end of a failed command's stderr.


def last_words(stderr: IO[bytes]) -> str:
    size = os.fstat(stderr.fileno()).st_size
    end = os.pread(stderr.fileno(), SHOWN_OUTPUT, max(size - SHOWN_OUTPUT, 0))
    return printable(" ".join(end.decode(errors="replace").split()))


@contextlib.contextmanager
def holding(line: str) -> Iterator[IO[bytes]]:
    """A file and not a pipe, so that a command need not read it and can outlive the daemon."""
    with tempfile.TemporaryFile() as file:
        os.pwrite(file.fileno(), line.encode(), 0)
        yield file


async def run_command(argv: list[str], line: str, options: dict[str, Any]) -> str | None:
    """Why it failed, if it did."""
    with holding(line) as stdin, tempfile.TemporaryFile() as stderr:
        process = await trio.lowlevel.open_process(argv, stdin=stdin, stderr=stderr, **options)
        with trio.move_on_after(TIME_LIMIT):
            status = await process.wait()
            if status == 0:
                return None
            ending = f"status {status}" if status > 0 else f"signal {-status}"
            return ": ".join(filter(None, [f"{argv[0]} ended with {ending}", last_words(stderr)]))
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
        return f"{argv[0]} was stopped after {TIME_LIMIT} s"


class Alerter:
    """The only writer of the record of failed alerts."""

    def __init__(
        self, runtime: Runtime, registry: Registry, environment: Callable[[], dict[str, str]]
    ) -> None:
        self._runtime = runtime
        self._registry = registry
        self._environment = environment
        self._slots = trio.CapacityLimiter(AT_A_TIME)

    def hear(self, event: Event) -> None:
        wanted = self._registry.config.alerts
        if not wanted or not alerts.is_wanted(wanted, event):
            return
        if self._runtime.resident:
            self._runtime.spawn(self._send, wanted.command, event)
        elif not alerts.objection(wanted.command):
            # This process ends with its answer, so it can start the command but not watch it.
            argv, line = self._call(wanted.command, event)
            with contextlib.suppress(OSError), holding(line) as stdin:
                subprocess.Popen(argv, stdin=stdin, stderr=subprocess.DEVNULL, **self._options())

    async def send_test(self, request: protocol.AlertRequest) -> protocol.Reply:
        wanted = self._registry.config.alerts
        if not wanted:
            raise Refusal("there is no alert command. See: ctl alerts --help")
        event = Event(time.time(), "test", reason="alerts reach you")
        cause = await self._send(wanted.command, event)
        if cause:
            raise Refusal(f"the test alert failed: {cause}")
        return {"sent": True}

    async def _send(self, command: tuple[str, ...], event: Event) -> str | None:
        cause = alerts.objection(command) or await self._run(command, event)
        failure = AlertFailure(time.time(), command, cause) if cause else None
        with contextlib.suppress(OSError):
            state = self._runtime.places["state"]
            await self._runtime.in_thread(alert_failure.keep, state, failure)
        return cause

    async def _run(self, command: tuple[str, ...], event: Event) -> str | None:
        try:
            async with self._slots:
                return await run_command(*self._call(command, event), self._options())
        except OSError as error:
            return f"cannot run {command[0]}: {error.strerror}"

    def _call(self, command: tuple[str, ...], event: Event) -> tuple[list[str], str]:
        """The command's arguments, and its input."""
        message = alerts.message(event)
        argv = alerts.command_line(command, message)
        if argv[0].startswith("~/"):
            argv[0] = self._runtime.places["home"] + argv[0][1:]
        return argv, protocol.dumps(events.row(event) | {"message": message}) + "\n"

    def _options(self) -> dict[str, Any]:
        return {
            "stdout": subprocess.DEVNULL,
            "env": self._environment(),
            "cwd": self._runtime.places["home"],
            "start_new_session": True,
        }
