"""The waiting parent of a wrapped launch. It decides nothing: whenever the CLI ends, it asks the daemon."""

import _signal
import posix
import time

from shim import Refusal, client, launch, say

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


def attend(child: int, awaited: set[int], terminal: "Terminal | None") -> tuple[int, bool]:
    """Passes signals on until the child ends. Gives its exit code, and whether the caller asked it to end."""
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
            # A terminal UI outlives Ctrl-C, so there only the other signals mean that the launch is over.
            survivable = terminal is not None and number == _signal.SIGINT
            ended |= (
                number in ENDING and not survivable and _signal.getsignal(number) != _signal.SIG_IGN
            )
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
        launch.execute(plan, args)
    plan["receipt"].update(child=child, tty=terminal and terminal.name)
    launch.write_receipt(plan)
    if relays:
        relays.start()
    code, ended = attend(child, awaited, terminal)
    if terminal:
        terminal.take_back(child, plan["wrap"]["reset"] if code < 0 or code > 128 else "")
    _signal.signal(_signal.SIGCHLD, inherited)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
    if relays:
        relays.drain(hurry=ended)
    return code, ended


def sleep_until(moment: float) -> None:
    while (left := moment - time.time()) > 0:
        time.sleep(
            min(left, 30)
        )  # In steps, since a sleep does not count the time that a laptop is closed.


def leave(code: int) -> "NoReturn":
    if code < 0:
        if -code != _signal.SIGKILL:
            _signal.signal(-code, _signal.SIG_DFL)
        _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [-code])
        posix.kill(posix.getpid(), -code)
    posix._exit(code if code >= 0 else 128 - code)


def run(places: "Places", request: "Message", plan: "Message", args: list[bytes]) -> "NoReturn":
    terminal, relays, code = None, None, 0
    if plan["wrap"]["terminal"]:
        from shim.terminal import Terminal

        terminal = Terminal()
    while True:
        if "exit" in plan and relays:
            relays.release()
        for line in plan["say"]:
            say(line)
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
            launch.write_receipt(plan)
            sleep_until(plan["wait"])
        try:
            plan = client.ask(places, "next", {**request, **outcome, "receipt": plan["receipt"]})
        except Refusal as refusal:
            plan = {"exit": None if outcome else refusal.status, "say": [str(refusal)]}
