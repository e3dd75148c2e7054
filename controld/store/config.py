"""Reading config.toml.

Nothing in it is skipped or guessed at: what is not understood is an error that names its line.
"""

import os
import re
import tomllib
from collections.abc import Collection, Iterable
from typing import Any, NoReturn, TypeVar, get_args

from controld.model import (
    STANDARD,
    THRESHOLD,
    AccountEntry,
    Alerts,
    Binding,
    Config,
    Mode,
    Pool,
    ShareItem,
)
from controld.rules import alerts, names
from controld.spelling import fold
from controld.text import tilde
from shim import Refusal

VERSION = 1
LARGEST = 16 << 20  # Bytes.
TOP_KEYS = (
    "version",
    "accounts",
    "defaults",
    "bindings",
    "pools",
    "removed",
    "switchable",
    "alerts",
)
T = TypeVar("T")
Where = tuple[str, ...]  # The keys that lead to a value.
TYPE_NAMES = {
    dict: "a table",
    list: "a list",
    str: "text in quotes",
    bool: "true or false",
    int: "a whole number",
}


def expand(path: str, home: str) -> str:
    return os.path.normpath(re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/|$)", lambda _: home, path))


class Reader:
    """Checks a parsed document, value by value, and builds the Config from it."""

    def __init__(self, path: str, text: str, home: str, providers: Collection[str]) -> None:
        self.path = path
        self.text = text
        self.home = home
        self.providers = providers

    def line_of(self, where: Where) -> int:
        """tomllib keeps no positions, so this finds the keys in the text, one after the other."""
        wanted = [fold(key) for key in where if key]
        found = 1
        for number, line in enumerate(fold(self.text).split("\n"), 1):
            if line.lstrip().startswith("#"):
                continue
            while wanted and wanted[0] in line:
                _, _, line = line.partition(wanted.pop(0))
                found = number
        return found

    def fail(self, where: Where, problem: str) -> NoReturn:
        raise Refusal(f"{tilde(self.path)}, line {self.line_of(where)}: {problem}")

    def typed(self, value: object, kind: type[T], where: Where) -> T:
        if type(value) is not kind:
            self.fail(where, f"{'.'.join(where)} must be {TYPE_NAMES[kind]}.")
        return value

    def word(self, text: object, allowed: Iterable[str], where: Where, what: str) -> Any:
        """One of the allowed words, in any letter case."""
        word = fold(self.typed(text, str, where)).strip()
        if word not in allowed:
            import difflib

            close = difflib.get_close_matches(word, allowed, 1)
            remedy = f'Did you mean "{close[0]}"?' if close else f"Use: {', '.join(allowed)}."
            self.fail(where, f'unknown {what} "{text}". {remedy}')
        return word

    def items(self, value: object, where: Where) -> dict[str, Any]:
        """A table whose keys are the user's own names."""
        table = self.typed(value, dict, where)
        seen = set()
        for key in table:
            if fold(key) in seen:
                self.fail(
                    (*where, key), f'"{key}" is there twice, in different letter case. Keep one.'
                )
            seen.add(fold(key))
        return table

    def table(self, value: object, keys: Collection[str], where: Where) -> dict[str, Any]:
        """A table with only these keys, which come back in lower case."""
        return {
            self.word(key, keys, (*where, key), "key"): item
            for key, item in self.items(value, where).items()
        }

    def name(self, value: object, where: Where) -> str:
        name = self.typed(value, str, where).strip()
        reason = names.objection(name)
        if reason:
            self.fail(where, f'"{name}" cannot be a name: {reason}.')
        return name

    def directory(self, value: object, where: Where) -> str:
        path = expand(self.typed(value, str, where), self.home)
        if not os.path.isabs(path) or "\0" in path:
            self.fail(where, f'"{value}" is not a full path. Begin it with / or ~/.')
        return path

    def entry(self, value: object, where: Where) -> AccountEntry:
        table = self.table(value, ("dir", "share", "from"), where)
        is_standard = fold(where[-1]) == STANDARD
        if is_standard and "dir" in table:
            self.fail(where, f"{STANDARD} uses the CLI's own dir. Remove its dir line.")
        if not is_standard and "dir" not in table:
            self.fail(where, f'{where[-1]} has no dir. Add a line: dir = "..."')
        share = self.typed(table.get("share", []), list, (*where, "share"))
        return AccountEntry(
            self.directory(table["dir"], (*where, "dir")) if "dir" in table else None,
            tuple(
                self.word(item, get_args(ShareItem), (*where, "share"), "item") for item in share
            ),
            self.name(table.get("from", STANDARD), (*where, "from")),
        )

    def accounts(self, value: object, where: Where) -> dict[str, AccountEntry]:
        table = self.items(value, where)
        return {
            self.name(name, (*where, name)): self.entry(item, (*where, name))
            for name, item in table.items()
        }

    def strict(self, table: dict[str, Any], where: Where) -> bool:
        return self.typed(table.pop("strict", False), bool, (*where, "strict"))

    def default(self, provider: str, value: object, where: Where) -> Binding:
        if isinstance(value, str):
            value = {"account": value}
        table = self.table(value, ("account", "strict"), where)
        name = self.name(table.get("account"), (*where, "account"))
        return Binding({provider: name}, self.strict(table, where))

    def bindings(self, value: object) -> dict[str, Binding]:
        bindings = {}
        for key, item in self.typed(value, dict, ("bindings",)).items():
            where = ("bindings", key)
            table = self.table(item, (*self.providers, "strict"), where)
            path = self.directory(key, where)
            if path in bindings:
                self.fail(where, f"{key} is bound twice, in two spellings. Keep one.")
            strict = self.strict(table, where)
            accounts = {
                provider: self.name(name, (*where, provider)) for provider, name in table.items()
            }
            bindings[path] = Binding(accounts, strict)
        return bindings

    def pool(self, name: str, value: object) -> Pool:
        where = ("pools", name)
        table = self.table(value, (*self.providers, "mode", "threshold", "model_limits"), where)
        mode = self.word(table.pop("mode", "offer"), get_args(Mode), (*where, "mode"), "mode")
        threshold = table.pop("threshold", THRESHOLD)
        if type(threshold) not in (int, float) or not 1 <= threshold <= 100:
            self.fail((*where, "threshold"), "the threshold must be a number from 1 to 100.")
        model_limits = self.typed(table.pop("model_limits", False), bool, (*where, "model_limits"))
        members = {
            provider: self.members(listed, (*where, provider)) for provider, listed in table.items()
        }
        return Pool(self.name(name, where), members, mode, threshold, model_limits)

    def members(self, value: object, where: Where) -> tuple[str, ...]:
        return tuple(self.name(member, where) for member in self.typed(value, list, where))

    def pools(self, value: object) -> dict[str, Pool]:
        pools = {}
        pooled = set()
        for name, item in self.items(value, ("pools",)).items():
            pool = pools[fold(name)] = self.pool(name, item)
            for provider, members in pool.members.items():
                for member in members:
                    if (provider, fold(member)) in pooled:
                        problem = f"{member} is pooled twice. An account can be in one pool, once."
                        self.fail(("pools", name, provider), problem)
                    pooled.add((provider, fold(member)))
        return pools

    def alerts(self, value: object) -> Alerts:
        table = self.table(value, ("command", "on"), ("alerts",))
        command = table.get("command")
        words = command if isinstance(command, list) else []
        if not (words and words[0] and all(type(w) is str and "\0" not in w for w in words)):
            self.fail(
                ("alerts", "command"),
                "alerts.command must be a list of a program and its arguments, such as "
                '["notify-send", "turnout", "{message}"].',
            )
        if "on" not in table:
            return Alerts(tuple(words))
        where = ("alerts", "on")
        listed = self.typed(table["on"], list, where)
        kinds = [self.word(kind, alerts.KINDS, where, "kind of event") for kind in listed]
        return Alerts(tuple(words), tuple(kinds))

    def config(self, document: dict[str, Any]) -> Config:
        # The version is checked first, because a newer format may have keys that are unknown here.
        version = next(
            (value for key, value in document.items() if fold(key) == "version"), VERSION
        )
        if self.typed(version, int, ("version",)) != VERSION:
            self.fail(
                ("version",),
                f"format {version} is not one that this turnout reads. Upgrade turnout.",
            )
        top = self.table(document, TOP_KEYS, ())
        accounts = self.table(top.get("accounts", {}), self.providers, ("accounts",))
        defaults = self.table(top.get("defaults", {}), self.providers, ("defaults",))
        removed = self.typed(top.get("removed", []), list, ("removed",))
        return Config(
            {
                provider: self.accounts(value, ("accounts", provider))
                for provider, value in accounts.items()
            },
            {
                provider: self.default(provider, value, ("defaults", provider))
                for provider, value in defaults.items()
            },
            self.bindings(top.get("bindings", {})),
            self.pools(top.get("pools", {})),
            tuple(self.directory(item, ("removed",)) for item in removed),
            switchable=self.typed(top.get("switchable", True), bool, ("switchable",)),
            alerts=self.alerts(top["alerts"]) if "alerts" in top else None,
        )


def load(path: str) -> bytes:
    """The file's bytes, or none if there is no file."""
    try:
        with open(path, "rb", 0) as file:
            if os.fstat(file.fileno()).st_size > LARGEST:
                raise Refusal(
                    f"{tilde(path)} is larger than {LARGEST >> 20} MiB. Is it the right file?"
                )
            data = file.read()
            if data:
                return data
            # A failed or unfinished save leaves an empty file. Reading that as "no bindings" would
            # put launches on the default account.
            raise Refusal(f"{tilde(path)} is empty. Restore it, or delete it to start afresh.")
    except OSError as error:
        # A link whose target is gone once held bindings, and must not read as "none".
        if isinstance(error, FileNotFoundError) and not os.path.islink(path):
            return b""
        raise Refusal(
            f"cannot read {tilde(path)}: {error.strerror}. Fix it, or set TURNOUT_OFF=1."
        ) from None


def parse(data: bytes, path: str, home: str, providers: Collection[str]) -> Config:
    try:
        text = data.decode("utf-8-sig")
        document = tomllib.loads(text)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Refusal(
            f"{tilde(path)}, line {line}: this is not UTF-8. Save the file as UTF-8."
        ) from None
    except (ValueError, RecursionError) as error:
        problem = str(error).replace("at end of document", f"at line {len(text.splitlines())}")
        raise Refusal(
            f"{tilde(path)} is not valid TOML: {problem}. Fix that line, or set TURNOUT_OFF=1."
        ) from None
    return Reader(path, text, home, providers).config(document)
