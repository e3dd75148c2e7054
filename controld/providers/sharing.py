"""What turnout needs to know of a CLI in order to give one account the set-up of another.

Files that can be shared whole are linked. What lies inside a file that also holds an account's
own state is copied, one setting at a time.
"""

import functools
import json
from collections.abc import Callable, Iterable, MutableMapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, Protocol

from msgspec import Struct

from controld.model import Account, ShareItem

Key = tuple[str, ...]
Verb = Literal["add", "change", "remove"]
PLUGINS = "plugins"  # Stands for the file of a setting that only the CLI's own commands write.


class Setting(Struct, frozen=True, kw_only=True, dict=True):
    """One thing that can be copied: an MCP server, a preference, a permission rule or a plugin."""

    item: ShareItem
    file: str  # The name of a SettingsFile, or PLUGINS.
    path: Key  # The keys that lead to it in that file.
    value: Any  # It may hold a secret, so it is never shown.
    kind: str  # What a message calls it, such as "MCP server".
    name: str = ""
    folder: str | None = None  # The project to which it is confined.
    in_list: bool = False  # It is one entry of the list at `path`.
    compared: Any = None  # The value without what the CLI may respell, where that differs.
    revision: str | None = None  # A plugin's version, which each account may update by itself.
    replaceable: bool = False  # turnout wrote it, so it is not the account's own choice.
    when_removed: Any = None  # What is written in its place, if it is not simply deleted.

    # The part of the value that changes only at `ctl sync`, unless the change is `harmless`.
    guarded: Any = None
    harmless: Verb | None = None
    secret: bool = False  # It travels only once the user has confirmed it by name.
    objection: str | None = None  # Why it never travels.
    sign_in: tuple[str, ...] = ()  # The CLI's arguments for a sign-in that it may need.

    group: str | None = None  # Settings that override each other, and so make one choice.
    overrides: tuple[Key, ...] = ()  # Servers of its name that it would hide or switch off.
    needs: Key | None = None  # A plugin's marketplace.
    follows: Key | None = None  # The plugin that this setting switches off.

    @property
    def key(self) -> Key:
        entry = (self.value,) if self.in_list else ()
        return (self.file, *self.path, *entry)

    @functools.cached_property
    def content(self) -> str:
        """Equal for two settings that say the same."""
        value = self.value if self.compared is None else self.compared
        return json.dumps(value, sort_keys=True, default=str)


class Edit(Struct, frozen=True):
    verb: Verb
    setting: Setting


class SettingsFile(Struct, frozen=True):
    """A file of one account that holds settings which can be copied."""

    name: str
    path: str
    # These two raise ValueError for a file that they do not understand.
    parse: Callable[[bytes], list[Setting]]
    edit: Callable[[bytes | None, Sequence[Edit]], bytes]
    lock: Callable[[str], AbstractContextManager[object]]  # The CLI's own, where it has one.


class Plugins(Protocol):
    def installed(self, account: Account) -> list[Setting]:
        """Its marketplaces, and then its plugins."""

    def refresh(self, marketplace: Setting) -> list[str] | None:
        """The CLI's arguments that fetch a marketplace's newest catalogue, if it needs that."""

    def command(self, edit: Edit) -> list[str]:
        """The CLI's arguments that make this edit."""


class Sharing(Protocol):
    def items(self) -> dict[ShareItem, str]:
        """What this CLI has to share, each with a few words on what it carries."""

    def entries(self, item: ShareItem) -> tuple[str, ...]:
        """What is linked. A folder ends in a slash. The first of `settings` is the main file."""

    def objection(self, item: ShareItem, source: Account, target: Account) -> str | None:
        """Why this item must not be shared between the two."""

    def files(self, account: Account) -> list[SettingsFile]: ...

    def plugins(self) -> Plugins: ...

    def unlocked_writers(self, account: Account) -> list[int]:
        """The processes that may write its settings at any moment, and take no lock."""

    def with_memory(
        self, args: list[str], account: Account, source: Account, cwd: str
    ) -> list[str]:
        """The same call, using the source's project memory. Refuses where it cannot say that."""

    def with_footer(self, args: list[str], account: Account, state_dir: str) -> list[str]:
        """The same terminal call, with turnout's footer, if that is given per launch."""

    def trust_dialog(self) -> "TrustDialog": ...


class TrustDialog(Struct, frozen=True):
    """How to open a CLI so that it asks whether to trust the folder, and starts no turn."""

    args: list[str]
    env: dict[str, str]
    afterwards: str  # What the user must do once they have answered.
    remembers_home: bool


def apply_edits(
    document: MutableMapping[str, Any],
    edits: Iterable[Edit],
    new_table: Callable[[MutableMapping[str, Any]], Any] = lambda parent: {},
) -> None:
    """Changes a parsed JSON or TOML document in place."""
    for edit in edits:
        setting = edit.setting
        *parents, last = setting.path
        table = document
        for key in parents:
            if table.get(key) is None:
                table[key] = new_table(table)
            table = table[key]
            if not isinstance(table, MutableMapping):
                raise ValueError(f"{key} is not a table")
        if setting.in_list:
            entries = table.get(last) or []
            if not isinstance(entries, list):
                raise ValueError(f"{last} is not a list")
            others = [entry for entry in entries if entry != setting.value]
            table[last] = others if edit.verb == "remove" else [*others, setting.value]
        elif edit.verb != "remove":
            table[last] = setting.value
        elif setting.when_removed is not None:
            table[last] = setting.when_removed
        else:
            table.pop(last, None)
