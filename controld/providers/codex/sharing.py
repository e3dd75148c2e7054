"""What Codex accounts can share.

Runtime state is never linked: with a linked socket, two accounts would land on one server.
"""

from controld.model import Account, ShareItem
from controld.providers import disk
from controld.providers.codex import copied, footer, profile
from controld.providers.codex import plugins as codex_plugins
from controld.providers.sharing import Plugins, SettingsFile, TrustDialog

ITEMS: dict[ShareItem, str] = {
    "setup": "instructions, skills, agents, prompts and rules",
    "preferences": "theme, keys, footer, model, approvals and sandbox",
    "plugins": "marketplaces and plugins",
    "mcp": "MCP servers, without their sign-ins",
    "settings": "the whole config, with hooks and folder trust",
    "history": "conversations and memories",
}
ENTRIES = {
    "setup": ("AGENTS.md", "skills/", "agents/", "prompts/", "rules/"),
    "preferences": ("themes/",),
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


def items() -> dict[ShareItem, str]:
    return ITEMS


def entries(item: ShareItem) -> tuple[str, ...]:
    return ENTRIES.get(item, ())


def objection(item: ShareItem, source: Account, target: Account) -> str | None:
    if item != "settings":
        return None
    config = disk.parse_strictly(profile.settings_file(source), profile.parse_settings)
    bound = profile.login_bindings(config or {})
    return f"{source.name}'s settings bind a login ({', '.join(bound)})" if bound else None


def files(account: Account) -> list[SettingsFile]:
    return copied.files(account)


def plugins() -> Plugins:
    return codex_plugins


def unlocked_writers(account: Account) -> list[int]:
    return copied.unlocked_writers(account)


def with_memory(args: list[str], account: Account, source: Account, cwd: str) -> list[str]:
    """Codex has no memory for each project. What it remembers is part of `history`."""
    return args


def with_footer(args: list[str], account: Account, state_dir: str) -> list[str]:
    return footer.with_footer(args, account, state_dir)


def trust_dialog() -> TrustDialog:
    # As an argument, /quit would go to the model.
    return TrustDialog(["--no-daemon"], {}, "Answer it, then press Ctrl-D.", remembers_home=True)
