"""What Claude accounts can share."""

import json
from typing import Any

from controld.model import Account, ShareItem
from controld.providers import decoding, disk, mcp
from controld.providers.claude import profile
from controld.text import tilde
from shim import Refusal

ENTRIES = {
    "setup": ("CLAUDE.md", "skills/", "agents/", "commands/", "rules/", "output-styles/"),
    "settings": ("settings.json", "keybindings.json"),
    "history": ("projects/", "file-history/", "history.jsonl"),
}
BINDING_KEYS = (
    "forceLoginMethod",
    "forceLoginOrgUUID",
    "apiKeyHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
)
BINDING_VARIABLES = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH",
    "ANTHROPIC_BASE_URL",
    "CLAUDE_CODE_OAUTH",
    "CLAUDE_CODE_USE_",
    "CLAUDE_SECURESTORAGE",
)
RETENTION, DEFAULT_DAYS = "cleanupPeriodDays", 30

_servers = disk.Cached(lambda data: decoding.mapping(profile.decode(data).mcp_servers))
_plugins = disk.Cached(lambda data: decoding.mapping(decoding.parsed(data), "plugins"))


def entries(item: ShareItem) -> tuple[str, ...]:
    return ENTRIES[item]


def settings_file(account: Account) -> str:
    return f"{account.dir}/settings.json"


def settings(account: Account) -> dict[str, Any]:
    path = settings_file(account)
    try:
        value = json.loads(disk.content(path))
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise Refusal(
            f"{tilde(path)} is not valid JSON ({error}), so it is left as it is. Fix it first."
        ) from None
    if not isinstance(value, dict):
        raise Refusal(f"{tilde(path)} holds no JSON object, so it is left as it is. Fix it first.")
    return value


def retention(written: dict[str, Any]) -> float:
    days = decoding.number(written, RETENTION)
    return DEFAULT_DAYS if days is None else days


def objection(item: ShareItem, source: Account, target: Account) -> str | None:
    if item == "setup":
        return None
    theirs = settings(source)
    days, own_days = retention(theirs), retention(settings(target))
    if item == "history" and days != own_days:
        shorter = source if days < own_days else target
        return (
            f"{shorter.name} would delete the shared transcripts "
            f"after {min(days, own_days):g} days. "
            f'Set "{RETENTION}": {max(days, own_days):g} in {tilde(settings_file(shorter))}'
        )
    if item == "settings":
        bound = [key for key in BINDING_KEYS if key in theirs]
        bound += [
            name for name in decoding.mapping(theirs, "env") if name.startswith(BINDING_VARIABLES)
        ]
        if bound:
            return f"{source.name}'s settings bind a login ({', '.join(bound)})"
        if days < own_days and disk.names_in(f"{target.dir}/projects"):
            return (
                f"{source.name}'s {RETENTION} would delete {target.name}'s transcripts "
                f"after {days:g} days"
            )
    return None


def extras(account: Account) -> dict[str, list[str]]:
    found = {}
    for name, server in (_servers(profile.state_file(account)) or {}).items():
        if url := mcp.address(server):
            rest = ["--transport", decoding.text(server, "type") or "stdio", name, url]
        else:
            rest = [name, *mcp.command(server)]
        found[f"MCP server {name}"] = ["mcp", "add", "--scope", "user", *rest]
    plugins = _plugins(f"{account.dir}/plugins/installed_plugins.json") or {}
    return found | {f"plugin {name}": ["plugin", "install", name] for name in plugins}
