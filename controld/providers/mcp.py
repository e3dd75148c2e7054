"""An MCP server's settings as the words of an `mcp add` command, without its secrets."""

import re
from collections.abc import Iterator

from controld.providers import decoding

SECRET = re.compile(r"key|token|secret|password|auth|://[^/]*@", re.IGNORECASE)
BLANK = "..."


def address(server: object) -> str | None:
    """None for a local server."""
    url = decoding.text(server, "url")
    return url and url.partition("?")[0]


def masked(args: list[str]) -> Iterator[str]:
    value_follows = False
    for word in args:
        secret, flag = bool(SECRET.search(word)), word.startswith("-")
        if secret and flag:
            name, equals, _ = word.partition("=")
            yield f"{name}={BLANK}" if equals else name
        else:
            yield BLANK if secret or value_follows else word
        value_follows = secret and flag and "=" not in word


def command(server: object) -> list[str]:
    variables = [
        word for name in decoding.mapping(server, "env") for word in ("--env", f"{name}={BLANK}")
    ]
    args = masked(list(map(str, decoding.sequence(server, "args"))))
    return [*variables, "--", decoding.text(server, "command") or BLANK, *args]
