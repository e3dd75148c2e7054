"""Comparing copies of a session, following a transcript, and the choice for `--continue`."""

import json

import pytest

from controld.daemon.launches import transcripts
from controld.model import Progress
from controld.providers import PROVIDERS
from controld.rules.copies import account_to_continue_on
from controld.store import copies

CLAUDE = PROVIDERS["claude"].transcript


def line(provider, letter):
    """A capital stands for a message, and a small letter for bookkeeping."""
    if provider == "claude":
        entry = {"type": "user", "uuid": letter, "message": {"content": letter}}
    else:
        entry = {"type": "response_item", "payload": {"type": "message", "content": letter}}
    return json.dumps(entry if letter.isupper() else {"type": "note", "text": letter}) + "\n"


@pytest.mark.parametrize(
    ("source", "target", "relation"),
    [
        ("AB", None, "absent"),
        ("AB", "AB", "same"),
        ("ABx", "A", "behind"),
        ("AB", "ABx", "outdated"),
        ("AxB", "Ay", "outdated"),
        ("A", "AB", "ahead"),
        ("Ax", "AyB", "ahead"),
        ("AB", "AC", "diverged"),
    ],
)
@pytest.mark.parametrize("long_beginning", [False, True])
def test_copies_are_compared_by_their_conversation(
    tmp_path, provider, source, target, relation, long_beginning
):
    beginning = line(provider, "Z" * (copies.BLOCK + 5)) if long_beginning else ""
    for name, letters in ("source", source), ("target", target):
        if letters:
            lines = "".join(line(provider, letter) for letter in letters)
            (tmp_path / f"{name}.jsonl").write_text(beginning + lines + '{"half a line')
    paths = (str(tmp_path / f"{name}.jsonl") for name in ("source", "target"))
    assert copies.compare(*paths, PROVIDERS[provider].transcript.message_id) == relation


@pytest.mark.parametrize(
    ("current", "holders", "same_file", "moved_from", "expected"),
    [
        ("own", ["own"], ["own"], [], "own"),
        ("pooled", ["pooled"], ["pooled"], [], "pooled"),
        ("other", ["own", "other"], ["other"], ["own"], "other"),
        ("other", ["own", "other"], ["own", "other"], [], "own"),
        ("other", ["own", "other"], ["other"], [], "other"),
        ("other", ["pooled", "other"], ["other"], ["pooled"], None),
    ],
)
def test_the_account_for_continue(current, holders, same_file, moved_from, expected):
    reach = ["own", "pooled"]
    assert account_to_continue_on("own", reach, current, holders, same_file, moved_from) == expected


def entry(kind, second, content):
    fields = {"type": kind, "timestamp": f"1970-01-01T00:00:{second:02}Z"}
    return json.dumps(fields | {"message": {"content": content, "model": "m"}}) + "\n"


def test_a_long_line_hides_no_turn_before_it(tmp_path):
    result = [{"type": "tool_result", "content": "x" * 5_000_000}]
    lines = [entry("user", 1, "old"), entry("user", 20, "new"), entry("assistant", 21, "a step")]
    (path := tmp_path / "t.jsonl").write_text("".join([*lines, entry("user", 22, result)]))
    progress = transcripts.read_news(CLAUDE, transcripts.Cursor(Progress(10)), str(path)).progress
    assert (progress.started, progress.answered) == (1, 1)


def test_a_half_written_line_is_read_when_it_is_whole(tmp_path):
    text, path = entry("user", 20, "words"), tmp_path / "t.jsonl"
    path.write_text(text[:30])
    cursor = transcripts.read_news(CLAUDE, transcripts.Cursor(Progress(10)), str(path))
    assert cursor.progress.started == transcripts.unread_bytes(cursor, str(path)) == 0
    with path.open("a") as file:
        file.write(text[30:])
    assert transcripts.read_news(CLAUDE, cursor, str(path)).progress.started == 1
