"""Reading config.toml. Nothing in it is skipped or guessed at: what is not understood is an error with its line."""

import os
import re
import tomllib
from collections.abc import Collection, Iterable
from typing import Any, NoReturn, TypeVar, get_args

from controld.model import STANDARD, THRESHOLD, AccountEntry, Binding, Config, Mode, Pool, ShareItem
from controld.rules import names
from controld.text import fold, tilde
from shim import Refusal

VERSION = 1
LARGEST = 16 << 20
T = TypeVar("T")
Where = tuple[str, ...]
KINDS = {
    dict: "a table",
    list: "a list",
    str: "text in quotes",
    bool: "true or false",
    int: "a whole number",
}


def expand(path: str, home: str) -> str:
    return os.path.normpath(re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/|$)", lambda _: home, path))


class Reader:
    def __init__(self, path: str, text: str, home: str, providers: Collection[str]) -> None:
        self.path, self.text, self.home, self.providers = path, text, home, providers

    def fail(self, where: Where, problem: str) -> NoReturn:
        """tomllib keeps no positions, so the line is the first on which the keys have all appeared, in order."""
        wanted, found = [fold(key) for key in where if key], 1
        for number, line in enumerate(fold(self.text).split("\n"), 1):
            while wanted and not line.lstrip().startswith("#") and wanted[0] in line:
                line, found = line.partition(wanted.pop(0))[2], number
        raise Refusal(f"{tilde(self.path)}, line {found}: {problem}")

    def typed(self, value: object, kind: type[T], where: Where) -> T:
        if type(value) is not kind:
            self.fail(where, f"{'.'.join(where)} must be {KINDS[kind]}.")
        return value

    def word(self, text: object, allowed: Iterable[str], where: Where, what: str) -> Any:
        word = fold(self.typed(text, str, where)).strip()
        if word not in allowed:
            import difflib

            close = difflib.get_close_matches(word, allowed, 1)
            remedy = f'Did you mean "{close[0]}"?' if close else f"Use: {', '.join(allowed)}."
            self.fail(where, f'unknown {what} "{text}". {remedy}')
        return word

    def items(self, value: object, where: Where) -> dict[str, Any]:
        table, seen = self.typed(value, dict, where), set()
        for key in table:
            if fold(key) in seen:
                self.fail(
                    (*where, key), f'"{key}" is there twice, in different letter case. Keep one.'
                )
            seen.add(fold(key))
        return table

    def table(self, value: object, keys: Collection[str], where: Where) -> dict[str, Any]:
        return {
            self.word(key, keys, (*where, key), "key"): item
            for key, item in self.items(value, where).items()
        }

    def name(self, value: object, where: Where) -> str:
        name = self.typed(value, str, where).strip()
        if reason := names.objection(name):
            self.fail(where, f'"{name}" cannot be a name: {reason}.')
        return name

    def directory(self, value: object, where: Where) -> str:
        path = expand(self.typed(value, str, where), self.home)
        if not os.path.isabs(path) or "\0" in path:
            self.fail(where, f'"{value}" is no full path. Begin it with / or ~/.')
        return path

    def entry(self, value: object, where: Where) -> AccountEntry:
        table = self.table(value, ("dir", "share", "from"), where)
        if ("dir" in table) == (fold(where[-1]) == STANDARD):
            self.fail(
                where,
                f'every account has a dir = "...", but for {STANDARD}, whose dir is the CLI\'s own.',
            )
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
        table = (
            {"account": value}
            if isinstance(value, str)
            else self.table(value, ("account", "strict"), where)
        )
        return Binding(
            {provider: self.name(table.get("account"), (*where, "account"))},
            self.strict(table, where),
        )

    def bindings(self, value: object) -> dict[str, Binding]:
        bindings, keys = {}, (*self.providers, "strict")
        for key, item in self.typed(value, dict, ("bindings",)).items():
            where = ("bindings", key)
            table, path = self.table(item, keys, where), self.directory(key, where)
            if path in bindings:
                self.fail(where, f"{key} is bound twice, in two spellings. Keep one.")
            strict = self.strict(table, where)
            accounts = {
                provider: self.name(name, (*where, provider)) for provider, name in table.items()
            }
            bindings[path] = Binding(accounts, strict)
        return bindings

    def pools(self, value: object) -> dict[str, Pool]:
        pools, pooled = {}, set()
        for name, item in self.items(value, ("pools",)).items():
            where = ("pools", name)
            table = self.table(item, (*self.providers, "mode", "threshold"), where)
            mode = self.word(table.pop("mode", "offer"), get_args(Mode), (*where, "mode"), "mode")
            threshold = table.pop("threshold", THRESHOLD)
            if type(threshold) not in (int, float) or not 1 <= threshold <= 100:
                self.fail((*where, "threshold"), "the threshold must be a number from 1 to 100.")
            members = {}
            for provider, listed in table.items():
                at = (*where, provider)
                members[provider] = tuple(
                    self.name(member, at) for member in self.typed(listed, list, at)
                )
                for member in members[provider]:
                    if (provider, fold(member)) in pooled:
                        self.fail(
                            at, f"{member} is pooled twice. An account can be in one pool, once."
                        )
                    pooled.add((provider, fold(member)))
            pools[fold(name)] = Pool(self.name(name, where), members, mode, threshold)
        return pools

    def config(self, document: dict[str, Any]) -> Config:
        version = next(
            (value for key, value in document.items() if fold(key) == "version"), VERSION
        )
        if self.typed(version, int, ("version",)) != VERSION:
            self.fail(
                ("version",),
                f"format {version} is not one that this turnout reads. Upgrade turnout.",
            )
        top = self.table(
            document, ("version", "accounts", "defaults", "bindings", "pools", "removed"), ()
        )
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
        )


def load(path: str) -> bytes:
    try:
        with open(path, "rb", 0) as file:
            if os.fstat(file.fileno()).st_size > LARGEST:
                raise Refusal(
                    f"{tilde(path)} is larger than {LARGEST >> 20} MiB. Is it the right file?"
                )
            if data := file.read():
                return data
            # What a failed or unfinished save leaves. Taken for "no bindings", it would put launches on the default.
            raise Refusal(f"{tilde(path)} is empty. Restore it, or delete it to start afresh.")
    except OSError as error:
        # A link whose target is gone once held bindings, and must not read as "none".
        if isinstance(error, FileNotFoundError) and not os.path.islink(path):
            return b""
        raise Refusal(
            f"cannot read {tilde(path)}: {error.strerror}. Mend it, or set TURNOUT_OFF=1."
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
            f"{tilde(path)} is not valid TOML: {problem}. Mend that line, or set TURNOUT_OFF=1."
        ) from None
    return Reader(path, text, home, providers).config(document)
