"""The lines of a Codex rollout."""

import re

from controld.model import Failure, Progress, Reading, Summary, login_of
from controld.providers import decoding, disk
from controld.providers.codex import windows
from controld.providers.interface import Json
from controld.text import epoch

OF_INTEREST = re.compile(
    rb'"type": ?"(?:task_started|task_complete|turn_aborted|turn_context|token_count|token_usage_record)"'
)
MESSAGE = re.compile(rb'"role": ?"(?:user|assistant)"')
HEAD = 200  # A line's kind stands within this many bytes of its start.
INJECTED = ("<", "# AGENTS.md")


def failure(error: Json) -> Failure:
    if "encrypted_content" in (decoding.text(error, "message") or ""):
        return "rejected"
    kinds: dict[str | None, Failure] = {
        "usage_limit_exceeded": "limit",
        "unauthorized": "signed_out",
    }
    return kinds.get(decoding.text(error, "codex_error_info"), "other")


def complaint(error: Json) -> str:
    message = decoding.text(error, "message") or ""
    return decoding.title(decoding.text(decoding.parsed(message), "error", "message") or message)


def digest(line: bytes, progress: Progress) -> None:
    if not OF_INTEREST.search(line, 0, HEAD):
        return
    entry = decoding.parsed(line)
    payload, at = decoding.mapping(entry, "payload"), epoch(entry.get("timestamp"))
    if entry.get("type") == "turn_context":
        progress.model, progress.cwd = (
            decoding.text(payload, "model"),
            decoding.text(payload, "cwd"),
        )
    if at is None or at < progress.since:
        return
    match payload.get("type") or entry.get("type"):
        case "task_started":
            progress.busy = True
        case (
            "turn_context"
        ):  # A `!` command is a task too, but has no context. It must not hide a limit before it.
            progress.started += not progress.in_turn
            progress.busy, progress.in_turn, progress.failure = True, True, None
        case "token_usage_record":
            progress.answered += 1
        case "token_count":
            snapshot = decoding.mapping(payload, "rate_limits")
            if found := windows.of(snapshot):
                progress.readings.append(
                    Reading(at, tuple(found), extra=windows.has_credit(snapshot))
                )
        case "task_complete" | "turn_aborted":
            if error := decoding.mapping(payload, "error"):
                progress.failure, progress.reason = failure(error), complaint(error)
                if (
                    progress.failure == "limit"
                ):  # It was refused, so whatever credit there is has no room.
                    progress.readings.append(Reading(at, extra=False))
            progress.busy = progress.in_turn = False


def meta(path: str) -> Json:
    return decoding.mapping(decoding.parsed(next(disk.opening(path), b"")), "payload")


def of_sub_agent(about: Json) -> bool:
    return isinstance(about.get("source"), dict)


def said(line: bytes) -> tuple[str, str] | None:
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


def summary(path: str) -> Summary:
    lines = disk.opening(path)
    about = decoding.mapping(decoding.parsed(next(lines, b"")), "payload")
    first = next(filter(None, map(said, lines)), None)
    return Summary(
        decoding.text(about, "cwd"),
        first and decoding.title(first[1]),
        login_of(about.get("creator_user_id"), about.get("creator_account_id")),
        scripted=about.get("source") == "exec",
        hidden=not about or of_sub_agent(about),
    )
