"""The lines of a Codex rollout."""

import hashlib
import os
import re

from controld.model import Progress, Summary, login_of
from controld.providers import decoding
from controld.providers.codex import failures, keys, rollouts
from controld.providers.interface import Json
from controld.text import epoch

OF_INTEREST = re.compile(
    rb'"type": ?"(?:task_started|task_complete|turn_aborted|turn_context|token_count'
    rb'|token_usage_record)"'
)
MESSAGE = re.compile(rb'"role": ?"(?:user|assistant)"')
CONVERSATION = re.compile(rb'"type": ?"(?:response_item|compacted)"')
HEAD = 200  # A line's kind stands within this many bytes of its start.
SETTINGS = re.compile(rb'"type": ?"(?:turn_context|thread_settings_applied)"')
TASK = re.compile(rb'"type": ?"(task_started|task_complete|turn_aborted)"')
# Codex sends a message that was queued with Tab only after the turn before it has ended, and until
# then no file has it. That takes under 0.1 s on a busy machine.
QUEUE_GAP = 0.3
INJECTED = ("<", "# AGENTS.md")


def read_line(line: bytes, progress: Progress) -> None:
    keys.read_payer(line, progress)
    if not OF_INTEREST.search(line, 0, HEAD):
        return
    entry = decoding.parsed(line)
    payload, at = decoding.mapping(entry, "payload"), epoch(entry.get("timestamp"))
    if entry.get("type") == "turn_context":
        progress.model, progress.cwd = (
            decoding.text(payload, "model"),
            decoding.text(payload, "cwd"),
        )
    if at is None:
        return
    if at < progress.since:
        progress.saw_earlier_turn |= entry.get("type") == "turn_context"
        return
    match payload.get("type") or entry.get("type"):
        case "task_started":
            progress.busy = True
        case "turn_context":
            # A `!` command is a task too, but has no context. It must not hide a limit before it.
            progress.started += not progress.in_turn
            progress.first_turn_at = progress.first_turn_at or at
            progress.busy, progress.in_turn, progress.failure = True, True, None
            progress.last_reading = None
        case "token_usage_record":
            progress.answered += 1
        case "token_count":
            if reading := failures.reading(payload, at):
                progress.readings.append(reading)
                progress.last_reading = reading
        case "task_complete" | "turn_aborted":
            if failed := failures.failed_turn(payload, at, progress.last_reading):
                progress.failure, progress.reason = failed.kind, failed.reason
                if failed.reading:
                    progress.readings.append(failed.reading)
            if progress.in_turn:
                progress.settles_at = at + QUEUE_GAP
            progress.busy = progress.in_turn = False


def last_task(path: str) -> tuple[float, bool]:
    """When the rollout's last task began, and whether it has no end. It reads from the back."""
    with open(path, "rb") as file:
        size, length = file.seek(0, os.SEEK_END), 1 << 14
        while True:
            start = file.seek(max(0, size - length))
            began, unfinished = None, False
            for line in file:
                found = TASK.search(line, 0, HEAD)
                if found and line.endswith(b"\n"):
                    unfinished = found[1] == b"task_started"
                    if unfinished:
                        began = epoch(decoding.parsed(line).get("timestamp"))
            if began or not start:
                return began or 0, unfinished
            length *= 8


def has_settings(path: str) -> bool:
    """A rollout that holds only shell commands does not."""
    with open(path, "rb") as file:
        return any(SETTINGS.search(line, 0, HEAD) for line in file)


def meta(path: str) -> Json:
    with rollouts.opened(path) as file:
        return decoding.mapping(decoding.parsed(file.readline()), "payload")


def of_helper(about: Json) -> bool:
    """Whether the thread is a sub-agent or a side chat."""
    return isinstance(about.get("source"), dict) or about.get("thread_source") == "tui_side_chat"


def parent_of(about: Json) -> str | None:
    """The session that a helper works for. A sub-agent's `session_id` is that of its root."""
    if not of_helper(about):
        return None
    root = decoding.text(about, "session_id")
    if root and root != about.get("id"):
        return root
    return decoding.text(about, "parent_thread_id") or decoding.text(about, "forked_from_id")


def is_image_tag(part: object) -> bool:
    return (decoding.text(part, "text") or "").startswith(("<image", "</image>"))


def message_text(line: bytes) -> tuple[str, str] | None:
    payload = (
        decoding.mapping(decoding.parsed(line), "payload")
        if MESSAGE.search(line, 0, HEAD + 100)
        else {}
    )
    # Codex puts a tag before and after each image.
    parts = decoding.sequence(payload, "content")
    words = decoding.prose([part for part in parts if not is_image_tag(part)])
    if payload.get("type") != "message" or not words:
        return None
    if payload.get("role") == "user":
        return None if words.startswith(INJECTED) else ("User", words)
    return ("Assistant", words) if payload.get("role") == "assistant" else None


def message_id(line: bytes) -> str | None:
    return hashlib.sha256(line).hexdigest() if CONVERSATION.search(line, 0, HEAD) else None


def summary(path: str) -> Summary:
    with rollouts.opened(path) as file:
        about = decoding.mapping(decoding.parsed(file.readline()), "payload")
        first = next(filter(None, map(message_text, file)), None)
    return Summary(
        decoding.text(about, "cwd"),
        first and decoding.title(first[1]),
        login_of(about.get("creator_user_id"), about.get("creator_account_id")),
        scripted=about.get("source") == "exec",
        hidden=not about or of_helper(about),
    )
