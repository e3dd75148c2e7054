"""What outranks a Codex login: a key or another service, in the environment or in settings.

tests/e2e/test_variables.py compares the variables with the names in the pinned binary.
"""

import os
from collections.abc import Iterator, Sequence

from controld.model import Account, Invocation, Override, Progress
from controld.providers import decoding, disk
from controld.providers.codex import arguments, profile
from controld.providers.interface import Env
from controld.text import epoch, tilde

HEADLESS_KEY = "CODEX_API_KEY"  # Only `codex exec` takes this one.
VARIABLES = (
    HEADLESS_KEY,
    "CODEX_ACCESS_TOKEN",
    "OPENAI_FEDERATION_RULE_ID",
    "OPENAI_IDENTITY_TOKEN_FILE",
    "OPENAI_IDENTITY_TOKEN_SOURCE",
)
ADAPTER_VARIABLE = "CODEX_PATH"
SERVICE, OWN_SERVICE = "model_provider", "openai"

_service_in = disk.Cached(lambda data: decoding.text(profile.parse_settings(data), SERVICE))


def in_environment(call: Invocation, env: Env) -> Override | None:
    if call.aimed:
        return Override((call.aimed,), elsewhere=True)
    active = [name for name in VARIABLES if env.get(name)]
    if call.kind != "headless" and HEADLESS_KEY in active:
        active.remove(HEADLESS_KEY)
    return Override(tuple(active), elsewhere=False) if active else None


def layers(account: Account, args: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    """The service that each layer of settings names, and where it is from. The last one wins.

    The account's own config.toml is left out, and Codex takes no service from a project's.
    """
    line = arguments.read(args)
    if "--ignore-user-config" not in line.given:
        shared = profile.settings_file(account)
        if "settings" in account.share and os.path.islink(shared):
            yield os.path.realpath(shared), _service_in(shared)
    if "--profile" in line.given:
        path = f"{account.dir}/{line.given['--profile']}.config.toml"
        yield path, _service_in(path)
    yield "--config", dict(map(arguments.setting, line.tokens)).get(SERVICE)


def in_settings(account: Account, args: Sequence[str], cwd: str) -> list[str]:
    named = [(where, service) for where, service in layers(account, args) if service]
    if not named or named[-1][1] == OWN_SERVICE:
        return []
    return [f"{SERVICE} in {tilde(named[-1][0])}"]


def read_payer(line: bytes, progress: Progress) -> None:
    """Codex records this only once, for the run that begins a session."""
    if b'"session_meta"' not in line[:128]:
        return
    record = decoding.parsed(line)
    if (epoch(record.get("timestamp")) or 0) < progress.since:
        return
    about = decoding.mapping(record, "payload")
    service = decoding.text(about, SERVICE)
    if service and service != OWN_SERVICE:
        progress.payer = f"the service {service}"
    # The versions that write account_scoped also name the login, unless there was none.
    elif about.get("account_scoped") and not about.get("creator_user_id"):
        progress.payer = "an API key"
