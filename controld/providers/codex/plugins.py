"""Codex's marketplaces and plugins: read from its config, and changed by its own commands."""

from controld import system
from controld.model import Account
from controld.providers import decoding, disk, plugins
from controld.providers.codex import profile
from controld.providers.sharing import Edit, Setting


def source_arguments(market: object) -> list[str] | None:
    address, ref = decoding.text(market, "source"), decoding.text(market, "ref")
    if not address:
        return None
    words = [address, *(["--ref", ref] if ref else [])]
    for path in decoding.sequence(market, "sparse_paths"):
        words += ["--sparse", str(path)]
    return words


def installed(account: Account) -> list[Setting]:
    """A plugin needs its files too, which an account that only links the config does not have."""
    config = disk.parse_strictly(profile.settings_file(account), profile.parse_settings)
    found = [
        plugins.marketplace(name, source_arguments(market))
        for name, market in decoding.mapping(config, "marketplaces").items()
    ]
    for name in decoding.mapping(config, "plugins"):
        short_name, _, market = name.rpartition("@")
        cache = f"{account.dir}/plugins/cache/{market}/{short_name}"
        versions = [(system.modified(f"{cache}/{each}"), each) for each in disk.names_in(cache)]
        if versions:
            found.append(plugins.plugin(name, max(versions)[1]))
    return found


def command(edit: Edit) -> list[str]:
    if edit.setting.kind == plugins.MARKETPLACE:
        return plugins.marketplace_command(edit)
    # Adding a plugin again updates it.
    return ["plugin", "remove" if edit.verb == "remove" else "add", edit.setting.name]


def refresh(marketplace: Setting) -> list[str] | None:
    is_local = not marketplace.value or marketplace.value[0].startswith("/")
    return None if is_local else ["plugin", "marketplace", "upgrade", marketplace.name]
