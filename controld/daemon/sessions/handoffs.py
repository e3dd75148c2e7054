"""The file that gives a fresh session the end of an old one."""

import os
import time

from controld.daemon.sessions.scanner import Copy
from controld.providers import PROVIDERS, disk
from controld.store import files
from shim import Refusal

CHARACTERS = 60_000  # About 15,000 tokens.
TAIL = 32 << 20  # Bytes at the end of the transcript in which they are looked for.
KEPT_FOR = 7 * 86400


def recent_text(copy: Copy) -> str:
    transcript = PROVIDERS[copy.account.provider].transcript
    with open(copy.path, "rb") as file:
        file.seek(max(0, copy.size - TAIL))
        messages = filter(None, map(transcript.message_text, file))
        return "".join(f"## {who}\n\n{words}\n\n" for who, words in messages)[-CHARACTERS:]


def write(state: str, copy: Copy) -> str:
    """Returns the file's path, and deletes the files of old hand-offs."""
    text = recent_text(copy)
    if not text:
        raise Refusal(f"session {copy.session} has no text to hand over.")
    folder = f"{state}/handoffs"
    for name in disk.names_in(folder):
        if time.time() - os.path.getmtime(f"{folder}/{name}") > KEPT_FOR:
            files.remove(f"{folder}/{name}")
    path, heading = f"{folder}/{copy.session}.md", f"# The end of session {copy.session}"
    files.write(path, f"{heading}\n\n{text}".encode(errors="replace"), 0o600)
    return path
