"""Lines as the CLIs write them, for tests that need more of them than a real run can make.

Counts are always input, output, cache read and cache write, with input excluding the cache.
"""

import json
import uuid
from datetime import UTC, datetime


def line(entry):
    return json.dumps(entry, separators=(",", ":")) + "\n"


def timestamp(at):
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def claude_path(directory, cwd, session):
    folder = directory / "projects" / "".join(c if c.isalnum() else "-" for c in str(cwd))
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{session}.jsonl"


def claude_entry(kind, session, cwd, at, message, **more):
    head = {"parentUuid": str(uuid.uuid4()), "isSidechain": False}
    body = (
        {"type": kind, "message": message} if kind == "user" else {"message": message, "type": kind}
    )
    tail = {"uuid": str(uuid.uuid4()), "timestamp": timestamp(at), "cwd": str(cwd)}
    return line(head | body | tail | {"sessionId": session, "version": "2.1.358"} | more)


def claude_prompt(session, cwd, at, text):
    return claude_entry("user", session, cwd, at, {"role": "user", "content": text})


def claude_answer(
    session, cwd, at, message_id, counts, model="claude-opus-4-6", text="Done.", usage=(), **more
):
    keys = "input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"
    message = {
        "id": message_id,
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [{"type": "text", "text": text}],
        "usage": dict(zip(keys, counts, strict=True)) | dict(usage),
    }
    return claude_entry("assistant", session, cwd, at, message, requestId=f"r{message_id}", **more)


def codex_path(directory, session):
    folder = directory / "sessions/2026/01/01"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"rollout-2026-01-01T00-00-00-{session}.jsonl"


def codex_line(at, kind, **payload):
    return line({"timestamp": timestamp(at), "type": kind, "payload": payload})


def codex_usage(counts):
    uncached, output, read, written = counts
    return {
        "input_tokens": uncached + read + written,
        "cached_input_tokens": read,
        "cache_write_input_tokens": written,
        "output_tokens": output,
        "reasoning_output_tokens": output // 2,
        "total_tokens": sum(counts),
    }


def codex_count(at, counts, totals):
    """What every release writes after a response. Newer ones write a record before it."""
    info = {"total_token_usage": codex_usage(totals), "last_token_usage": codex_usage(counts)}
    return codex_line(at, "event_msg", type="token_count", info=info)


def codex_record(at, response_id, counts, model="gpt-5.5"):
    usage = codex_usage(counts)
    return codex_line(at, "token_usage_record", response_id=response_id, model=model, usage=usage)
