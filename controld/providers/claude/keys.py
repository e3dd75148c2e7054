"""What outranks a Claude login: a key or another service, in the environment or in settings."""

import os
from collections.abc import Iterator, Sequence

from controld.model import Account, Invocation, Override, Progress
from controld.providers import decoding, disk, flags, repositories
from controld.providers.claude import arguments
from controld.providers.claude.variables import IN_SETTINGS, TABLE
from controld.providers.interface import Env, Json
from controld.text import tilde

VARIABLES = tuple(TABLE)
ADAPTER_VARIABLE = "CLAUDE_CODE_EXECUTABLE"
BASE_URL, OWN_SERVICE = "ANTHROPIC_BASE_URL", "https://api.anthropic.com"
HELPER = "apiKeyHelper"
CALLERS_OWN = ("/dev/fd/", "/dev/stdin", "/proc/")  # Such a path means another file in the daemon.
CREDENTIAL_KINDS = {"key": "an API key", "token": "a token"}
LOGIN_WAS_USED = ""  # A value of `Progress.payer` that names no other payer, and is final.

# For each setting that can outrank the login and is present, whether it is on. No value is kept.
Switches = dict[str, bool]


def in_environment(call: Invocation, env: Env) -> Override | None:
    if call.aimed:
        return Override((call.aimed,), elsewhere=True)
    active = [name for name in TABLE if name in env and TABLE[name].takes_effect(env[name])]
    if not active:
        return None
    services = [name for name in active if TABLE[name].other_service]
    if services:
        return Override(tuple(services), elsewhere=True)
    # Dropping only the key would send the subscription's token to that other service.
    if env.get(BASE_URL, "").rstrip("/") not in ("", OWN_SERVICE):
        return Override((*active, BASE_URL), elsewhere=True)
    return Override(tuple(active), elsewhere=False)


def switches_in(settings: Json) -> Switches:
    found = {
        name: value is not None and IN_SETTINGS[name].takes_effect(str(value))
        for name, value in decoding.mapping(settings, "env").items()
        if name in IN_SETTINGS
    }
    if HELPER in settings:
        found[HELPER] = bool(settings[HELPER])
    return found


def switches_in_file(data: bytes) -> Switches:
    text = data.decode("utf-8-sig", errors="replace")  # Claude too reads past a stray byte.
    settings = decoding.parsed(text)
    if settings:
        return switches_in(settings)
    # Claude may make more of the file than we can, so a name in it counts as set.
    return {name: True for name in (*IN_SETTINGS, HELPER) if f'"{name}"' in text}


_file = disk.Cached(switches_in_file)


def project_files(cwd: str, sources: list[str]) -> Iterator[str]:
    if "project" in sources:
        yield f"{cwd}/.claude/settings.json"
    if "local" in sources:
        # From a linked worktree, Claude also reads those of the main checkout.
        top = repositories.checkout_root(cwd)
        for folder in dict.fromkeys([top and repositories.main_root(top), top, cwd]):
            if folder:
                yield f"{folder}/.claude/settings.local.json"


def layers(account: Account, args: Sequence[str], cwd: str) -> Iterator[tuple[str, Switches]]:
    """The settings that are not the account's own, and where each is from. The last one wins."""
    given = {}
    if any(word.startswith("--setting") for word in args):
        given = flags.options(arguments.scan(args))
    sources = given.get("--setting-sources", "user,project,local").replace(" ", "").split(",")
    shared = f"{account.dir}/settings.json"
    if "user" in sources and "settings" in account.share and os.path.islink(shared):
        yield os.path.realpath(shared), _file(shared) or {}
    for path in project_files(cwd, sources):
        # In the home, the project's settings are the standard account's own.
        if os.path.dirname(path) != account.real:
            found = _file(path) or {}
            taken = [name for name in found if name == HELPER or IN_SETTINGS[name].from_project]
            yield path, {name: found[name] for name in taken}
    extra = given.get("--settings", "")
    if extra.lstrip().startswith("{"):
        yield "--settings", switches_in(decoding.parsed(extra))
    elif extra and not extra.startswith(CALLERS_OWN):
        yield "--settings", _file(os.path.join(cwd, os.path.expanduser(extra))) or {}


def in_settings(account: Account, args: Sequence[str], cwd: str) -> list[str]:
    last = {}
    for where, switches in layers(account, args, cwd):
        for name, on in switches.items():
            last[name] = where if on else None
    return [f"{name} in {tilde(where)}" for name, where in last.items() if where]


def read_payer(line: bytes, progress: Progress) -> None:
    """Each time that it opens or closes a session, Claude lists every route that it ever had.

    So once the login is among them, the list cannot tell which of them pays now.
    """
    if b"api-request-route" not in line[:64] or progress.payer == LOGIN_WAS_USED:
        return
    record = decoding.parsed(line)
    service = decoding.text(record, "provider")
    if service and service != "anthropic":
        progress.payer = f"the service {service}"
    elif record.get("credential") == "login":
        progress.payer = LOGIN_WAS_USED
    else:
        progress.payer = CREDENTIAL_KINDS.get(decoding.text(record, "credential") or "")
