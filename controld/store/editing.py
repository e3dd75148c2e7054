"""Changing config.toml, with the user's comments, spelling and line ends kept."""

import codecs
import contextlib
from collections.abc import Collection, Iterator
from typing import Any

import tomlkit

from controld.model import STANDARD, Account, Alerts, Binding, Pool
from controld.spelling import fold
from controld.store import config, files
from controld.store.places import Places
from controld.text import tilde
from shim import Refusal

NEW_FILE = f"""\
# turnout's accounts, defaults, bindings and pools. A change is in force at the next launch.
version = {config.VERSION}
"""


def spelling(table: Any, key: str) -> str:
    """The key in the letter case that the user wrote it in."""
    return next((str(written) for written in table if fold(written) == fold(key)), key)


def inline(values: dict[str, Any]) -> Any:
    table = tomlkit.inline_table()
    table.update(values)
    return table


class Editor:
    def __init__(self, text: str, home: str) -> None:
        self.document = tomlkit.parse(text)
        self.home = home

    def find(self, *keys: str) -> Any:
        node: Any = self.document
        for key in keys:
            node = node.get(spelling(node, key), {})
        return node

    def put(self, *keys: str, value: object) -> None:
        """Sets a value, making the tables above it. None removes it."""
        node: Any = self.document
        for depth, key in enumerate(keys[:-1], 2):
            key = spelling(node, key)
            if key not in node:
                if value is None:
                    return
                in_line = isinstance(node, tomlkit.items.InlineTable)
                # A table that holds only tables gets no header line of its own.
                holds_tables = depth < len(keys)
                node[key] = inline({}) if in_line else tomlkit.table(holds_tables)
            node = node[key]
        key = spelling(node, keys[-1])
        if value is None:
            node.pop(key, None)
        elif node.get(key) != value:
            node[key] = value

    def account(self, account: Account) -> None:
        where = ("accounts", account.provider, account.name)
        if account.name != STANDARD and not self.find(*where):
            self.put(*where, "dir", value=tilde(account.dir))
        self.put(*where, "share", value=list(account.share) or None)
        other_source = account.share and account.source != STANDARD
        self.put(*where, "from", value=account.source if other_source else None)
        self.removed(account, False)

    def removed(self, account: Account, removed: bool) -> None:
        """Lists or unlists the account's dir among those that discovery leaves alone."""
        own = account.dir, account.real
        listed = [
            item for item in self.find("removed") if config.expand(item, self.home) not in own
        ]
        if removed:
            listed.append(tilde(account.dir))
        self.put("removed", value=listed or None)

    def default(self, provider: str, name: str | None, strict: bool = False) -> None:
        value = inline({"account": name, "strict": True}) if strict else name
        self.put("defaults", provider, value=value)

    def binding(self, path: str, binding: Binding | None) -> None:
        """Sets or removes a binding. Not done with `put`, because letter case matters in a path."""
        if spelling(self.document, "bindings") not in self.document:
            self.document["bindings"] = tomlkit.table()
        table = self.find("bindings")
        key = next(
            (str(key) for key in table if config.expand(key, self.home) == path), tilde(path)
        )
        if binding is None:
            del table[key]
            return
        values = binding.accounts | ({"strict": True} if binding.strict else {})
        if key not in table:
            table[key] = inline(values)
        for written in list(table[key]):
            if fold(written) not in values:
                del table[key][written]
        for name, value in values.items():
            table[key][spelling(table[key], name)] = value

    def pool(self, pool: Pool) -> None:
        for provider, members in pool.members.items():
            self.put("pools", pool.name, provider, value=list(members) or None)
        self.put("pools", pool.name, "mode", value=pool.mode)
        threshold = int(pool.threshold) if pool.threshold % 1 == 0 else pool.threshold
        self.put("pools", pool.name, "threshold", value=threshold)
        self.put("pools", pool.name, "model_limits", value=pool.model_limits or None)

    def alerts(self, alerts: Alerts | None) -> None:
        if alerts is None:
            self.put("alerts", value=None)
            return
        self.put("alerts", "command", value=list(alerts.command))
        self.put("alerts", "on", value=None if alerts.on is None else list(alerts.on))

    def rename(self, account: Account, new: str) -> None:
        provider, old = account.provider, fold(account.name)

        def is_old(value: object) -> bool:
            return isinstance(value, str) and fold(value.strip()) == old

        def rename_in(table: Any, key: str) -> None:
            key = spelling(table, key)
            if is_old(table.get(key)):
                table[key] = new

        self.account(account)
        accounts = self.find("accounts", provider)
        entry = accounts[spelling(accounts, account.name)]
        del accounts[spelling(accounts, account.name)]
        accounts[new] = entry
        for other in accounts.values():
            rename_in(other, "from")
        rename_in(self.find("defaults"), provider)
        default = self.find("defaults", provider)
        if isinstance(default, dict):
            rename_in(default, "account")
        for binding in self.find("bindings").values():
            rename_in(binding, provider)
        for pool in self.find("pools").values():
            members = pool.get(spelling(pool, provider), [])
            for index, member in enumerate(members):
                if is_old(member):
                    members[index] = new


@contextlib.contextmanager
def edit(places: Places, providers: Collection[str]) -> Iterator[Editor]:
    """One edit at a time. A file that does not parse, before or after, is never written."""
    path, home = places["config"], places["home"]
    with files.locked(f"{places['state']}/config.lock", 30):
        before = config.load(path)
        config.parse(before, path, home, providers)
        editor = Editor(before.decode("utf-8-sig").replace("\r\n", "\n") or NEW_FILE, home)
        yield editor
        line_end = "\r\n" if b"\r\n" in before else "\n"
        text = tomlkit.dumps(editor.document).replace("\n", line_end)
        try:
            after = text.encode("utf-8-sig" if before.startswith(codecs.BOM_UTF8) else "utf-8")
        except UnicodeEncodeError:
            raise Refusal(
                "config.toml cannot hold a path that is not UTF-8. Rename that file or directory."
            ) from None
        config.parse(after, path, home, providers)
        if after != before:
            files.write(path, after)
