"""A Claude config dir. .claude.json says who is signed in, so the credential is never opened."""

import contextlib
import os
import re
import subprocess
import sys

import msgspec
from msgspec import Struct

from controld import system
from controld.model import Account, Identity, login_of
from controld.providers import decoding, disk
from controld.providers.interface import Env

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


class Project(Struct, rename="camel", gc=False):
    has_trust_dialog_accepted: bool | None = None


class StateFile(Struct, rename="camel"):
    """The few keys of .claude.json that matter. It can be megabytes, and msgspec skips the rest."""

    oauth_account: object = None
    has_completed_onboarding: object = None
    cached_usage_utilization: object = None
    mcp_servers: object = None
    projects: msgspec.Raw = msgspec.Raw()
    primary_api_key: msgspec.Raw = msgspec.Raw()


class State(Struct, frozen=True):
    identity: Identity = Identity()
    onboarded: bool = False
    usage_fetched_at: float | None = None
    has_key: bool = False


def decode(data: bytes) -> StateFile:
    try:
        return msgspec.json.decode(data, type=StateFile)
    except msgspec.DecodeError:
        # Where JavaScript cuts a prompt short it can write half of a surrogate pair, which msgspec
        # refuses even in a value that it skips.
        repaired = re.sub(rb"(?<=\\u)[dD][89a-fA-F][0-9a-fA-F]{2}", b"fffd", data)
        return msgspec.json.decode(repaired, type=StateFile)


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
    written = decode(data)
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
        projects = msgspec.json.decode(decode(data).projects, type=dict[str, Project])
        return frozenset(
            path for path, project in projects.items() if project.has_trust_dialog_accepted
        )
    return frozenset()


_state, _trust = disk.Cached(parse_state), disk.Cached(parse_trust)
_names_other_sign_in = disk.Cached(lambda data: any(word in data for word in OTHER_SIGN_INS))


def state_file(account: Account) -> str:
    """With the variable unset, the file lies beside the dir and not in it."""
    return f"{account.dir}.json" if account.value is None else f"{account.dir}/.claude.json"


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


def hazard(account: Account) -> str | None:
    return None


def trusts(account: Account, cwd: str) -> bool:
    return not (_trust(state_file(account)) or frozenset()).isdisjoint(system.ancestors(cwd))


def onboarded(account: Account) -> bool:
    return state(account).onboarded


def sign_in(command: list[str], env: Env, device: bool) -> int:
    """Claude's one route shows a link and takes a pasted code, which works over ssh too."""
    return subprocess.call([*command, "auth", "login"], env=env)
