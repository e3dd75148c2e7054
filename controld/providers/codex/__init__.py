"""The Codex CLI."""

import os

from controld.providers.codex import (
    arguments,
    keys,
    probe,
    profile,
    records,
    sessions,
    sharing,
    transcript,
)
from controld.providers.interface import Env, Provider


def is_cli(executable: str, command_line: list[str]) -> bool:
    name = os.path.basename(executable)
    return name == "codex" or name.startswith(("codex-x86_64", "codex-aarch64"))


def is_tool(command_line: list[str], env: Env) -> bool:
    return "CODEX_THREAD_ID" in env


CODEX = Provider(
    name="codex",
    label="Codex",
    variable="CODEX_HOME",
    tested="0.177.4",
    standard_dir=".codex",
    discover=".codex",
    is_cli=is_cli,
    is_tool=is_tool,
    network=("CODEX_CA_CERTIFICATE", "CODEX_REFRESH_TOKEN_URL_OVERRIDE", "CODEX_SQLITE_HOME"),
    session_variable="CODEX_THREAD_ID",
    switch_command="!ctl switch",
    # Codex dies of SIGTERM on the spot, with the terminal as it had it.
    reset=(
        "\x1b[?1006l\x1b[?1015l\x1b[?1003l\x1b[?1002l\x1b[?1000l\x1b[<1u\x1b[?1007l\x1b[?1049l\x1b[<1u\x1b[<u"
        "\x1b[>4;0m\x1b[?2004l\x1b[?1004l\x1b[?2026l\x1b[0m\x1b[?25h"
    ),
    drops_prompt=True,
    login_revokes=True,
    editor_setting=None,
    arguments=arguments,
    keys=keys,
    profile=profile,
    sharing=sharing,
    probe=probe,
    sessions=sessions,
    transcript=transcript,
    hooks=None,
    records=records,
)
