"""The waiting parent of a wrapped launch. Whenever the CLI ends, it asks the daemon what to do."""

import _signal
import _thread
import posix
import time

from shim import Refusal, say
from shim.ask import ask
from shim.client import caller, raw
from shim.plan import execute, write_receipt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from shim.client import Message, Places
    from shim.relay import Relays
    from shim.terminal import Terminal

ENDING = {_signal.SIGHUP, _signal.SIGINT, _signal.SIGQUIT, _signal.SIGTERM}
FORWARDED = ENDING | {_signal.SIGUSR1, _signal.SIGUSR2, _signal.SIGALRM, _signal.SIGWINCH}
JOB_CONTROL = {_signal.SIGTSTP, _signal.SIGTTIN, _signal.SIGTTOU, _signal.SIGCONT}


def next_signal(awaited: set[int]) -> tuple[int, bool]:
    """A signal, and whether the terminal sent it to the whole group. macOS cannot tell."""
    if hasattr(_signal, "sigwaitinfo"):
        info = _signal.sigwaitinfo(awaited)
        return info.si_signo, info.si_code == 0x80 and info.si_signo != _signal.SIGHUP  # SI_KERNEL
    return _signal.sigwait(awaited), False


def wait_for(child: int, awaited: set[int], terminal: "Terminal | None") -> tuple[int, bool]:
    """Passes signals on until the child ends.

    Returns its exit code, and whether the caller asked it to end.
    """
    ended = False
    while True:
        number, from_terminal = next_signal(awaited)
        if number == _signal.SIGCHLD:
            pid, status = posix.waitpid(child, posix.WNOHANG | (posix.WUNTRACED if terminal else 0))
            if pid and terminal and posix.WIFSTOPPED(status):
                terminal.relay_stop(child, posix.WSTOPSIG(status))
            elif pid:
                return posix.waitstatus_to_exitcode(status), ended
        elif terminal and number == _signal.SIGCONT:
            terminal.resume(child)
        else:
            # A terminal UI outlives Ctrl-C, so only the other signals end such a launch.
            survivable = terminal is not None and number == _signal.SIGINT
            ignored = _signal.getsignal(number) == _signal.SIG_IGN
            if number in ENDING and not survivable and not ignored:
                ended = True
            if terminal or not from_terminal:
                posix.kill(child, number)


def attempt(
    plan: "Message", args: list[bytes], terminal: "Terminal | None", relays: "Relays | None"
) -> tuple[int, bool]:
    awaited = FORWARDED | {_signal.SIGCHLD} | (JOB_CONTROL if terminal else set())
    mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, awaited)
    # A handler keeps SIGCHLD from being discarded, which both SIG_IGN and macOS's default would do.
    inherited = _signal.signal(_signal.SIGCHLD, lambda *_: None)
    child = posix.fork()
    if terminal:
        terminal.hand_over(child)
    if not child:
        if relays:
            relays.attach()
        _signal.signal(_signal.SIGCHLD, inherited)
        _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
        execute(plan, args)
    plan["receipt"].update(child=child, tty=terminal and terminal.name)
    write_receipt(plan)
    if relays:
        relays.start()
    code, ended = wait_for(child, awaited, terminal)
    if terminal:
        terminal.take_back(child, plan["wrap"]["reset"] if code < 0 or code > 128 else "")
    _signal.signal(_signal.SIGCHLD, inherited)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
    if relays:
        relays.drain(hurry=ended)
    return code, ended


def sleep_until(moment: float, wake_file: str | None = None) -> None:
    # In steps, because a sleep does not count the time for which a laptop is closed.
    while (left := moment - time.time()) > 0:
        if wake_file and posix.access(raw(wake_file), posix.F_OK):
            return
        time.sleep(min(left, 0.5))


def leave(code: int) -> "NoReturn":
    if code < 0:
        if -code != _signal.SIGKILL:
            _signal.signal(-code, _signal.SIG_DFL)
        _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [-code])
        posix.kill(posix.getpid(), -code)
    posix._exit(code if code >= 0 else 128 - code)


def watch_daemon(places: "Places") -> None:
    """Runs in a thread of its own. It starts late, so that it costs the launch nothing."""
    time.sleep(0.2)
    from shim import watchdog

    watchdog.keep_daemon_running(places)


def start_watchdog(places: "Places") -> None:
    # A thread inherits the mask. Every signal must be left to the main thread, which waits for it.
    mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, FORWARDED | JOB_CONTROL | {_signal.SIGCHLD})
    try:
        _thread.start_new_thread(watch_daemon, (places,))
    except RuntimeError:  # The system allows no more threads.
        pass
    _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)


def run(places: "Places", request: "Message", plan: "Message", args: list[bytes]) -> "NoReturn":
    terminal, relays, code = None, None, 0
    watching = plan["wrap"]["terminal"]
    if plan["wrap"]["terminal"]:
        from shim.terminal import Terminal

        terminal = Terminal()
        start_watchdog(places)
    while True:
        if "exit" in plan and relays:
            relays.release()
        for line in plan["say"]:
            say(line)
        if "become" in plan:
            execute(plan["become"], [])
        if "exit" in plan:
            leave(code if plan["exit"] is None else plan["exit"])
        outcome: Message = {}
        if "program" in plan:
            sleep_until(plan.get("wait", 0))
            if not terminal:
                from shim.relay import Relays

                relays = Relays(plan["wrap"]["streams"], relays)
            code, ended = attempt(plan, args, terminal, relays)
            outcome = {"status": code, "ended": ended}
            if relays:
                outcome.update(ended=ended or relays.broken, session=relays.session)
        else:
            write_receipt(plan)
            if plan["wait"] and not watching:  # Only a daemon can end the wait early.
                start_watchdog(places)
                watching = True
            sleep_until(plan["wait"], plan["receipt_path"] + ".wake")
        # The project may have been renamed meanwhile.
        outcome["cwd"] = caller()["cwd"] or request["cwd"]
        try:
            plan = ask(places, "next", {**request, **outcome, "receipt": plan["receipt"]})
        except Refusal as refusal:
            lines, receipt = [str(refusal)], plan["receipt"]
            if receipt.get("asleep") and receipt.get("began") and receipt.get("session"):
                lines.append(f"this run is half done. Go on with: ctl resume {receipt['session']}")
            plan = {"exit": None if "status" in outcome else refusal.status, "say": lines}
