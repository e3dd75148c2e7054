"""A Claude config dir. .claude.json says who is signed in, so the credential is never opened."""

import contextlib
import json
import os
import re
import sys
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from controld import system
from controld.model import Account, Identity, login_of
from controld.providers import decoding, disk, repositories
from controld.providers.interface import Env
from controld.text import tilde

T = TypeVar("T")
CREDENTIAL = ".credentials.json"
disk.CREDENTIALS.add(CREDENTIAL)
MANAGED = (
    "/etc/claude-code/managed-settings.json",
    "/Library/Application Support/ClaudeCode/managed-settings.json",
)
OTHER_SIGN_INS = (
    b"apiKeyHelper",
    b"ANTHROPIC_API_KEY",
    b"ANTHROPIC_AUTH_TOKEN",
    b"CLAUDE_CODE_OAUTH_TOKEN",
    b"CLAUDE_CODE_USE_",
)
BINDING_KEYS = (
    "forceLoginMethod",
    "forceLoginOrgUUID",
    "apiKeyHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
)
# The beginnings of the names of variables that replace the login, or send it elsewhere.
BINDING_VARIABLES = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH",
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_PROFILE",
    "ANTHROPIC_FEDERATION",
    "ANTHROPIC_IDENTITY_TOKEN",
    "CLAUDE_CODE_API_KEY_FILE",
    "CLAUDE_CODE_OAUTH",
    "CLAUDE_CODE_USE_ANTHROPIC",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_GATEWAY",
    "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_SECURESTORAGE",
)
AUTHORIZING_HEADER = re.compile(r"^\s*(authorization|x-api-key)\s*:", re.IGNORECASE | re.MULTILINE)
RETENTION, DEFAULT_DAYS = "cleanupPeriodDays", 30


class Project(Struct, rename="camel", gc=False):
    has_trust_dialog_accepted: bool | None = None


class StateFile(Struct, rename="camel"):
    """The few keys of .claude.json that matter. It can be megabytes, and msgspec skips the rest."""

    oauth_account: object = None
    has_completed_onboarding: object = None
    cached_usage_utilization: object = None
    projects: msgspec.Raw = msgspec.Raw()
    primary_api_key: msgspec.Raw = msgspec.Raw()


class State(Struct, frozen=True):
    identity: Identity = Identity()
    onboarded: bool = False
    usage_fetched_at: float | None = None
    has_key: bool = False


def decode_as(data: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError:
        # Where JavaScript cuts a prompt short it can write half of a surrogate pair, which msgspec
        # refuses even in a value that it skips.
        repaired = re.sub(rb"(?<=\\u)[dD][89a-fA-F][0-9a-fA-F]{2}", b"fffd", data)
        return msgspec.json.decode(repaired, type=kind)


def parse_identity(account: object) -> Identity:
    login = login_of(
        decoding.text(account, "accountUuid"), decoding.text(account, "organizationUuid")
    )
    plan = decoding.text(account, "organizationType")
    return Identity(
        login=login,
        email=decoding.text(account, "emailAddress"),
        organization=decoding.text(account, "organizationName"),
        plan=plan.removeprefix("claude_") if plan else None,
    )


def parse_state(data: bytes) -> State:
    written = decode_as(data, StateFile)
    fetched_ms = decoding.number(written.cached_usage_utilization, "fetchedAtMs")
    key = written.primary_api_key  # It stays undecoded, since only its presence matters.
    return State(
        identity=parse_identity(written.oauth_account),
        onboarded=bool(written.has_completed_onboarding),
        usage_fetched_at=fetched_ms / 1000 if fetched_ms else None,
        has_key=len(key) > len('""') and key != msgspec.Raw(b"null"),
    )


def parse_trust(data: bytes) -> frozenset[str]:
    with contextlib.suppress(msgspec.DecodeError):
        projects = msgspec.json.decode(decode_as(data, StateFile).projects, type=dict[str, Project])
        return frozenset(
            path for path, project in projects.items() if project.has_trust_dialog_accepted
        )
    return frozenset()


_state, _trust = disk.Cached(parse_state), disk.Cached(parse_trust)
_names_other_sign_in = disk.Cached(lambda data: any(word in data for word in OTHER_SIGN_INS))


def state_file(account: Account) -> str:
    """With the variable unset, the file lies beside the dir and not in it."""
    return f"{account.dir}.json" if account.value is None else f"{account.dir}/.claude.json"


def settings_file(account: Account) -> str:
    return f"{account.dir}/settings.json"


def state(account: Account) -> State:
    return _state(state_file(account)) or State()


def credential(account: Account) -> str:
    return f"{account.dir}/{CREDENTIAL}"


def identity(account: Account) -> Identity | None:
    return state(account).identity


def signed_in(account: Account) -> bool | None:
    if sys.platform != "darwin" and not os.path.exists(credential(account)):
        return False
    # On macOS the credential is in the keychain, where only the CLI may look.
    return True if state(account).identity.login else None


def other_sign_in(account: Account, cwd: str | None) -> bool:
    projects = system.ancestors(cwd) if cwd else ()
    folders = [account.dir, *(f"{project}/.claude" for project in projects)]
    files = [
        f"{folder}/{name}"
        for folder in folders
        for name in ("settings.json", "settings.local.json")
    ]
    return state(account).has_key or any(map(_names_other_sign_in, [*files, *MANAGED]))


def machine_sign_in() -> bool:
    """With no login, Claude takes the Console profile that `ant auth login` saved."""
    settings = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    try:
        return bool(os.listdir(f"{settings}/anthropic/credentials"))
    except OSError:
        return False


def login_bindings(settings: dict[str, Any]) -> list[str]:
    """The names of the settings that tie an account to one login, or make something else pay."""
    env = decoding.mapping(settings, "env")
    found = [key for key in BINDING_KEYS if settings.get(key)]
    found += [name for name, value in env.items() if value and name.startswith(BINDING_VARIABLES)]
    if AUTHORIZING_HEADER.search(decoding.text(env, "ANTHROPIC_CUSTOM_HEADERS") or ""):
        found.append("ANTHROPIC_CUSTOM_HEADERS")
    return found


def retention(settings: dict[str, Any]) -> float:
    """The days after which Claude deletes a transcript."""
    days = decoding.number(settings, RETENTION)
    return DEFAULT_DAYS if days is None else days


class Risks(Struct, frozen=True):
    """What in a settings file can make sharing harmful."""

    bindings: tuple[str, ...] = ()
    retention: float = DEFAULT_DAYS


def parse_risks(data: bytes) -> Risks:
    settings = decoding.mapping(json.loads(data))
    return Risks(tuple(login_bindings(settings)), retention(settings))


_risks = disk.Cached(parse_risks)


def settings_hazard(account: Account, risks: Risks) -> str | None:
    path = settings_file(account)
    if "settings" not in account.share or not risks.bindings or not os.path.islink(path):
        return None
    return (
        f"the settings that {account.name} shares now have {risks.bindings[0]}, which would "
        f"replace its login. Remove that from {tilde(os.path.realpath(path))}, "
        f"or the link {tilde(path)}."
    )


def is_one_history(one_dir: str, other_dir: str) -> bool:
    return os.path.realpath(f"{one_dir}/projects") == os.path.realpath(f"{other_dir}/projects")


def history_hazard(account: Account, risks: Risks) -> str | None:
    for peer in account.history_peers:
        days = (_risks(f"{peer}/settings.json") or Risks()).retention
        # The config says that they share. Whether the link was made is asked only now.
        if risks.retention < days and is_one_history(account.dir, peer):
            return (
                f"{account.name} would delete the transcripts that it shares with {tilde(peer)} "
                f'after {risks.retention:g} days, not {days:g}. Set "{RETENTION}": {days:g} in '
                f"{tilde(settings_file(account))}, or the same in both."
            )
    return None


def hazard(account: Account) -> str | None:
    """Every launch asks this, so an account that shares nothing costs no system call."""
    if "settings" not in account.share and not account.history_peers:
        return None
    risks = _risks(settings_file(account)) or Risks()
    return settings_hazard(account, risks) or history_hazard(account, risks)


def trusts(account: Account, cwd: str) -> bool:
    """Trust passes down from a parent folder, but not into a repository below it."""
    trusted = _trust(state_file(account)) or frozenset()
    directory = os.path.realpath(cwd)
    checkout = repositories.checkout_root(directory)
    for folder in system.ancestors(directory):
        if folder in trusted:
            return True
        if folder == checkout:
            return repositories.main_root(folder) in trusted
    return False


def onboarded(account: Account) -> bool:
    return state(account).onboarded


def sign_in(command: list[str], env: Env, device: bool) -> int:
    """Claude's one route shows a link and takes a pasted code, which works over ssh too."""
    import subprocess  # Only a sign-in needs it, and it would slow every `ctl sync`.

    return subprocess.call([*command, "auth", "login"], env=env)
