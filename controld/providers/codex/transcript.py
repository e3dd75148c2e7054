"""The lines of a Codex rollout."""

import hashlib
import re

from controld.model import Progress, Summary, login_of
from controld.providers import decoding, disk
from controld.providers.codex import failures, keys
from controld.providers.interface import Json
from controld.text import epoch

OF_INTEREST = re.compile(
    rb'"type": ?"(?:task_started|task_complete|turn_aborted|turn_context|token_count'
    rb'|token_usage_record)"'
)
MESSAGE = re.compile(rb'"role": ?"(?:user|assistant)"')
CONVERSATION = re.compile(rb'"type": ?"(?:response_item|compacted)"')
HEAD = 200  # A line's kind stands within this many bytes of its start.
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
            progress.busy = progress.in_turn = False


def meta(path: str) -> Json:
    return decoding.mapping(decoding.parsed(next(disk.opening(path), b"")), "payload")


def of_sub_agent(about: Json) -> bool:
    return isinstance(about.get("source"), dict)


def message_text(line: bytes) -> tuple[str, str] | None:
    payload = (
        decoding.mapping(decoding.parsed(line), "payload")
        if MESSAGE.search(line, 0, HEAD + 100)
        else {}
    )
    words = decoding.prose(payload.get("content"))
    if payload.get("type") != "message" or not words:
        return None
    if payload.get("role") == "user":
        return None if words.startswith(INJECTED) else ("User", words)
    return ("Assistant", words) if payload.get("role") == "assistant" else None


def message_id(line: bytes) -> str | None:
    return hashlib.sha256(line).hexdigest() if CONVERSATION.search(line, 0, HEAD) else None


def summary(path: str) -> Summary:
    lines = disk.opening(path)
    about = decoding.mapping(decoding.parsed(next(lines, b"")), "payload")
    first = next(filter(None, map(message_text, lines)), None)
    return Summary(
        decoding.text(about, "cwd"),
        first and decoding.title(first[1]),
        login_of(about.get("creator_user_id"), about.get("creator_account_id")),
        scripted=about.get("source") == "exec",
        hidden=not about or of_sub_agent(about),
    )
