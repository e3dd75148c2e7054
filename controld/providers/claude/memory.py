"""Pointing a launch at another account's project memory.

A link would let Claude read that memory, but Claude would then ask before each write. The
setting `autoMemoryDirectory` has no such drawback. It names one folder, so it is given per launch.
"""

import json
import os
import re
import struct
import unicodedata

from controld.model import Account
from controld.providers import decoding, disk, repositories
from controld.providers.claude import arguments, profile
from shim import Refusal

SETTING = "autoMemoryDirectory"
LONGEST_FOLDER = 200
DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"

_chosen = disk.Cached(lambda data: decoding.text(decoding.parsed(data), SETTING))


def folder_name(project: str) -> str:
    """The name under projects/. Claude works on UTF-16 units, and ends a long name in a hash."""
    encoded = unicodedata.normalize("NFC", project).encode("utf-16-le", "replace")
    units = [unit for (unit,) in struct.iter_unpack("<H", encoded)]
    name = re.sub(r"[^a-zA-Z0-9]", "-", "".join(map(chr, units)))
    if len(name) <= LONGEST_FOLDER:
        return name
    number = 0
    for unit in units:
        number = (number * 31 + unit) % 2**32
    number = min(number, 2**32 - number)  # Its size as a signed 32-bit number.
    suffix = ""
    while number:
        number, digit = divmod(number, 36)
        suffix = DIGITS[digit] + suffix
    return f"{name[:LONGEST_FOLDER]}-{suffix or '0'}"


def with_memory(args: list[str], account: Account, source: Account, cwd: str) -> list[str]:
    project = repositories.project_root(cwd)
    own_choices = {
        profile.settings_file(account),
        f"{cwd}/.claude/settings.json",
        f"{cwd}/.claude/settings.local.json",
        f"{project}/.claude/settings.local.json",
    }
    if any(map(_chosen, own_choices)):
        return args
    directory = _chosen(profile.settings_file(source))
    if not directory:
        projects = os.path.realpath(f"{source.dir}/projects")
        directory = f"{projects}/{folder_name(project)}/memory"
    return with_setting(args, directory, cwd)


def with_setting(args: list[str], directory: str, cwd: str) -> list[str]:
    """Only the last --settings counts, so the user's own is extended."""
    given = [token for token in arguments.scan(args) if token.name == "--settings"]
    if not given:
        return ["--settings", json.dumps({SETTING: directory}), *args]
    last = given[-1]
    text = last.values[0]
    if not text.lstrip().startswith("{"):
        if _chosen(os.path.join(cwd, text)):
            return args
        # A file may hold secrets, and its relative paths start from its own folder.
        raise Refusal(f'--settings names a file. Add "{SETTING}": {json.dumps(directory)} to it')
    try:
        merged = {SETTING: directory} | json.loads(text)
    except (ValueError, RecursionError):
        return args  # Claude will say what is wrong with it.
    return [*args[: last.start], "--settings", json.dumps(merged), *args[last.end :]]
