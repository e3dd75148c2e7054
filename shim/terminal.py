"""Job control for a wrapped terminal session: the CLI gets the foreground, and stops pass on."""

import _signal
import posix
import termios

TTY = 0


class Terminal:
    """Its methods run with SIGTTOU blocked, and ignore the errors of a terminal that hung up."""

    def __init__(self) -> None:
        self.group, self.modes = posix.getpgrp(), termios.tcgetattr(TTY)
        try:
            self.name: str | None = posix.ttyname(TTY)
        except OSError:
            self.name = None

    def pass_foreground(self, holder: int, receiver: int) -> bool:
        try:
            if posix.tcgetpgrp(TTY) != holder:
                return False
            posix.tcsetpgrp(TTY, receiver)
        except OSError:
            return False
        return True

    def hand_over(self, child: int) -> None:
        """Called on both sides of the fork, since either may run first."""
        try:
            posix.setpgid(child, 0)
        except OSError:
            pass
        self.pass_foreground(self.group, child or posix.getpid())

    def resume(self, child: int) -> None:
        self.pass_foreground(self.group, child)
        try:
            posix.killpg(child, _signal.SIGCONT)
        except OSError:
            pass

    def relay_stop(self, child: int, number: int) -> None:
        wants_terminal = number in (_signal.SIGTTIN, _signal.SIGTTOU)
        if not (wants_terminal and self.pass_foreground(self.group, child)):
            self.pass_foreground(child, self.group)
            mask = _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [number])
            posix.kill(0, number)
            _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
            if _signal.SIGCONT in _signal.sigpending():
                _signal.sigwait([_signal.SIGCONT])
        self.resume(child)

    def take_back(self, child: int, reset: str) -> None:
        """`reset` undoes the screen modes of a CLI that had no chance to."""
        if self.pass_foreground(child, self.group):
            try:
                if reset:
                    posix.write(1, reset.encode())
                termios.tcsetattr(TTY, termios.TCSANOW, self.modes)
            except (OSError, termios.error):
                pass
