"""A Codex home. Only Codex can say who is signed in there, so the credential is never opened."""

import os
import tomllib
from typing import Any

from controld import system
from controld.model import Account, Identity
from controld.providers import decoding, disk
from controld.providers.codex import signin
from controld.providers.interface import Env
from controld.text import tilde

CREDENTIAL = "auth.json"
disk.CREDENTIALS.add(CREDENTIAL)


def parse_settings(data: bytes) -> dict[str, Any]:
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


def hazard(account: Account) -> str | None:
    path = settings_file(account)
    if "settings" not in account.share or not os.path.islink(path):
        return None
    forced = [key for key in settings(account) if key.startswith("forced_")]
    if not forced:
        return None
    return (
        f"the settings that {account.name} shares now have {forced[0]}, for which Codex may "
        f"delete its login. Remove that key, or the link {tilde(path)}."
    )


def trusts(account: Account, cwd: str) -> bool:
    projects = settings(account).get("projects")
    return any(
        decoding.text(projects, folder, "trust_level") == "trusted"
        for folder in system.ancestors(cwd)
    )


def onboarded(account: Account) -> bool:
    return "projects" in settings(account)


def sign_in(command: list[str], env: Env, device: bool) -> int:
    return signin.run(command, env, device)
