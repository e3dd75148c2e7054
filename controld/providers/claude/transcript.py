"""The lines of a Claude transcript."""

import hashlib
import os
import re

from controld.model import Progress, Summary, login_of
from controld.providers import decoding, disk
from controld.providers.claude import failures, keys
from controld.providers.interface import Json
from controld.text import epoch

TITLES = (
    (b'"type":"custom-title"', "customTitle"),
    (b'"type":"ai-title"', "aiTitle"),
    (b'"type":"summary"', "summary"),
)
TITLE_TAIL = 1 << 14  # Titles are looked for in this many bytes at the end.
OF_INTEREST = re.compile(rb'"type": ?"(?:assistant|user|model|permission-mode)"|"api_error"')
MODEL_SET = re.compile(r"<local-command-stdout>Set model to `([^`]+)`")
MODEL_LABEL = re.compile(r"([A-Z][a-z]+) (\d+(?:\.\d+)*)")
EFFORT_SET = re.compile(r"<local-command-stdout>Set (?:effort level to|model to .* with) `?(\w+)")
EFFORTS = ("low", "medium", "high", "xhigh", "max")
USER = re.compile(rb'"type": ?"user"')
LOCAL_COMMANDS = ("<local-command", "<command-")
ECHOES = (*LOCAL_COMMANDS, "<bash-", "<system-reminder", "<task-notification")


def prose(entry: Json) -> str:
    return decoding.prose(decoding.dig(entry, "message", "content"))


def from_model(entry: Json) -> bool:
    """Claude also writes answers of its own, such as errors."""
    return (
        entry.get("type") == "assistant"
        and decoding.text(entry, "message", "model") != "<synthetic>"
    )


def typed_prompt(entry: Json) -> str | None:
    """What the user wrote, unless this is a tool's result or a local command's echo."""
    if (
        entry.get("type") != "user"
        or entry.get("isMeta")
        or entry.get("isSidechain")
        or entry.get("isCompactSummary")
    ):
        return None
    words = prose(entry)
    return words if words and not words.startswith(ECHOES) else None


def model_named(label: str) -> str | None:
    """The id behind a name such as "Sonnet 5.6 (1M context)"."""
    name = MODEL_LABEL.match(label)
    if not name:
        return None
    suffix = "[1m]" if "1M" in label else ""
    return f"claude-{name[1].lower()}-{name[2].replace('.', '-')}{suffix}"


def read_settings(entry: Json, at: float, progress: Progress) -> None:
    """The model and the effort: of the last answer, or as /model and /effort set them since."""
    if from_model(entry):
        progress.model = decoding.text(entry, "message", "model")
        progress.model_chosen, progress.model_at = None, at
        progress.effort, progress.effort_at = decoding.text(entry, "effort"), at
        return
    output = prose(entry) if entry.get("type") == "user" else ""
    if chosen := MODEL_SET.match(output):
        # Each model has an effort of its own.
        progress.model_chosen = model_named(chosen[1])
        progress.model_at, progress.effort = at, None
    if effort := EFFORT_SET.match(output):
        progress.effort = effort[1] if effort[1] in EFFORTS else None
        progress.effort_at = at


def read_line(line: bytes, progress: Progress) -> None:
    keys.read_payer(line, progress)
    if not OF_INTEREST.search(line) or (entry := decoding.parsed(line)).get("isSidechain"):
        return
    progress.permissions = decoding.text(entry, "permissionMode") or progress.permissions
    at = epoch(entry.get("timestamp"))
    if at is None:
        return
    read_settings(entry, at, progress)
    if at < progress.since:
        progress.saw_earlier_turn |= typed_prompt(entry) is not None
        return
    if typed_prompt(entry):
        progress.started += 1
        progress.first_turn_at = progress.first_turn_at or at
        progress.failure, progress.retrying = None, False
    elif model := decoding.text(entry, "attachment", "identity", "modelId"):
        progress.model = model  # This is written before the request, which may be refused.
    elif failed := failures.failed_turn(entry, at):
        progress.failure, progress.reason = failed.kind, failed.reason
        progress.retrying = failed.retrying
        if failed.reading and failed.reading.hit and failed.reading.hit.model:
            progress.model = progress.model or failed.reading.hit.model.lower()
        if failed.reading:
            progress.readings.append(failed.reading)
    elif from_model(entry):
        progress.answered += 1
        progress.retrying = False
        progress.failure = None


def given_title(path: str) -> str | None:
    with open(path, "rb", 0) as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - TITLE_TAIL))
        end = file.read()
    for mark, key in TITLES:
        if (position := end.rfind(mark)) >= 0:
            line = end[end.rfind(b"\n", 0, position) + 1 :].partition(b"\n")[0]
            return decoding.text(decoding.parsed(line), key)
    return None


def summary(path: str) -> Summary:
    cwd = title = creator = None
    scripted, spoken = False, False
    for line in disk.opening(path):
        if b'"session-owner"' in line[:40]:
            owner = decoding.parsed(line)
            creator = login_of(owner.get("accountUuid"), owner.get("organizationUuid"))
        elif USER.search(line):
            entry = decoding.parsed(line)
            cwd, spoken = cwd or decoding.text(entry, "cwd"), spoken or not entry.get("isSidechain")
            scripted = (decoding.text(entry, "entrypoint") or "").startswith("sdk")
            if title := typed_prompt(entry):
                break
    title = given_title(path) or title
    return Summary(cwd, title and decoding.title(title), creator, scripted, hidden=not spoken)


def message_text(line: bytes) -> tuple[str, str] | None:
    entry = decoding.parsed(line) if OF_INTEREST.search(line) else {}
    if prompt := typed_prompt(entry):
        return "User", prompt
    answered = (
        entry.get("type") == "assistant"
        and not entry.get("isApiErrorMessage")
        and not entry.get("isSidechain")
    )
    words = prose(entry)
    return ("Assistant", words) if words and (answered or entry.get("isCompactSummary")) else None


def message_id(line: bytes) -> str | None:
    entry = decoding.parsed(line) if OF_INTEREST.search(line) else {}
    is_local = entry.get("isMeta") or prose(entry).startswith(LOCAL_COMMANDS)
    if from_model(entry) or (entry.get("type") == "user" and not is_local):
        return decoding.text(entry, "uuid") or hashlib.sha256(line).hexdigest()
    return None


def consumed(path: str, since: float) -> tuple[float, int]:
    """Dollars and turns since then. The transcript has the cost of the whole session."""
    before = total = 0.0
    answers: set[str | None] = set()
    begun = False
    with open(path, "rb") as file:
        for line in file:
            if b'"cost-state"' in line[:40]:
                total = decoding.number(decoding.parsed(line), "totalCostUSD") or total
                before = before if begun else total
            elif OF_INTEREST.search(line):
                entry = decoding.parsed(line)
                if (epoch(entry.get("timestamp")) or 0) >= since:
                    begun = True
                    if from_model(entry):
                        answers.add(decoding.text(entry, "message", "id"))
    return max(total - before, 0), len(answers)
