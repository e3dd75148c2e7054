"""What can be told from an MCP server's settings: whether they may hold a secret or need a sign-in.

The tests for a secret lean towards yes, since a wrong yes costs the user only one confirmation.
"""

import re
from collections.abc import Iterator
from typing import Any

from controld.providers import decoding

KIND = "MCP server"
# Claude fills in ${NAME} from the environment, so such a value holds nothing itself.
REFERENCE = re.compile(r"((Bearer|Basic|Token) )?\$\{\w+(:-)?\}", re.IGNORECASE)
PLAIN_URL = re.compile(
    r"(https?|wss?)://([a-z-]{1,19}\d{0,2}|\d{1,3})(\.([a-z-]{1,19}\d{0,2}|\d{1,3})){0,8}(:\d+)?"
    r"(/(mcp|sse|api|http|stream|v\d{1,2})){0,4}/?",
    re.IGNORECASE,
)
SECRET_WORD = re.compile(
    r"key|token|secret|passw|passphrase|auth|bearer|credential|header|cookie"
    r"|(?<![a-z])(pass|pwd?|pat|dsn)(?![a-z])",
    re.IGNORECASE,
)
# The short options that usually take a password, a key, a token or a header.
SECRET_OPTION = re.compile(r"(?<!\S)-(p|[ktH](?![a-zA-Z]))")
USER_AND_PASSWORD = re.compile(r"(?<!npm)(?<!jsr):[^\s:@]+@")
ASSIGNMENT = re.compile(r"(?<!\w)[A-Z][A-Z0-9_]*=\S")
LONG_RUN = re.compile(r"[A-Za-z0-9_-]{20,}")
BASE64 = re.compile(r"[A-Za-z0-9+][A-Za-z0-9+/]{29,}=*")
VALUE_TABLES = ("env", "headers", "http_headers")
HARMLESS_KEYS = ("type", "cwd", "env_vars", "env_http_headers", "bearer_token_env_var", "tools")
TOOL_LISTS = ("enabled_tools", "disabled_tools", "scopes")


def texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from texts_in(each)


def is_literal(text: str) -> bool:
    return bool(REFERENCE.sub("", text).strip())


def looks_secret(word: str) -> bool:
    """For a word of a command line, where most words are harmless."""
    word = REFERENCE.sub("", word)
    if "://" in word:
        return not PLAIN_URL.fullmatch(word)
    signs = SECRET_WORD, SECRET_OPTION, USER_AND_PASSWORD, ASSIGNMENT
    if any(sign.search(word) for sign in signs):
        return True
    runs = [word] if BASE64.fullmatch(word) else LONG_RUN.findall(word)
    # Unlike a package's name, a random key has digits or letters of both cases.
    return any(re.search(r"\d|[a-z][A-Z]", run) for run in runs)


def may_hold_secret(server: dict[str, Any]) -> bool:
    for key, value in server.items():
        if key in HARMLESS_KEYS or key in TOOL_LISTS:
            continue
        if key in VALUE_TABLES:
            found = any(is_literal(str(each)) for each in decoding.mapping(value).values())
        elif key == "url":
            found = is_literal(str(value)) and not PLAIN_URL.fullmatch(str(value))
        elif key == "oauth":
            found = any("secret" in name.lower() for name in decoding.mapping(value))
        elif key == "command" and isinstance(value, str):
            # A program's own path is no secret, however odd its folders' names are.
            found = any(map(looks_secret, value.split()[1:])) or bool(ASSIGNMENT.match(value))
        elif SECRET_WORD.search(key):
            found = any(map(is_literal, texts_in(value)))
        else:
            found = any(map(looks_secret, texts_in(value)))
        if found:
            return True
    return False


def may_need_sign_in(server: dict[str, Any]) -> bool:
    """True of a remote server whose settings give it nothing else to authenticate with."""
    other_means = (
        "headers",
        "headersHelper",
        "http_headers",
        "env_http_headers",
        "bearer_token",
        "bearer_token_env_var",
    )
    return "url" in server and not any(server.get(key) for key in other_means)


def normalised(server: dict[str, Any]) -> dict[str, Any]:
    """Without the differences that arise when a CLI saves a server that it has not changed."""
    kept = {}
    for key, value in server.items():
        is_default = (key, value) in (("enabled", True), ("required", False), ("type", "stdio"))
        if is_default or (value in ([], {}) and key not in TOOL_LISTS):
            continue
        kept[key] = int(value) if isinstance(value, float) and value.is_integer() else value
    return kept
