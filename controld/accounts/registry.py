"""The list of accounts, kept current at the cost of one read and a few stats for each question."""

import itertools
import os
import time

from msgspec.structs import replace

from controld import system
from controld.accounts import discovery
from controld.accounts.bindings import Bindings
from controld.model import STANDARD, Account, Config, Entry, Pool
from controld.providers import PROVIDERS, reading
from controld.providers.interface import Provider
from controld.rules import names
from controld.store import config, records
from controld.store.places import Places
from controld.store.records import Seen
from controld.words import fold, tilde
from shim import Refusal

COLOURS = 10


class Registry:
    def __init__(self, places: Places) -> None:
        self.places, self.home = places, places["home"]
        self.install, self.memory = records.install(places), records.memory(places)
        self.config, self.bindings = Config(), Bindings({})
        self.accounts: dict[str, dict[str, Account]] = {}  # By provider and folded name.
        self.by_key: dict[str, Account] = {}
        self.pools: dict[str, Pool] = {}  # By account key.
        self.unlisted: list[Account] = []  # Dirs that become accounts once someone signs in there.
        self.mentioned: set[tuple[str, str]] = set()
        self.text: bytes | None = None
        self.home_stamp: system.Stamp | None = None
        self.entries: list[str] = []
        self.outdated = True

    def refresh(self) -> "Registry":
        # The whole text is compared, because two edits can share a size and a time.
        if (text := config.load(self.places["config"])) != self.text:
            self.config = config.parse(text, self.places["config"], self.home, PROVIDERS)
            self.text, self.bindings, self.outdated = text, Bindings(self.config.bindings), True
            self.mentioned = {(provider, fold(name)) for provider, name, _ in self.config.uses()}
            self.mentioned |= {
                (provider, fold(name)) for provider, entries in self.config.accounts.items() for name in entries
            }
        self.outdated |= self.install.refresh()
        self.outdated |= self.memory.refresh()
        if (stamp := system.stamp(self.home)) != self.home_stamp:
            prefixes = tuple(provider.standard_dir for provider in PROVIDERS.values())
            entries = sorted(n for n in reading.names_in(self.home) if n.startswith(prefixes) and ".json" not in n)
            self.outdated |= entries != self.entries
            # A second change within one tick of the file system's clock would go unseen.
            self.entries, self.home_stamp = entries, stamp if stamp and time.time_ns() - stamp[0] > 2e7 else None
        if self.outdated or any(PROVIDERS[a.provider].profile.signed_in(a) for a in self.unlisted):
            self.rebuild()
        return self

    def seen(self, account: Account) -> Seen:
        return self.memory.value.dirs.get(account.key) or Seen()

    def at(self, provider: Provider, name: str, directory: str) -> Account:
        """The account in this dir. It keeps the bytes that it was first used with: a keychain entry follows them."""
        account = Account(provider.name, name, directory, os.path.realpath(directory), directory)
        if directory == f"{self.home}/{provider.standard_dir}":
            return replace(account, value=None)
        first = self.seen(account).value
        return (
            replace(account, value=first)
            if first and first != directory and os.path.realpath(first) == account.real
            else account
        )

    def standard(self, provider: Provider) -> Account:
        if value := self.install.value.standard.get(provider.name):
            return replace(self.at(provider, STANDARD, os.path.normpath(value)), value=value)
        return self.at(provider, STANDARD, f"{self.home}/{provider.standard_dir}")

    def configured(self, provider: Provider) -> list[Account]:
        entries = {STANDARD: Entry()}
        entries |= {
            STANDARD if fold(name) == STANDARD else name: e
            for name, e in self.config.accounts.get(provider.name, {}).items()
        }
        found: dict[str, Account] = {}
        for name, entry in entries.items():
            account = self.at(provider, name, entry.dir) if entry.dir else self.standard(provider)
            if twin := found.get(account.real):
                raise Refusal(
                    f"{tilde(self.places['config'])}: {name} has the dir of {twin.name}. Delete one of them there."
                )
            found[account.real] = replace(account, share=entry.share, source=entry.source)
        return list(found.values())

    def discovered(self, provider: Provider, listed: list[Account]) -> list[Account]:
        launched = [
            s.value
            for key, s in self.memory.value.dirs.items()
            if key.startswith(f"{provider.name}:") and s.launched and s.value
        ]
        dirs = [
            f"{self.home}/{provider.standard_dir}",
            *discovery.in_home(provider, self.home, self.entries),
            *launched,
        ]
        known = {account.real for account in listed} | set(map(os.path.realpath, self.config.removed))
        spelt = {account.dir for account in listed}
        found: list[Account] = []
        for directory in map(os.path.normpath, dirs):
            if directory in spelt or not discovery.is_own(provider, directory, self.home):
                continue
            if (account := self.at(provider, "", directory)).real not in known:
                known.add(account.real)
                seen = self.seen(account)
                (found if seen.name or provider.profile.signed_in(account) else self.unlisted).append(
                    replace(account, adopted=seen.launched)
                )
        taken = [account.name for account in listed] + [pool.name for pool in self.config.pools.values()]
        named = []
        for account in sorted(found, key=lambda each: not self.seen(each).name):
            earlier = self.seen(account).name
            keeps = earlier and fold(earlier) not in map(fold, taken)
            taken.append(earlier if earlier and keeps else names.unused(discovery.wishes(provider, account), taken))
            named.append(replace(account, name=taken[-1]))
        return named

    def rebuild(self) -> None:
        self.unlisted, everyone = [], []
        for provider in PROVIDERS.values():
            listed = self.configured(provider)
            everyone += listed + self.discovered(provider, listed)
        if any(self.seen(account).name != account.name for account in everyone):
            self.remember(everyone)
        everyone = [replace(account, colour=self.seen(account).colour or 0) for account in everyone]
        self.accounts = {name: {fold(a.name): a for a in everyone if a.provider == name} for name in PROVIDERS}
        self.pools = {
            a.key: pool for pool in self.config.pools.values() for name in PROVIDERS for a in self.members(pool, name)
        }
        self.by_key = {account.key: account for account in everyone}
        self.outdated = False

    def remember(self, everyone: list[Account]) -> None:
        """Gives each new account its name and its colour for life. Namesakes get the same colour."""
        with self.memory.change(needed=False) as memory:
            colours = {fold(seen.name): seen.colour for seen in memory.dirs.values() if seen.name}
            fresh = itertools.count(len(colours))
            for account in everyone:
                seen = memory.dirs.setdefault(account.key, Seen())
                if seen.colour is None:
                    if fold(account.name) not in colours:
                        colours[fold(account.name)] = next(fresh) % COLOURS
                    seen.colour = colours[fold(account.name)]
                seen.name, seen.value = account.name, seen.value or account.value

    def adopt(self, provider: Provider, value: str) -> None:
        """Notes that a launch used this dir."""
        account = self.at(provider, "", os.path.normpath(value))
        listed = self.by_key.get(account.key)
        if (
            (listed and listed.adopted)
            or self.seen(account).launched
            or not discovery.is_own(provider, value, self.home)
        ):
            return
        with self.memory.change(needed=False) as memory:
            for key in [
                key for key, seen in memory.dirs.items() if not seen.name and not os.path.isdir(seen.value or "/")
            ]:
                del memory.dirs[key]
            seen = memory.dirs.setdefault(account.key, Seen())
            seen.launched, seen.value = True, value
        self.rebuild()

    def adopted(self, account: Account) -> bool:
        """Whether the user has shown that this dir is in use. Any other may be a backup, which must not be probed."""
        return account.adopted or self.referenced(account)

    def referenced(self, account: Account) -> bool:
        """Whether config.toml speaks of it."""
        return account.name == STANDARD or (account.provider, fold(account.name)) in self.mentioned

    def all(self) -> list[Account]:
        return list(self.by_key.values())

    def several(self, provider: str) -> bool:
        return len(self.accounts[provider]) > 1

    def members(self, pool: Pool, provider: str) -> list[Account]:
        known = self.accounts[provider]
        return [known[fold(name)] for name in pool.members.get(provider, ()) if fold(name) in known]

    def default(self, provider: str) -> str:
        rule = self.config.defaults.get(provider)
        return rule.accounts[provider] if rule else STANDARD

    def resolve(self, text: str) -> list[Account]:
        listed = {provider: list(accounts.values()) for provider, accounts in self.accounts.items()}
        return names.resolve(text, listed, {provider: self.default(provider) for provider in listed})

    def resolve_for(self, provider: str, text: str) -> Account:
        if names.split(text, PROVIDERS)[0] not in (None, provider):
            raise Refusal(f"{text} is no {PROVIDERS[provider].label} account, and work cannot change providers.")
        return self.resolve(f"{provider}:{names.split(text, PROVIDERS)[1]}")[0]

    def name_of(self, key: str | None) -> str | None:
        return self.by_key[key].name if key in self.by_key else None
