"""The list of accounts. Keeping it current costs one read and a few stats for each request."""

import itertools
import os
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from controld import colours, protocol, system
from controld.accounts import discovery, links
from controld.accounts.bindings import Bindings
from controld.model import STANDARD, Account, AccountEntry, Config, Pool
from controld.providers import PROVIDERS, disk
from controld.providers.interface import Provider
from controld.rules import names
from controld.spelling import fold
from controld.store import config, records
from controld.store.places import Places
from controld.store.records import AccountRecord
from controld.text import tilde
from shim import Refusal, marks


def users_value(provider: Provider, env: Mapping[str, str]) -> str | None:
    """The provider's variable, unless a launch or the shell hook set it."""
    if marks.set_by_hook(env, provider.variable) or env.get(provider.variable) == marks.BLOCKED:
        return None
    return protocol.own_value(env, provider.name, provider.variable)


class Registry:
    def __init__(self, places: Places) -> None:
        self.places, self.home = places, places["home"]
        self.install, self.records = records.install(places), records.accounts(places)
        self.config, self.bindings = Config(), Bindings({}, places)
        self.accounts: dict[str, dict[str, Account]] = {}  # By provider and folded name.
        self.by_key: dict[str, Account] = {}
        self.pools: dict[str, Pool] = {}  # By account key.
        self.unlisted: list[Account] = []  # Dirs that become accounts once someone signs in there.
        self.mentioned: set[tuple[str, str]] = set()  # Providers and names in the config.
        self.text: bytes | None = None
        self.home_stamp: system.Stamp | None = None
        # By provider, the names in the home that may be its config dirs.
        self.entries: dict[str, list[str]] = {}
        self.outdated = True

    def refresh(self) -> "Registry":
        # The whole text is compared, because two edits can share a size and a time.
        text = config.load(self.places["config"])
        if text != self.text:
            self.config = config.parse(text, self.places["config"], self.home, PROVIDERS)
            self.bindings = Bindings(self.config.bindings, self.places)
            self.text, self.outdated = text, True
            self.mentioned = {(provider, fold(name)) for provider, name, _ in self.config.uses()}
            for provider, listed in self.config.accounts.items():
                self.mentioned.update((provider, fold(name)) for name in listed)
        self.outdated |= self.install.refresh()
        self.outdated |= self.records.refresh()
        stamp = system.stamp(self.home)
        if stamp != self.home_stamp:
            found = disk.names_in(self.home)
            entries = {
                name: discovery.in_home(provider, found) for name, provider in PROVIDERS.items()
            }
            self.outdated |= entries != self.entries
            self.entries, self.home_stamp = entries, system.settled(stamp)
        if self.outdated or any(PROVIDERS[a.provider].profile.signed_in(a) for a in self.unlisted):
            self.rebuild()
        return self

    def record_of(self, account: Account) -> AccountRecord:
        return self.records.value.dirs.get(account.key) or AccountRecord()

    def at(self, provider: Provider, name: str, directory: str) -> Account:
        """The account in this dir.

        Its variable keeps the spelling that it was first used with, because on macOS the name of
        its keychain entry is derived from those bytes.
        """
        account = Account(provider.name, name, directory, os.path.realpath(directory), directory)
        if directory == provider.standard_in(self.home):
            return replace(account, value=None)
        first = self.record_of(account).value
        respelt = first and first != directory and os.path.realpath(first) == account.real
        return replace(account, value=first) if respelt else account

    def standard(self, provider: Provider) -> Account:
        if value := self.install.value.standard.get(provider.name):
            return replace(self.at(provider, STANDARD, os.path.normpath(value)), value=value)
        return self.at(provider, STANDARD, provider.standard_in(self.home))

    def chosen_dir(self, provider: Provider, env: Mapping[str, str]) -> str | None:
        """The provider's variable, unless turnout set it or it was exported at `ctl enable`."""
        value = users_value(provider, env)
        return value if value != self.install.value.standard.get(provider.name) else None

    def configured(self, provider: Provider) -> list[Account]:
        entries = {STANDARD: AccountEntry()}
        for name, entry in self.config.accounts.get(provider.name, {}).items():
            entries[STANDARD if fold(name) == STANDARD else name] = entry
        found: dict[str, Account] = {}
        for name, entry in entries.items():
            account = self.at(provider, name, entry.dir) if entry.dir else self.standard(provider)
            if twin := found.get(account.real):
                path = tilde(self.places["config"])
                raise Refusal(
                    f"{path}: {name} has the dir of {twin.name}. Delete one of them there."
                )
            found[account.real] = replace(account, share=entry.share, source=entry.source)
        return links.with_history_peers(list(found.values()))

    def discovered(self, provider: Provider, listed: list[Account]) -> list[Account]:
        """The accounts that the config does not list, as yet without names."""
        dirs = [f"{self.home}/{name}" for name in self.entries.get(provider.name, ())]
        for key, seen in self.records.value.dirs.items():
            if key.startswith(f"{provider.name}:") and seen.launched and seen.value:
                dirs.append(seen.value)
        known = {account.real for account in listed}
        known.update(map(os.path.realpath, self.config.removed))
        listed_dirs = {account.dir for account in listed}
        found: list[Account] = []
        for directory in map(os.path.normpath, dirs):
            if directory in listed_dirs or not discovery.is_own(provider, directory, self.home):
                continue
            account = self.at(provider, "", directory)
            if account.real not in known:
                known.add(account.real)
                seen = self.record_of(account)
                group = found if seen.name or provider.profile.signed_in(account) else self.unlisted
                group.append(replace(account, adopted=seen.launched))
        return found

    def with_names(
        self, provider: Provider, found: list[Account], listed: list[Account]
    ) -> Iterator[Account]:
        """Names the discovered accounts. Each keeps its name, unless the config has taken it."""
        taken = {fold(account.name) for account in listed} | self.config.pools.keys()
        for account in sorted(found, key=lambda each: not self.record_of(each).name):
            name = self.record_of(account).name
            if not name or fold(name) in taken:
                name = names.unused(discovery.wishes(provider, account), taken)
            taken.add(fold(name))
            yield replace(account, name=name)

    def rebuild(self) -> None:
        self.unlisted, everyone = [], []
        for provider in PROVIDERS.values():
            listed = self.configured(provider)
            everyone += [
                *listed,
                *self.with_names(provider, self.discovered(provider, listed), listed),
            ]
        if any(self.record_of(account).name != account.name for account in everyone):
            self.remember(everyone)
        everyone = [
            replace(account, colour=self.record_of(account).colour or 0) for account in everyone
        ]
        self.accounts = {
            name: {fold(a.name): a for a in everyone if a.provider == name} for name in PROVIDERS
        }
        self.pools = {}
        for pool, name in itertools.product(self.config.pools.values(), PROVIDERS):
            self.pools.update((account.key, pool) for account in self.members(pool, name))
        self.by_key = {account.key: account for account in everyone}
        self.outdated = False

    def remember(self, everyone: list[Account]) -> None:
        """Records each account's name and colour. Accounts of the same name share a colour."""
        with self.records.change(needed=False) as memory:
            taken_colours = {
                fold(seen.name): seen.colour for seen in memory.dirs.values() if seen.name
            }
            fresh = itertools.count(len(taken_colours))
            for account in everyone:
                seen = memory.of(account)
                if seen.colour is None:
                    if fold(account.name) not in taken_colours:
                        taken_colours[fold(account.name)] = next(fresh) % len(colours.ACCOUNTS)
                    seen.colour = taken_colours[fold(account.name)]
                seen.name, seen.value = account.name, seen.value or account.value

    def adopt(self, provider: Provider, value: str) -> None:
        """Notes that a launch used this dir."""
        account = self.at(provider, "", os.path.normpath(value))
        listed = self.by_key.get(account.key)
        known = (listed and listed.adopted) or self.record_of(account).launched
        if known or not discovery.is_own(provider, value, self.home):
            return
        with self.records.change(needed=False) as memory:
            # Forget deleted dirs in which nobody ever signed in, or they would pile up.
            memory.dirs = {
                key: s for key, s in memory.dirs.items() if s.name or os.path.isdir(s.value or "/")
            }
            seen = memory.of(account)
            seen.launched, seen.value = True, value
        self.rebuild()

    def adopted(self, account: Account) -> bool:
        """Whether the user has shown that this dir is in use.

        Any other dir may be a backup, and probing that could sign the original out.
        """
        return account.adopted or self.referenced(account)

    def referenced(self, account: Account) -> bool:
        """Whether config.toml mentions it."""
        return account.name == STANDARD or (account.provider, fold(account.name)) in self.mentioned

    def all(self) -> list[Account]:
        return list(self.by_key.values())

    def of(self, provider: str) -> list[Account]:
        return list(self.accounts[provider].values())

    def named(self, provider: str, name: str) -> Account | None:
        return self.accounts[provider].get(fold(name))

    def has_several(self, provider: str) -> bool:
        return len(self.accounts[provider]) > 1

    def members(self, pool: Pool, provider: str) -> list[Account]:
        found = map(self.accounts[provider].get, map(fold, pool.members.get(provider, ())))
        return [account for account in found if account is not None]

    def behind(self, provider: str, name: str) -> list[Account]:
        """What a name in a binding or a default stands for: an account, or a pool's members."""
        account, pool = self.named(provider, name), self.config.pools.get(fold(name))
        if account:
            return [account]
        return self.members(pool, provider) if pool else []

    def pool_providers(self, text: str) -> dict[str, str]:
        """If the text names a pool, that name for each provider of which it has members."""
        meant, name = names.split(text, PROVIDERS)
        pool = self.config.pools.get(fold(name))
        if not pool:
            return {}
        asked = [meant] if meant else list(PROVIDERS)
        return {provider: pool.name for provider in asked if self.members(pool, provider)}

    def has_only_a_login(self, account: Account) -> bool:
        """Whether anything else that pays there is foreign to the account."""
        record, profile = self.record_of(account), PROVIDERS[account.provider].profile
        known = profile.identity(account) or record.identity
        return bool(known and known.login) and not profile.other_sign_in(account, None)

    def default(self, provider: str) -> str:
        rule = self.config.defaults.get(provider)
        name = rule.accounts[provider] if rule else STANDARD
        accounts = self.behind(provider, name)
        return accounts[0].name if accounts else name

    def is_default(self, account: Account) -> bool:
        return fold(self.default(account.provider)) == fold(account.name)

    def resolve(self, text: str) -> list[Account]:
        listed = {provider: self.of(provider) for provider in PROVIDERS}
        return names.resolve(
            text, listed, {provider: self.default(provider) for provider in listed}
        )

    def resolve_for(self, provider: str, text: str) -> Account:
        meant, name = names.split(text, PROVIDERS)
        if meant not in (None, provider):
            raise Refusal(
                f"{text} is no {PROVIDERS[provider].label} account, "
                "and work cannot change providers."
            )
        return self.resolve(f"{provider}:{name}")[0]

    def name_of(self, key: str | None) -> str | None:
        return self.by_key[key].name if key in self.by_key else None
