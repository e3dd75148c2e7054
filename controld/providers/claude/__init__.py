"""Claude Code."""

import os

from controld.providers.claude import (
    arguments,
    hooks,
    keys,
    probe,
    profile,
    sessions,
    sharing,
    transcript,
)
from controld.providers.interface import Env, Provider


def is_cli(executable: str, command_line: list[str]) -> bool:
    native = (
        os.path.basename(executable) in ("claude", "claude.exe")
        or "/claude/versions/" in executable
    )
    return native or any(word.endswith("/claude-code/cli.js") for word in command_line[:2])


def is_tool(command_line: list[str], env: Env) -> bool:
    return any("/shell-snapshots/" in word for word in command_line)


CLAUDE = Provider(
    name="claude",
    label="Claude",
    variable="CLAUDE_CONFIG_DIR",
    tested="2.1.358",
    standard_dir=".claude",
    discover=".claude-",
    is_cli=is_cli,
    is_tool=is_tool,
    network=(
        "NODE_EXTRA_CA_CERTS",
        "CLAUDE_CODE_CERT_STORE",
        "CLAUDE_CODE_CLIENT_CERT",
        "CLAUDE_CODE_CLIENT_KEY",
    ),
    session_variable="CLAUDE_CODE_SESSION_ID",
    switch_command="/account",
    # Claude restores the terminal on SIGTERM, so this is for SIGKILL. It does not leave the
    # alternate screen a second time, which would move the cursor.
    reset=(
        "\x1b[?1006l\x1b[?1003l\x1b[?1002l\x1b[?1000l\x1b[?1047l\x1b[<u\x1b[>4;0m"
        "\x1b[?2004l\x1b[?1004l\x1b[?25h"
    ),
    drops_prompt=False,
    login_revokes=False,
    editor_setting="claudeCode.claudeProcessWrapper",
    arguments=arguments,
    keys=keys,
    profile=profile,
    sharing=sharing,
    probe=probe,
    sessions=sessions,
    transcript=transcript,
    hooks=hooks,
)
