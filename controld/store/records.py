"""turnout's small records: what `ctl enable` did, and what was seen of accounts and bindings."""

import contextlib
import json
from collections.abc import Iterator
from typing import Generic, TypeVar

from msgspec import Struct

from controld import protocol, system
from controld.model import Account, Binding, Identity
from controld.store import files
from controld.store.places import Places
from controld.system import Stamp
from controld.text import tilde
from shim import Refusal, search

VERSION = 1
T = TypeVar("T")
DirectoryId = tuple[int, int]  # The inode, and which use of that inode it is.


class Addition(Struct):
    """What `ctl enable` did to a shell file besides adding its block, so that it can be undone."""

    created: list[str] = []  # The file, and the directories made for it, innermost first.
    newline: bool = False  # The file's last line had no line ending.


class Install(Struct):
    version: int = VERSION
    places: Places = {}
    path: str = search.DEFAULT_PATH
    # For each enabled provider, the value that its variable had at `ctl enable`.
    standard: dict[str, str | None] = {}
    shell_files: dict[str, Addition] = {}
    shell_hook: bool = True


class AccountRecord(Struct, omit_defaults=True):
    name: str | None = None
    colour: int | None = None
    value: str | None = None  # The bytes that it was first used with.
    launched: bool = False
    login: Identity | None = None  # The login that belongs here.
    identity: Identity | None = None  # The rest is from the last probe.
    signed_in: bool | None = None
    checked_at: float = 0
    lost: bool = False  # The loss of its login has had its event.
    credential: Stamp | None = None
    signing_in: tuple[int, float | None] | None = None  # The process that runs the sign-in.


class AccountRecords(Struct):
    version: int = VERSION
    dirs: dict[str, AccountRecord] = {}  # By account key.
    tmux: dict[str, Binding] = {}  # Defaults, by $TMUX.
    hinted: bool = False  # The user has been told of pools once.

    def of(self, account: Account) -> AccountRecord:
        return self.dirs.setdefault(account.key, AccountRecord())


class BoundDirs(Struct):
    version: int = VERSION
    ids: dict[str, DirectoryId] = {}  # By the path in the config.


class Record(Generic[T]):
    """A JSON file that several processes read often and change seldom."""

    def __init__(self, path: str, kind: type[T]) -> None:
        self.path, self.kind = path, kind
        self.value = kind()
        self.stamp: Stamp | None = None

    def refresh(self) -> bool:
        """Reads the file again if it has changed, and returns whether it had."""
        stamp = system.stamp(self.path)
        if stamp == self.stamp:
            return False
        try:
            data = files.read(self.path)
            if data is not None and json.loads(data)["version"] > VERSION:
                raise Refusal(
                    f"{tilde(self.path)} was written by a newer turnout. "
                    "Upgrade, or set TURNOUT_OFF=1."
                )
            self.value = self.kind() if data is None else protocol.loads(data, self.kind)
        except (OSError, ValueError, KeyError, TypeError):
            raise Refusal(
                f"{tilde(self.path)} is damaged or unreadable. Delete it, then run: ctl enable"
            ) from None
        self.stamp = stamp
        return True

    @contextlib.contextmanager
    def change(self, needed: bool = True) -> Iterator[T]:
        """Saves what the block does to the value.

        If that fails and the change is not `needed` on disk, it holds for this process alone.
        """
        with contextlib.ExitStack() as stack:
            failure: OSError | None = None
            try:
                stack.enter_context(files.locked(f"{self.path}.lock", 10 if needed else 0.05))
            except OSError as error:
                failure = error
            self.refresh()
            yield self.value
            try:
                if failure:
                    raise failure
                files.write(self.path, protocol.dumps(self.value).encode())
            except OSError:
                if needed:
                    raise


def install(places: Places) -> Record[Install]:
    return Record(f"{places['data']}/install.json", Install)


def accounts(places: Places) -> Record[AccountRecords]:
    return Record(f"{places['state']}/accounts.json", AccountRecords)


def bound_dirs(places: Places) -> Record[BoundDirs]:
    return Record(f"{places['state']}/bindings.json", BoundDirs)
