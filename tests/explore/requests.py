"""What a model request says, in terms that are the same for both CLIs and in any home.

Each prompt of a walk has a number, and everything that follows from it carries that number in a
mark: `ask-7` is the prompt, `call-7` its tool call, `out-7` the tool's output, `re-7` the answer
and `sum-7` its place in a summary. A conversation is the list of its marks.
"""

import dataclasses
import json
import re

CONTINUE = "Continue."
BY_HAND = "carry on"  # What the walk types after a limit when no switch took place.
IMAGE = "image"
# A CLI's own notes can quote a prompt, as the name of a session for example.
NOTES = ("<system-reminder>", "<local-command-stdout>", "<task-notification>", "<codex_internal")
# Claude offers this only in the agents view's workers, and a switch may end in a plain session.
WORKER_TOOLS = {"EnterWorktree"}
KINDS = {"user": "ask|sum", "assistant": "re", "call": "call", "output": "out"}


@dataclasses.dataclass
class ModelRequest:
    account: str
    session: str
    purpose: str  # It is turn, aside, subagent, compaction or other.
    settings: dict
    marks: list
    unmarked: list  # These are the user's texts that have no mark and no tag of the CLI's.
    refused: bool = False
    answers: tuple = ()

    def numbers(self, kind):
        return [number_of(mark) for mark in self.marks if mark.startswith(f"{kind}-")]

    @property
    def waiting(self):
        """The prompts since the last answer."""
        numbers = []
        for mark in self.marks:
            if mark.startswith(("re-", "sum-")):
                numbers = []
            elif mark.startswith("ask-") and number_of(mark) not in numbers:
                numbers.append(number_of(mark))
        return numbers


def number_of(mark):
    digits = mark.partition("-")[2]
    return int(digits) if digits else None


def read_parts(parts):
    """The marks and the unmarked texts in a list of (role, text)."""
    marks, unmarked = [], []
    for role, text in parts:
        if role == IMAGE:
            marks.append(IMAGE)
        elif role in KINDS and not text.lstrip().startswith(NOTES):
            found = re.findall(rf"\b(?:{KINDS[role]})-\d+\b", text)
            marks += found
            if role == "output":  # A lost task list shows in the number of the next task.
                marks += re.findall(r"Task #\d+", text)
            if role == "user" and text.strip() == CONTINUE:
                marks.append(CONTINUE)
            elif role == "user" and not found and not text.lstrip().startswith("<"):
                unmarked.append(text.strip())
    return marks, unmarked


def claude_parts(body):
    for message in body["messages"]:
        content = message["content"]
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            match block["type"]:
                case "text":
                    yield message["role"], block["text"]
                case "tool_use":
                    yield "call", json.dumps(block["input"])
                case "tool_result":
                    yield "output", json.dumps(block.get("content")).replace("\\n", " ")
                case "image":
                    yield IMAGE, ""


def read_claude(account, request):
    body = request.body
    purposes = {"main": "turn", "subagent": "subagent", "compaction": "compaction"}
    purpose = purposes.get(request.headers.get("x-claude-code-request-class"), "other")
    parts = list(claude_parts(body))
    if purpose == "other" and any("This is a side question" in text for _, text in parts):
        purpose = "aside"
    settings = {
        "model": body["model"],
        "effort": body.get("output_config", {}).get("effort"),
        "tools": sorted({tool["name"] for tool in body["tools"]} - WORKER_TOOLS),
    }
    session = request.headers["x-claude-code-session-id"]
    return ModelRequest(account, session, purpose, settings, *read_parts(parts))


def codex_parts(body):
    for item in body["input"]:
        match item.get("type"):
            case "message":
                for part in item["content"]:
                    role = IMAGE if part["type"] == "input_image" else item["role"]
                    yield role, part.get("text", "")
            case "function_call":
                yield "call", item["arguments"]
            case "function_call_output":
                yield "output", json.dumps(item["output"]).replace("\\n", " ")
            case "compaction":
                yield "user", item["encrypted_content"]


def read_codex(account, request):
    body, about = request.body, json.loads(request.headers["x-codex-turn-metadata"])
    purposes = {"user": "turn", "tui_side_chat": "aside", "subagent": "subagent"}
    purpose = purposes.get(about.get("thread_source", "user"), "other")
    if about["request_kind"] == "compaction":
        purpose = "compaction"
    parts = list(codex_parts(body))
    modes = [text for _, text in parts if text.startswith("<collaboration_mode>")]
    settings = {
        "model": body["model"],
        "effort": body["reasoning"].get("effort"),
        "tools": sorted(tool.get("name", tool["type"]) for tool in body["tools"]),
        "sandbox": about.get("sandbox_mode"),
        "automatic review": about.get("auto_review_enabled"),
        "plan mode": bool(modes) and "# Plan Mode" in modes[-1][:40],
        "output schema": body.get("text", {}).get("format"),
    }
    return ModelRequest(account, about["thread_id"], purpose, settings, *read_parts(parts))
