"""The settings that are copied between Claude accounts, and how Claude's files are edited.

The official commands cannot do this: `mcp remove` also erases the server's stored sign-in, and
`/config` cannot set permissions or the status line.
"""

import codecs
import contextlib
import json
import os
import re
import time
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from controld import system
from controld.model import Account
from controld.providers import decoding, mcp, plugins
from controld.providers.claude import profile
from controld.providers.sharing import Edit, Key, Setting, SettingsFile, Verb, apply_edits

STATE, SETTINGS = "state", "settings"
PREFERENCES = (
    "theme",
    "editorMode",
    "outputStyle",
    "language",
    "viewMode",
    "spinnerTipsEnabled",
    "showTurnDuration",
    "prefersReducedMotion",
    "respectGitignore",
)
GUARDED_PREFERENCES = ("model", "effortLevel", "alwaysThinkingEnabled", "sandbox")
# For each list of rules: what a message calls one, and the edit that narrows permissions.
RULES: dict[str, tuple[str, Verb]] = {
    "deny": ("deny rule", "add"),
    "ask": ("ask rule", "add"),
    "allow": ("allow rule", "remove"),
    "additionalDirectories": ("additional folder", "remove"),
}
PERMISSION_MODES = ("defaultMode", "disableBypassPermissionsMode", "disableAutoMode")
ONLY_OUR_HOOK = re.compile(r"[^\s']*/claude-hook|'[^']*/claude-hook'")

STALE_LOCK = 12  # Seconds after which Claude, too, takes a lock for abandoned.
LOCK_PATIENCE = 20


class ProjectState(Struct, rename="camel", gc=False):
    mcp_servers: dict[str, Any] | None = None
    disabled_mcp_servers: list[Any] | None = None


class CopiedState(Struct, rename="camel"):
    """The keys of .claude.json that are copied."""

    mcp_servers: dict[str, Any] | None = None
    projects: dict[str, ProjectState] | None = None
    theme: Any = None
    editor_mode: Any = None
    copy_on_select: Any = None
    respect_gitignore: Any = None


def preference(file: str, path: Key, value: object, guarded: object = None) -> Setting:
    # Some preferences can stand in either file, so a key's name is its group.
    name = ".".join(path)
    return Setting(
        item="preferences",
        file=file,
        path=path,
        value=value,
        kind="preference",
        name=name,
        guarded=guarded,
        group=name,
    )


def server_path(name: str, folder: str | None) -> Key:
    return ("projects", folder, "mcpServers", name) if folder else ("mcpServers", name)


def servers(table: dict[str, Any] | None, folder: str | None) -> Iterator[Setting]:
    for name, server in (table or {}).items():
        if isinstance(server, dict):
            yield Setting(
                item="mcp",
                file=STATE,
                path=server_path(name, folder),
                value=server,
                compared=mcp.normalised(server),
                kind=mcp.KIND,
                name=name,
                folder=folder,
                overrides=((STATE, *server_path(name, None)),) if folder else (),
                secret=mcp.may_hold_secret(server),
                sign_in=("mcp", "login", name) if mcp.may_need_sign_in(server) else (),
            )


def parse_state(data: bytes) -> list[Setting]:
    state = profile.decode_as(data.removeprefix(codecs.BOM_UTF8), CopiedState)
    found = list(servers(state.mcp_servers, None))
    for folder, project in (state.projects or {}).items():
        found += servers(project.mcp_servers, folder)
        found += [
            Setting(
                item="mcp",
                file=STATE,
                path=("projects", folder, "disabledMcpServers"),
                value=name,
                in_list=True,
                kind="off switch of MCP server",
                name=name,
                folder=folder,
                overrides=((STATE, *server_path(name, None)), (STATE, *server_path(name, folder))),
            )
            for name in project.disabled_mcp_servers or ()
            if isinstance(name, str)
        ]
    preferences = {
        "theme": state.theme,
        "editorMode": state.editor_mode,
        "copyOnSelect": state.copy_on_select,
        "respectGitignore": state.respect_gitignore,
    }
    for key, value in preferences.items():
        if value is not None:
            found.append(preference(STATE, (key,), value))
    return found


def permissions(table: dict[str, Any]) -> Iterator[Setting]:
    for key, (kind, narrowing) in RULES.items():
        for rule in decoding.sequence(table, key):
            if isinstance(rule, str):
                # A rule has no name in messages, since it can quote a command with a secret.
                yield Setting(
                    item="preferences",
                    file=SETTINGS,
                    path=("permissions", key),
                    value=rule,
                    in_list=True,
                    kind=kind,
                    guarded=True,
                    harmless=narrowing,
                )
    for key in PERMISSION_MODES:
        if key in table:
            yield preference(SETTINGS, ("permissions", key), table[key], guarded=table[key])


def status_line(line: dict[str, Any]) -> Setting:
    command = decoding.text(line, "command") or ""
    return Setting(
        item="preferences",
        file=SETTINGS,
        path=("statusLine",),
        value=line,
        kind="preference",
        name="statusLine",
        guarded=command,
        replaceable=bool(ONLY_OUR_HOOK.fullmatch(command)),
    )


def parse_object(data: bytes) -> dict[str, Any]:
    """Claude takes a blank settings file for one with no settings."""
    document = json.loads(data.decode("utf-8-sig").strip() or "{}")
    if not isinstance(document, dict):
        raise ValueError("it holds no object")
    return document


def parse_settings(data: bytes) -> list[Setting]:
    document = parse_object(data)
    found = list(permissions(decoding.mapping(document, "permissions")))
    for key, value in document.items():
        if key in PREFERENCES:
            found.append(preference(SETTINGS, (key,), value))
        elif key in GUARDED_PREFERENCES:
            found.append(preference(SETTINGS, (key,), value, guarded=value))
        elif key == "statusLine" and isinstance(value, dict):
            found.append(status_line(value))
    for name, enabled in decoding.mapping(document, "enabledPlugins").items():
        if enabled is False:
            found.append(plugins.off_switch(SETTINGS, ("enabledPlugins", name), name))
    return found


def edit(data: bytes | None, edits: Sequence[Edit]) -> bytes:
    document = {} if data is None else parse_object(data)
    if document.get("primaryApiKey"):
        raise ValueError("it holds an API key, which turnout never writes")
    apply_edits(document, edits)
    text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    # Half of a surrogate pair goes back as the escape that it was read from.
    return text.encode(errors="backslashreplace")


@contextlib.contextmanager
def lock(path: str) -> Iterator[None]:
    """Claude's own lock on a file, which is a directory beside it."""
    directory, deadline = f"{path}.lock", time.monotonic() + LOCK_PATIENCE
    while True:
        try:
            os.mkdir(directory)
            break
        except FileExistsError as error:
            if time.monotonic() > deadline:
                raise TimeoutError(error.errno, "Claude keeps it locked", path) from None
        touched = system.modified(directory)
        if touched and time.time() - touched > STALE_LOCK:
            with contextlib.suppress(OSError):
                os.rmdir(directory)
        time.sleep(0.005)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            os.rmdir(directory)


def files(account: Account) -> list[SettingsFile]:
    return [
        SettingsFile(STATE, profile.state_file(account), parse_state, edit, lock),
        SettingsFile(SETTINGS, profile.settings_file(account), parse_settings, edit, lock),
    ]
