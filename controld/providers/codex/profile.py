"""A Codex home. Only Codex can say who is signed in there, so the credential is never opened."""

import functools
import os
import tomllib
from typing import Any

from controld.model import Account, Identity
from controld.providers import decoding, disk, repositories
from controld.providers.interface import Env
from controld.text import tilde

CREDENTIAL = "auth.json"
disk.CREDENTIALS.add(CREDENTIAL)
BINDING_KEYS = ("forced_", "cli_auth_credentials_store", "sqlite_home")


@functools.lru_cache(maxsize=4)
def parse_settings(data: bytes) -> dict[str, Any]:
    """One config is read for several purposes in a row, so no caller may change the result."""
    return tomllib.loads(data.decode("utf-8-sig"))


_settings = disk.Cached(parse_settings)


def settings_file(account: Account) -> str:
    return f"{account.dir}/config.toml"


def settings(account: Account) -> dict[str, Any]:
    return _settings(settings_file(account)) or {}


def credential(account: Account) -> str:
    return f"{account.dir}/{CREDENTIAL}"


def identity(account: Account) -> Identity | None:
    return None


def signed_in(account: Account) -> bool | None:
    if os.path.exists(credential(account)):
        return True
    layers = settings(account), _settings("/etc/codex/config.toml") or {}
    stores = [layer.get("cli_auth_credentials_store", "file") for layer in layers]
    # Only Codex may look into a keyring.
    return False if all(store == "file" for store in stores) else None


def other_sign_in(account: Account, cwd: str | None) -> bool:
    own = settings(account)
    profiles = any(name.endswith(".config.toml") for name in disk.names_in(account.dir))
    return own.get("model_provider", "openai") != "openai" or "model_providers" in own or profiles


def machine_sign_in() -> bool:
    return False


def login_bindings(config: dict[str, Any]) -> list[str]:
    """The names of the settings that tie an account to one login, or make something else pay."""
    profiles = map(decoding.mapping, decoding.mapping(config, "profiles").values())
    found = [key for table in (config, *profiles) for key in table if key.startswith(BINDING_KEYS)]
    if config.get("model_provider", "openai") != "openai":
        found.append("model_provider")
    return found


def hazard(account: Account) -> str | None:
    if "settings" not in account.share:
        return None
    path, bindings = settings_file(account), login_bindings(settings(account))
    if not bindings or not os.path.islink(path):
        return None
    forced = [key for key in bindings if key.startswith("forced_")]
    if forced:
        danger = f"{forced[0]}, for which Codex may delete its login"
    else:
        danger = f"{bindings[0]}, which would not keep it to its own login and sessions"
    return (
        f"the settings that {account.name} shares now have {danger}. "
        f"Remove that key from {tilde(os.path.realpath(path))}, or the link {tilde(path)}."
    )


def trusts(account: Account, cwd: str) -> bool:
    """Whether Codex starts here without a dialog. No trust passes down from a parent folder."""
    projects, directory = settings(account).get("projects"), os.path.realpath(cwd)
    checkout = repositories.checkout_root(directory, needs_head=True)
    roots = (checkout, repositories.main_root(checkout)) if checkout else ()
    for folder in directory, *roots:
        level = decoding.text(projects, folder, "trust_level")
        if level:
            return level == "trusted"
    # Outside Git, Codex asks only where the folder has a config of its own. In the home folder,
    # the standard account's config counts as that for every other account.
    config_dir = os.path.realpath(f"{directory}/.codex")
    has_config = config_dir != account.real and os.path.exists(f"{config_dir}/config.toml")
    return not checkout and not has_config


def onboarded(account: Account) -> bool:
    return "projects" in settings(account)


def sign_in(command: list[str], env: Env, device: bool) -> int:
    from controld.providers.codex import signin  # Its imports would slow every `ctl sync`.

    return signin.run(command, env, device)
