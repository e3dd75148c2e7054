"""What Claude accounts can share."""

from typing import Any

from controld.model import Account, ShareItem
from controld.providers import disk
from controld.providers.claude import copied, memory, profile
from controld.providers.claude import plugins as claude_plugins
from controld.providers.sharing import Plugins, SettingsFile, TrustDialog
from controld.text import tilde

ITEMS: dict[ShareItem, str] = {
    "setup": "instructions, skills, agents, commands and rules",
    "preferences": "theme, keys, status line, model and permissions",
    "plugins": "marketplaces and plugins",
    "mcp": "MCP servers, without their sign-ins",
    "memory": "project memory, without the conversations",
    "settings": "the whole settings file, with hooks and env",
    "history": "conversations, with project memory",
}
ENTRIES = {
    "setup": ("CLAUDE.md", "skills/", "agents/", "commands/", "rules/", "output-styles/"),
    "preferences": ("keybindings.json", "themes/"),
    "settings": ("settings.json", "keybindings.json"),
    "history": ("projects/", "file-history/", "history.jsonl"),
}

settings_file = profile.settings_file


def items() -> dict[ShareItem, str]:
    return ITEMS


def entries(item: ShareItem) -> tuple[str, ...]:
    return ENTRIES.get(item, ())


def settings(account: Account) -> dict[str, Any]:
    return disk.parse_strictly(settings_file(account), copied.parse_object) or {}


def objection(item: ShareItem, source: Account, target: Account) -> str | None:
    if item not in ("settings", "history"):
        return None
    theirs = settings(source)
    days, own_days = profile.retention(theirs), profile.retention(settings(target))
    if item == "history":
        if days == own_days:
            return None
        shorter = source if days < own_days else target
        return (
            f"{shorter.name} would delete the shared transcripts after "
            f'{min(days, own_days):g} days. Set "{profile.RETENTION}": {max(days, own_days):g} '
            f"in {tilde(settings_file(shorter))}"
        )
    bound = profile.login_bindings(theirs)
    if bound:
        return f"{source.name}'s settings bind a login ({', '.join(bound)})"
    if days < own_days and disk.names_in(f"{target.dir}/projects"):
        return (
            f"{source.name}'s {profile.RETENTION} would delete {target.name}'s transcripts "
            f"after {days:g} days"
        )
    return None


def files(account: Account) -> list[SettingsFile]:
    return copied.files(account)


def plugins() -> Plugins:
    return claude_plugins


def unlocked_writers(account: Account) -> list[int]:
    """Every Claude takes a lock before it writes."""
    return []


def with_memory(args: list[str], account: Account, source: Account, cwd: str) -> list[str]:
    return memory.with_memory(args, account, source, cwd)


def with_footer(args: list[str], account: Account, state_dir: str) -> list[str]:
    """Claude's status line is installed in its settings."""
    return args


def trust_dialog() -> TrustDialog:
    # Safe mode runs no hooks, and the variable stops the request that checks the quota.
    quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    return TrustDialog(
        ["--safe-mode", "/exit"], quiet, "It quits once you have answered.", remembers_home=False
    )
