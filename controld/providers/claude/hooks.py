"""Claude's plugin and its status line.

The plugin has a mod, `register.js`, and ordinary hooks for a Claude that loads no mods.
"""

import json
import os
import shlex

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
MOD_EVENTS = ("switch", "ready", "draft", "resume", "rewound")
MOD_REPLIES = {"ready": "fill", "resume": "skip"}  # To any other event, the text is logged.


def plugin(hook: str) -> dict[str, str]:
    run = [{"type": "command", "command": shlex.quote(hook)}]
    hooks = {
        "SessionStart": [{"hooks": run}],
        "UserPromptExpansion": [{"matcher": "turnout:account", "hooks": run}],
    }
    manifest = {"name": "turnout", "description": "Shows and switches the account"}
    with open(f"{os.path.dirname(__file__)}/register.js", encoding="utf-8") as mod:
        return {
            ".claude-plugin/plugin.json": json.dumps(manifest),
            "hooks/turnout.js": f"export const hook = {json.dumps(hook)};\n",
            "hooks/register.js": mod.read(),
            "hooks/hooks.json": json.dumps({"hooks": hooks, "modules": ["./register.js"]}),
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
    session = decoding.text(fields, "session_id")
    if fields.get("mod_event") == "measured":
        return HookEvent("refused", "", session, True, windows.of_refusal(fields))
    if fields.get("mod_event") in MOD_EVENTS:
        words = decoding.text(fields, "words") or ""
        return HookEvent(fields["mod_event"], words, session, in_process=True)
    match fields.get("hook_event_name"):
        case "SessionStart":
            resumed = session if fields.get("source") == "resume" else None
            return HookEvent("start", resumed or "", session)
        case "UserPromptExpansion":
            return HookEvent("switch", decoding.text(fields, "command_args") or "", session)
    return HookEvent(
        "status",
        windows=tuple(windows.by_key(fields.get("rate_limits"), "used_percentage").values()),
    )


def reply(call: HookEvent, text: str) -> str:
    if call.in_process:
        # Claude puts the plugin's name before a line that a mod logs.
        text = text.removeprefix("turnout: ") if call.kind == "switch" else text
        return json.dumps({MOD_REPLIES.get(call.kind, "log"): text})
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
