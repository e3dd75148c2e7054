"""Claude's plugin, for `/account` and the message at a session's start, and its status line."""

import json

from controld.model import Account
from controld.providers import decoding
from controld.providers.claude import sharing, windows
from controld.providers.interface import Env, HookEvent

PLUGIN_DIRS = "CLAUDE_CODE_PLUGIN_DIRS"
# A skill answers to a bare /account. A command would answer only to /turnout:account.
SKILL = """\
---
name: account
description: Show this session's account, or carry the session on under another
argument-hint: "[NAME]"
disable-model-invocation: true
---
Say only that turnout's hook did not run, and that `ctl switch NAME` does the same.
"""


def plugin(command: str) -> dict[str, str]:
    run = [{"type": "command", "command": command}]
    hooks = {
        "SessionStart": [{"hooks": run}],
        "UserPromptExpansion": [{"matcher": "turnout:account", "hooks": run}],
    }
    return {
        ".claude-plugin/plugin.json": json.dumps(
            {"name": "turnout", "description": "Shows and switches the account"}
        ),
        "hooks/hooks.json": json.dumps({"hooks": hooks}),
        "skills/account/SKILL.md": SKILL,
    }


def environment(env: Env, plugin_dir: str, wanted: bool) -> dict[str, str | None]:
    given = env.get(PLUGIN_DIRS, "").split(":")
    if (plugin_dir in given) == wanted:
        return {}
    others = [entry for entry in given if entry not in ("", plugin_dir)]
    return {PLUGIN_DIRS: ":".join([*others, plugin_dir] if wanted else others) or None}


def parse(payload: str) -> HookEvent:
    fields = decoding.parsed(payload)
    match fields.get("hook_event_name"):
        case "SessionStart":
            return HookEvent("start")
        case "UserPromptExpansion":
            return HookEvent("switch", decoding.text(fields, "command_args") or "")
    return HookEvent(
        "status",
        windows=tuple(windows.by_key(fields.get("rate_limits"), "used_percentage").values()),
    )


def reply(call: HookEvent, text: str) -> str:
    if call.kind == "start":
        return json.dumps({"systemMessage": text}) if text else ""
    if call.kind == "switch":
        unsent = {"hookEventName": "UserPromptExpansion", "suppressOriginalPrompt": True}
        return json.dumps({"decision": "block", "reason": text, "hookSpecificOutput": unsent})
    return text


def status_command(account: Account) -> str | None:
    return decoding.text(sharing.settings(account), "statusLine", "command")


def with_status_command(account: Account, command: str | None) -> tuple[str, bytes]:
    settings = sharing.settings(account)
    if command:
        settings["statusLine"] = decoding.mapping(settings, "statusLine") | {
            "type": "command",
            "command": command,
        }
    else:
        settings.pop("statusLine", None)
    text = json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
    return sharing.settings_file(account), text.encode(errors="backslashreplace")
