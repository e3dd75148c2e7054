"""Starting the daemon, or a one-off process in its place. A warm launch never imports this."""

import _signal
import _socket
import fcntl
import os
import time

from shim import Refusal, client, search

TYPE_CHECKING = False
if TYPE_CHECKING:
    from shim.client import Message, Places

LOCK, LOG = "controld.lock", "controld.log"
STOPPED = b"stopped"  # What the lock file holds after `ctl daemon stop`.
# Seconds that a daemon may keep a client waiting while it starts or is short of processor time.
SLOWEST = 8.0


def claim(state: str) -> tuple[int, int] | None:
    """The lock and the listening socket, or None where another daemon has them.

    Whoever wins listens at once, so that later launches queue up instead of starting more daemons.
    """
    os.makedirs(client.raw(state), 0o700, exist_ok=True)
    lock = os.open(client.raw(f"{state}/{LOCK}"), os.O_RDWR | os.O_CREAT, 0o600)
    listener = _socket.socket(_socket.AF_UNIX)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.ftruncate(lock, 0)
        os.utime(lock)
        os.chmod(client.raw(state), 0o700)
        address = client.raw(f"{state}/{client.SOCKET}")
        if os.path.lexists(address):
            os.unlink(address)
        client.at_socket(state, listener.bind)
        os.chmod(address, 0o600)
        listener.listen(1024)
    except OSError as error:
        os.close(lock)
        listener.close()
        if isinstance(error, BlockingIOError):
            return None
        raise
    return lock, listener.detach()


def holder(places: "Places") -> tuple[int | None, float]:
    """The pid in the lock file, which a daemon writes once it is ready, and the file's age."""
    with open(client.raw(f"{places['state']}/{LOCK}"), "rb") as lock:
        pid = lock.read()
        return int(pid) if pid.isdigit() else None, time.time() - os.fstat(lock.fileno()).st_mtime


def keeper(places: "Places") -> int | None:
    """The pid of the daemon that has the lock now, whether or not it answers."""
    try:
        with open(client.raw(f"{places['state']}/{LOCK}"), "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return holder(places)[0]
    except OSError:
        pass
    return None


def worth_waiting(places: "Places", waited: float) -> bool:
    """Whether a silent daemon is starting or working, and not stopped or hung."""
    try:
        pid, age = holder(places)
        if pid is None or 0 <= age < client.PATIENCE:
            return 0 <= age < SLOWEST
        # Without /proc, silence counts as hung.
        with open(f"/proc/{pid}/stat", "rb") as status:
            return waited < SLOWEST and status.read().rpartition(b") ")[2][:1] in b"RD"
    except OSError:
        return False


def command(places: "Places") -> list[str]:
    return [
        places["python"],
        "-EPXutf8",
        "-m",
        "controld.daemon",
        "--places",
        client.encode(places).decode().strip(),
    ]


def become(places: "Places", descriptors: list[int], *options: str) -> None:
    """Turns a forked child into `controld`, with these descriptors from 0 up and no others."""
    try:
        os.setsid()
        os.chdir("/")
        os.umask(0o077)
        moved = [
            fcntl.fcntl(descriptor, fcntl.F_DUPFD, len(descriptors)) for descriptor in descriptors
        ]
        for number, descriptor in enumerate(moved):
            os.dup2(descriptor, number)
        os.closerange(len(descriptors), max(map(int, os.listdir("/dev/fd"))) + 1)
        for number in _signal.valid_signals() - {_signal.SIGKILL, _signal.SIGSTOP}:
            _signal.signal(number, _signal.SIG_DFL)
        _signal.pthread_sigmask(_signal.SIG_SETMASK, ())
        env = {b"HOME": client.raw(places["home"]), b"PATH": client.raw(search.DEFAULT_PATH)}
        argv = [client.raw(word) for word in [*command(places), *options]]
        os.execve(argv[0], argv, env)
    finally:
        os._exit(127)


def reap(child: int) -> None:
    try:
        os.waitpid(child, 0)
    except ChildProcessError:  # The caller ignores SIGCHLD.
        pass


def start_and_connect(places: "Places") -> _socket.socket:
    deadline = time.monotonic() + client.PATIENCE
    while True:
        if claimed := claim(places["state"]):
            if not (child := os.fork()):
                try:
                    if not os.fork():  # Twice, or the daemon would be a child of the CLI.
                        null = os.open(os.devnull, os.O_RDWR)
                        become(places, [null, null, null, *claimed], "--claimed")
                finally:
                    os._exit(0)
            reap(child)
            for descriptor in claimed:
                os.close(descriptor)
        try:
            return client.connect(places)
        except (FileNotFoundError, ConnectionRefusedError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def once(places: "Places", request: bytes) -> "Message":
    """Puts the request to `controld --once`."""
    try:
        (its_input, ours), (theirs, its_output) = os.pipe(), os.pipe()
        if not (child := os.fork()):
            become(places, [its_input, its_output, os.open(os.devnull, os.O_WRONLY)], "--once")
        os.close(its_input)
        os.close(its_output)
        with open(theirs, "rb") as answer:
            with open(ours, "wb") as question:
                question.write(request)
            line = answer.readline()
        reap(child)
        return client.decode(line)
    except (OSError, ValueError):
        raise Refusal(
            f"controld does not run under {places['python']}. Reinstall turnout and run "
            "`ctl enable`, or set TURNOUT_OFF=1 to go without it."
        ) from None
