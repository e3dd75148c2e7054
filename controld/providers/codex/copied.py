"""The settings that are copied between Codex accounts, and how config.toml is edited.

Codex takes no lock on that file, so it is written only while no Codex uses it. It is edited
directly, since a Codex started to do the edit would race with a launch for far longer.
"""

import codecs
import contextlib
import os
import tomllib
from collections.abc import Collection, Iterator, MutableMapping, Sequence
from typing import Any

from controld.model import Account
from controld.providers import decoding, mcp, plugins
from controld.providers.codex import probe, profile
from controld.providers.sharing import Edit, Key, Setting, SettingsFile, apply_edits

CONFIG = "config"
# The keymap is copied whole, because a mix of two can conflict and stop Codex from starting.
INTERFACE = ("theme", "status_line", "terminal_title", "vim_mode_default", "keymap", "animations")
# These change only at `ctl sync`. The keys of a group override each other, or need each other.
GUARDED = {
    "model": ("model", "model_reasoning_effort"),
    "approvals": ("approval_policy", "approvals_reviewer"),
    "sandbox": ("sandbox_mode", "sandbox_workspace_write", "default_permissions", "permissions"),
}
SERVER_PERMISSIONS = ("enabled_tools", "disabled_tools", "default_tools_approval_mode", "tools")
# The shared server and its updater outlive every session. The server writes the config when a
# terminal UI asks it to, and that UI is a process of its own.
BACKGROUND = ("--managed-daemon", "pid-update-loop")


def preference(path: Key, value: object, group: str | None = None) -> Setting:
    return Setting(
        item="preferences",
        file=CONFIG,
        path=path,
        value=value,
        kind="preference",
        name=".".join(path),
        guarded=value if group else None,
        group=group,
    )


def preferences(config: dict[str, Any]) -> Iterator[Setting]:
    for key, value in decoding.mapping(config, "tui").items():
        if key in INTERFACE:
            yield preference(("tui", key), value)
    for group, keys in GUARDED.items():
        if group == "model" and config.get("model_provider", "openai") != "openai":
            continue  # It names a model of another service.
        for key in keys:
            if key in config:
                yield preference((key,), config[key], group)


def servers(config: dict[str, Any]) -> Iterator[Setting]:
    for name, server in decoding.mapping(config, "mcp_servers").items():
        if isinstance(server, dict):
            permissions = {key: server[key] for key in SERVER_PERMISSIONS if key in server}
            yield Setting(
                item="mcp",
                file=CONFIG,
                path=("mcp_servers", name),
                value=server,
                compared=mcp.normalised(server),
                kind=mcp.KIND,
                name=name,
                guarded=permissions or None,
                harmless="remove",
                secret=mcp.may_hold_secret(server),
                sign_in=("mcp", "login", name) if mcp.may_need_sign_in(server) else (),
            )


def parse(data: bytes) -> list[Setting]:
    config = profile.parse_settings(data)
    found = [*servers(config), *preferences(config)]
    for name, plugin in decoding.mapping(config, "plugins").items():
        if decoding.flag(plugin, "enabled") is False:
            found.append(plugins.off_switch(CONFIG, ("plugins", name, "enabled"), name))
    return found


def without_empty_tables(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    pruned = {key: without_empty_tables(each) for key, each in value.items()}
    return {key: each for key, each in pruned.items() if each != {}}


def rewritten(text: str, edits: Sequence[Edit], rebuilt: Collection[str]) -> str:
    """The tables named in `rebuilt` are written afresh at the end of the file."""
    import tomlkit  # It is slow to import, and only a write needs it.

    def new_table(parent: MutableMapping[str, Any]) -> object:
        is_inline = isinstance(parent, tomlkit.items.InlineTable)
        return tomlkit.inline_table() if is_inline else tomlkit.table()

    document, plain = tomlkit.parse(text), tomllib.loads(text)
    for key in rebuilt:
        if isinstance(plain.get(key), dict):
            del document[key]
            document[key] = plain[key]
    apply_edits(document, edits, new_table)
    return tomlkit.dumps(document)


def edit(data: bytes | None, edits: Sequence[Edit]) -> bytes:
    """Keeps the user's comments and line ends."""
    before = data or b""
    text = before.decode("utf-8-sig").replace("\r\n", "\n")
    expected = tomllib.loads(text)
    apply_edits(expected, edits)
    # Beside dotted keys, tomlkit can open a table that swallows the keys which follow it. So the
    # result is checked, and on a second try the edited tables are written in the ordinary form.
    for rebuilt in (), {each.setting.path[0] for each in edits}:
        with contextlib.suppress(ValueError):
            after = rewritten(text, edits, rebuilt)
            if without_empty_tables(tomllib.loads(after)) == without_empty_tables(expected):
                if b"\r\n" in before:
                    after = after.replace("\n", "\r\n")
                return after.encode("utf-8-sig" if before.startswith(codecs.BOM_UTF8) else "utf-8")
    raise ValueError("an edit would not keep its layout. Write its dotted keys as [tables]")


def files(account: Account) -> list[SettingsFile]:
    path = profile.settings_file(account)
    return [SettingsFile(CONFIG, path, parse, edit, contextlib.nullcontext)]


def unlocked_writers(account: Account) -> list[int]:
    """Every Codex that uses this config, also through a link and also without the shim."""
    import psutil

    config = os.path.realpath(profile.settings_file(account))
    probe_args = probe.question()[0]
    found = []
    for pid in psutil.pids():
        try:
            process = psutil.Process(pid)
            if not process.name().startswith("codex") or process.uids().real != os.getuid():
                continue
        except psutil.Error:
            continue
        try:
            args, env = process.cmdline()[1:], process.environ()
            if not env or args == probe_args or any(word in BACKGROUND for word in args):
                continue  # A process with no environment has ended.
            home = env.get("CODEX_HOME") or f"{env.get('HOME') or os.path.expanduser('~')}/.codex"
            if not os.path.isabs(home):
                home = os.path.join(process.cwd(), home)
            if os.path.realpath(f"{home}/config.toml") == config:
                found.append(pid)
        except psutil.AccessDenied:
            found.append(pid)  # It may be this account's.
        except psutil.Error:
            continue
    return found
