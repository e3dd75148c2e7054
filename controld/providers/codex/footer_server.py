"""The MCP server that draws Codex's footer: the user's own items, then the account and its limits.

It runs beside every terminal session, so it is started as a script and loads nothing of controld.
Usage: footer_server.py STATE_DIR ACCOUNT
"""

import json
import os
import sys
import time
from typing import Any

URI = "ui://turnout/footer"
SNAPSHOT = "com.openai/codex-statusline-state"
TOOL = {
    "name": "statusline",
    "title": "turnout",
    "inputSchema": {"type": "object"},
    "_meta": {
        "ui": {"visibility": ["app"]},  # The model never sees this tool.
        "openai/ui": {"entrypoints": [{"type": "statusline", "resourceUri": URI}]},
    },
}
ASK_EVERY = 5  # Seconds. Codex itself redraws the footer every second.
METHOD_NOT_FOUND = -32601
# Codex's items that show one value of the snapshot: the keys that lead to it, and its form.
PLAIN_ITEMS = {
    "model": ("thread.model.display_name", "{}"),
    "reasoning": ("thread.model.reasoning_level", "{}"),
    "provider": ("thread.model.provider", "{}"),
    "fast-mode": ("thread.model.service_tier_display_name", "{}"),
    "run-state": ("thread.agent.state", "{}"),
    "permissions": ("thread.permissions.display_name", "{}"),
    "approval-mode": ("thread.approval.policy", "{}"),
    "context-used": ("thread.usage.context.used_percentage", "Context {:.0f}% used"),
    "context-window-size": ("thread.usage.context.context_window_size", "{:,} window"),
    "used-tokens": ("thread.usage.context.used_tokens", "{:,} used"),
    "total-input-tokens": ("thread.usage.total.total_input_tokens", "{:,} in"),
    "total-output-tokens": ("thread.usage.total.output_tokens", "{:,} out"),
    "thread-credits": ("thread.usage.cost.total_credits", "{:g} credits"),
    "estimated-thread-cost": ("thread.usage.cost.total_cost_usd", "${:.2f}"),
    "thread-id": ("thread.id", "{}"),
    "thread-name": ("thread.name", "{}"),
    "thread-title": ("thread.name", "{}"),
    "codex-version": ("app.cli_version", "{}"),
    "workspace-headline": ("account.workspace.headline", "{}"),
    "profile": ("config.profile", "profile: {}"),
}


def lookup(value: Any, keys: str) -> Any:
    for key in keys.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def branch(directory: str) -> str | None:
    while not os.path.exists(f"{directory}/.git"):
        if directory in ("/", ""):
            return None
        directory = os.path.dirname(directory)
    git_dir = f"{directory}/.git"
    if os.path.isfile(git_dir):  # In a worktree, this file says where the directory is.
        with open(git_dir) as pointer:
            git_dir = os.path.join(directory, pointer.readline().removeprefix("gitdir:").strip())
    with open(f"{git_dir}/HEAD") as head:
        return head.readline().strip().partition("refs/heads/")[2]


def item_text(item: str, snapshot: object) -> str | None:
    """None for an item that has no value now, or that the snapshot cannot give."""
    if item in PLAIN_ITEMS:
        keys, form = PLAIN_ITEMS[item]
        value = lookup(snapshot, keys)
        return None if value is None else form.format(value)
    cwd: str = lookup(snapshot, "thread.workspace.cwd") or ""
    match item:
        case "model-with-reasoning":
            words = item_text("model", snapshot), item_text("reasoning", snapshot)
            return " ".join(word for word in words if word)
        case "context-remaining":
            used = lookup(snapshot, "thread.usage.context.used_percentage") or 0
            return f"Context {100 - used:.0f}% left"
        case "current-dir":
            home = os.path.expanduser("~")
            return "~" + cwd[len(home) :] if f"{cwd}/".startswith(f"{home}/") else cwd
        case "project-name":
            return os.path.basename(cwd)
        case "git-branch":
            return branch(cwd)
        case "hostname":
            return os.uname().nodename
    return None


class Footer:
    def __init__(self, state_dir: str, account: str) -> None:
        self.state_dir, self.account = state_dir, account
        self.line, self.asked_at = account, float("-inf")

    def account_line(self) -> str:
        """Without the daemon, it is the account's name alone."""
        from shim import ask, client

        if time.monotonic() - self.asked_at > ASK_EVERY:
            self.asked_at = time.monotonic()
            fields = {**client.caller(), "launch": os.environ.get("TURNOUT_LAUNCH", "-")}
            request = client.request("statusline", fields)
            try:
                reply = next(ask.replies({"state": self.state_dir}, request, start=False))
            except (OSError, ValueError):
                reply = {}
            self.line = reply.get("text") or self.account
        return self.line

    def draw(self, snapshot: object) -> dict[str, Any]:
        own = ""
        for item in lookup(snapshot, "config.statusline_items") or ():
            try:
                text = item_text(item, snapshot)
            except (OSError, ValueError, TypeError):
                continue  # Codex stops drawing the footer for good after one error.
            if text:
                own += f" · {text}"
        name, separator, limits = self.account_line().partition(" · ")
        # The account comes first, where a narrow terminal does not cut it off.
        parts = [{"type": "bold", "children": [name]}, separator + limits + own]
        return {"type": "text", "props": {"maxLines": 1}, "children": parts}

    def answer(self, method: str, params: dict[str, Any]) -> dict[str, Any] | None:
        match method:
            case "initialize":
                return {
                    "protocolVersion": params.get("protocolVersion"),
                    "capabilities": {"tools": {}, "resources": {}},
                    "serverInfo": {"name": "turnout", "version": "1"},
                }
            case "ping":
                return {}
            case "tools/list":
                return {"tools": [TOOL]}
            case "resources/list":
                return {"resources": []}
            case "resources/templates/list":
                return {"resourceTemplates": []}
            case "resources/read":
                tree = self.draw((params.get("_meta") or {}).get(SNAPSHOT))
                content = {"uri": URI, "mimeType": "application/json", "text": json.dumps(tree)}
                return {"contents": [content]}
        return None


def serve(footer: Footer) -> None:
    for line in sys.stdin.buffer:
        message = json.loads(line)
        if "id" not in message or "method" not in message:
            continue
        result = footer.answer(message["method"], message.get("params") or {})
        reply = {"jsonrpc": "2.0", "id": message["id"]}
        if result is None:
            reply["error"] = {"code": METHOD_NOT_FOUND, "message": "Method not found"}
        else:
            reply["result"] = result
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    sys.path.append(os.path.normpath(f"{__file__}/../../../.."))  # Where the shim's package is.
    serve(Footer(*sys.argv[1:]))
