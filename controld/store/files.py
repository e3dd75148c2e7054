"""Writing so that a kill or a full disk leaves the old state or the new."""

import contextlib
import fcntl
import os
import stat
import time
from collections.abc import Iterator


def read(path: str) -> bytes | None:
    try:
        with open(path, "rb", 0) as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return None


def write(path: str, data: bytes, mode: int | None = None, durable: bool = True) -> None:
    """Replaces the file that `path` leads to. A link stays a link, and a file keeps its mode."""
    path = os.path.realpath(path)
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    if mode is None:
        mode = stat.S_IMODE(os.stat(path).st_mode) if os.path.exists(path) else 0o600
    staged = f"{os.path.dirname(path)}/.turnout-{os.urandom(6).hex()}"
    try:
        with open(os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            os.fchmod(file.fileno(), mode)
            file.write(data)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        os.replace(staged, path)
    except OSError as error:
        remove(staged)
        raise OSError(error.errno, error.strerror, path) from None


def remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)


def set_aside(path: str, label: str) -> str:
    aside = f"{path}.{label}-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    os.rename(path, aside)
    return aside


@contextlib.contextmanager
def locked(path: str, patience: float) -> Iterator[int]:
    """Raises BlockingIOError if another process keeps the lock for over `patience` seconds."""
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        deadline = time.monotonic() + patience
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError as error:
                if time.monotonic() >= deadline:
                    raise BlockingIOError(
                        error.errno, "another turnout process is using it", path
                    ) from None
                time.sleep(0.005)
        yield descriptor
    finally:
        os.close(descriptor)
