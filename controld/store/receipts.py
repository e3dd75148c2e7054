"""Receipts, which the shims write, and beside them the switches that the daemon has begun."""

import contextlib
import os
from typing import TypeVar

from controld import protocol
from controld.model import Receipt, Switch
from controld.store import files

VERSION = 1
WAKE = ".wake"  # A sleeping parent wakes when a file with this suffix appears beside its receipt.
T = TypeVar("T")


class Receipts:
    def __init__(self, state: str) -> None:
        self.dir = f"{state}/receipts"
        with contextlib.suppress(OSError):
            os.makedirs(state, 0o700, exist_ok=True)
            os.makedirs(self.dir, 0o700, exist_ok=True)

    def path(self, launch: str, attempt: int) -> str:
        # A name for each attempt: on ext4, renaming over a file waits for the disk.
        return f"{self.dir}/{launch}.{attempt}.json"

    def listing(self) -> tuple[list[tuple[str, int]], set[str]]:
        """The launch and attempt of each receipt, and the launches that have a stored switch."""
        try:
            names = [name.split(".") for name in os.listdir(self.dir)]
        except OSError:
            return [], set()
        receipts = [parts for parts in names if parts[2:] == ["json"] and parts[1].isdecimal()]
        attempts = sorted((launch, int(attempt)) for launch, attempt, _ in receipts)
        return attempts, {parts[0] for parts in names if parts[-1] == "switch"}

    def load(self, path: str, kind: type[T]) -> T | None:
        try:
            return protocol.loads(files.read(path) or b"", kind)
        except (OSError, ValueError):
            return None

    def read(self, launch: str, attempt: int) -> Receipt | None:
        receipt = self.load(self.path(launch, attempt), Receipt)
        fits = receipt and (receipt.version, receipt.id, receipt.attempt) == (
            VERSION,
            launch,
            attempt,
        )
        return receipt if fits else None

    def switch_path(self, launch: str, attempt: int) -> str:
        return self.path(launch, attempt) + ".switch"

    def read_switch(self, launch: str, attempt: int) -> Switch | None:
        return self.load(self.switch_path(launch, attempt), Switch)

    def write_switch(self, launch: str, attempt: int, switch: Switch) -> None:
        data = protocol.dumps(switch).encode()
        files.write(self.switch_path(launch, attempt), data, durable=False)

    def keep_draft(self, launch: str, text: str) -> None:
        """What the user had typed but not sent. It waits here for the CLI's successor."""
        files.write(f"{self.dir}/{launch}.draft", text.encode(errors="replace"), durable=False)

    def take_draft(self, launch: str) -> str:
        path = f"{self.dir}/{launch}.draft"
        draft = files.read(path)
        if draft is not None:
            files.remove(path)
        return (draft or b"").decode(errors="replace")

    def write_wake(self, launch: str, attempt: int, account_key: str) -> None:
        """The key is that of the account to go on under, or empty to leave the choice open."""
        files.write(self.path(launch, attempt) + WAKE, os.fsencode(account_key), durable=False)

    def read_wake(self, launch: str, attempt: int) -> str:
        return os.fsdecode(files.read(self.path(launch, attempt) + WAKE) or b"")

    def discard(self, launch: str, attempt: int) -> None:
        for suffix in "", ".new", ".switch", WAKE:
            files.remove(self.path(launch, attempt) + suffix)

    def discard_damaged(self, launch: str, attempt: int) -> None:
        """A crash can leave a receipt empty. One of a newer format is left as it is."""
        fields = self.load(self.path(launch, attempt), dict[str, object]) or {}
        if not isinstance(version := fields.get("version"), int) or version <= VERSION:
            self.discard(launch, attempt)
