"""Keys in a project's settings or in --settings, which outrank the login."""

import os
from collections.abc import Iterator, Sequence

from controld import system
from controld.model import Account
from controld.providers import decoding, disk, flags
from controld.providers.claude import arguments
from controld.providers.interface import Json
from controld.text import tilde

HELPER = "apiKeyHelper"
CALLERS_OWN = ("/dev/fd/", "/dev/stdin", "/proc/")  # Such a path means another file in the daemon.


def said_of(settings: Json) -> dict[str, bool]:
    """For each such setting that is there, whether it is on. No value is kept."""
    env = decoding.mapping(settings, "env")
    found = {name: bool(env[name]) for name in arguments.API_KEYS if name in env}
    found |= {name: arguments.is_on(str(env[name])) for name in arguments.CLOUDS if name in env}
    return found | ({HELPER: bool(settings[HELPER])} if HELPER in settings else {})


_file = disk.Cached(lambda data: said_of(decoding.parsed(data)))


def project_files(cwd: str, sources: list[str]) -> Iterator[str]:
    if "project" in sources:
        yield f"{cwd}/.claude/settings.json"
    if "local" in sources:
        for folder in reversed(list(system.ancestors(cwd))):
            path = f"{folder}/.claude/settings.local.json"
            if _file(path) and folder in (cwd, repository_top(cwd)):
                yield path


def repository_top(cwd: str) -> str | None:
    return next(
        (folder for folder in system.ancestors(cwd) if os.path.exists(f"{folder}/.git")), None
    )


def outranking(account: Account, args: Sequence[str], cwd: str) -> list[str]:
    given = (
        flags.options(arguments.scan(args))
        if any(word.startswith("--setting") for word in args)
        else {}
    )
    sources = given.get("--setting-sources", "project,local").replace(" ", "").split(",")
    # In the home, the project's settings are the standard account's own.
    layers = [
        (path, _file(path))
        for path in project_files(cwd, sources)
        if os.path.dirname(path) != account.real
    ]
    if (extra := given.get("--settings", "")).lstrip().startswith("{"):
        layers.append(("--settings", said_of(decoding.parsed(extra))))
    elif extra and not extra.startswith(CALLERS_OWN):
        layers.append(("--settings", _file(os.path.join(cwd, extra))))
    last = {name: (on, where) for where, said in layers for name, on in (said or {}).items()}
    return [f"{name} in {tilde(where)}" for name, (on, where) in last.items() if on]
