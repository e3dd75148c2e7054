"""Claude's marketplaces and plugins: read from its records, and changed by its own commands."""

import json

from controld.model import Account
from controld.providers import decoding, disk, plugins
from controld.providers.sharing import Edit, Setting


def source_arguments(source: object) -> list[str] | None:
    kind, ref = decoding.text(source, "source"), decoding.text(source, "ref")
    if kind in ("directory", "file"):
        address = decoding.text(source, "path")
    elif kind in ("github", "git", "url") and not decoding.dig(source, "headers"):
        address = decoding.text(source, "repo") or decoding.text(source, "url")
    else:
        address = None
    if not address:
        return None
    sparse = [str(path) for path in decoding.sequence(source, "sparsePaths")]
    return [f"{address}#{ref}" if ref else address, *(["--sparse", *sparse] if sparse else [])]


def installed(account: Account) -> list[Setting]:
    """Only the user's scope counts. A project's plugins are declared in the project."""
    markets = disk.parse_strictly(f"{account.dir}/plugins/known_marketplaces.json", json.loads)
    record = disk.parse_strictly(f"{account.dir}/plugins/installed_plugins.json", json.loads)
    found = [
        plugins.marketplace(name, source_arguments(decoding.dig(market, "source")))
        for name, market in decoding.mapping(markets).items()
    ]
    for name, installs in decoding.mapping(record, "plugins").items():
        for install in decoding.sequence(installs):
            if decoding.text(install, "scope") == "user":
                found.append(plugins.plugin(name, decoding.text(install, "version")))
    return found


def command(edit: Edit) -> list[str]:
    """It never passes --yes, which would accept a command that the marketplace wants to run."""
    if edit.setting.kind == plugins.MARKETPLACE:
        return plugins.marketplace_command(edit)
    verbs = {"add": ["install"], "change": ["update"], "remove": ["uninstall", "--keep-data"]}
    return ["plugin", *verbs[edit.verb], edit.setting.name]


def refresh(marketplace: Setting) -> list[str] | None:
    return ["plugin", "marketplace", "update", marketplace.name]
