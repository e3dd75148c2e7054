"""What Codex accounts can share.

Runtime state is never linked: with a linked socket, two accounts would land on one server.
"""

from typing import Any

from controld.model import Account, ShareItem
from controld.providers import decoding, disk, mcp
from controld.providers.codex import profile
from controld.text import tilde
from shim import Refusal

ENTRIES = {
    "setup": ("AGENTS.md", "skills/", "agents/", "prompts/", "rules/"),
    "settings": ("config.toml", "hooks.json"),
    # With the sessions go their locks, or two accounts could write one at once.
    "history": (
        "sessions/",
        "archived_sessions/",
        "thread-writer-locks/",
        "memories/",
        "history.jsonl",
    ),
}
BINDING_KEYS = ("forced_", "cli_auth_credentials_store", "sqlite_home")


def entries(item: ShareItem) -> tuple[str, ...]:
    return ENTRIES[item]


def settings(account: Account) -> dict[str, Any]:
    """Unlike the profile's, these never take a file that does not parse for an empty one."""
    path = profile.settings_file(account)
    try:
        return profile.parse_settings(disk.content(path))
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise Refusal(
            f"{tilde(path)} is not valid TOML ({error}), so it is left as it is. Fix it first."
        ) from None


def objection(item: ShareItem, source: Account, target: Account) -> str | None:
    if item != "settings":
        return None
    theirs = settings(source)
    tables = [theirs, *map(decoding.mapping, decoding.mapping(theirs, "profiles").values())]
    bound = [key for table in tables for key in table if key.startswith(BINDING_KEYS)]
    return f"{source.name}'s settings bind a login ({', '.join(bound)})" if bound else None


def extras(account: Account) -> dict[str, list[str]]:
    own, found = settings(account), {}
    for name, server in decoding.mapping(own, "mcp_servers").items():
        url = mcp.address(server)
        rest = ["--url", url] if url else mcp.command(server)
        found[f"MCP server {name}"] = ["mcp", "add", name, *rest]
    return found | {
        f"plugin {name}": ["plugin", "add", name] for name in decoding.mapping(own, "plugins")
    }
