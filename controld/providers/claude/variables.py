"""The variables that make something other than an account's login pay for Claude.

One table serves the environment and every kind of settings. tests/e2e/test_variables.py compares
it with the names in the pinned binary.
"""

import re
from collections.abc import Callable

from msgspec import Struct

CREDENTIAL_HEADER = re.compile(r"^\s*(authorization|x-api-key)\s*:", re.IGNORECASE | re.MULTILINE)


def is_on(value: str) -> bool:
    return value.strip().lower() in ("1", "true", "yes", "on")


def has_credential_header(value: str) -> bool:
    return CREDENTIAL_HEADER.search(value) is not None


class Variable(Struct, frozen=True):
    takes_effect: Callable[[str], bool] = bool  # Whether a value does.
    other_service: bool = False  # Otherwise it is another credential for the same service.
    from_project: bool = True  # Claude also takes it from a project's settings.


CREDENTIAL = Variable()
USERS_CREDENTIAL = Variable(from_project=False)
SERVICE_SWITCH = Variable(is_on, other_service=True)
SERVICE_ADDRESS = Variable(other_service=True)

TABLE = {
    "ANTHROPIC_API_KEY": CREDENTIAL,
    "ANTHROPIC_AUTH_TOKEN": CREDENTIAL,
    "ANTHROPIC_CUSTOM_HEADERS": Variable(has_credential_header),
    "ANTHROPIC_FEDERATION_RULE_ID": CREDENTIAL,
    "ANTHROPIC_PROFILE": USERS_CREDENTIAL,
    "CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR": CREDENTIAL,
    "CLAUDE_CODE_GATEWAY_TOKEN_FILE_DESCRIPTOR": CREDENTIAL,
    "CLAUDE_CODE_OAUTH_TOKEN": USERS_CREDENTIAL,
    "CLAUDE_CODE_OAUTH_TOKEN_FILE_DESCRIPTOR": CREDENTIAL,
    "CLAUDE_SECURESTORAGE_CONFIG_DIR": USERS_CREDENTIAL,
    "ANTHROPIC_UNIX_SOCKET": SERVICE_ADDRESS,
    "CLAUDE_CODE_CUSTOM_OAUTH_URL": SERVICE_ADDRESS,
    "CLAUDE_CODE_RUNNER_MODEL_SOCKET": SERVICE_ADDRESS,
    "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": SERVICE_SWITCH,
    "CLAUDE_CODE_SIMPLE": SERVICE_SWITCH,
    "CLAUDE_CODE_USE_ANTHROPIC_AWS": SERVICE_SWITCH,
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD": SERVICE_SWITCH,
    "CLAUDE_CODE_USE_BEDROCK": SERVICE_SWITCH,
    "CLAUDE_CODE_USE_FOUNDRY": SERVICE_SWITCH,
    "CLAUDE_CODE_USE_GATEWAY": SERVICE_SWITCH,
    "CLAUDE_CODE_USE_GATEWAY_AUTH": SERVICE_SWITCH,
    "CLAUDE_CODE_USE_MANTLE": SERVICE_SWITCH,
    "CLAUDE_CODE_USE_VERTEX": SERVICE_SWITCH,
}
# In the environment this one chooses the account. In settings it replaces the one that was chosen.
IN_SETTINGS = TABLE | {"CLAUDE_CONFIG_DIR": USERS_CREDENTIAL}
