"""Showing the account in Codex's footer.

No built-in item of the footer can show it, but an MCP server can draw the whole line. That server
is named on the command line, so no account's config changes and headless runs never start it.
"""

import json
import os
import sys

from controld.model import Account
from controld.providers import decoding
from controld.providers.codex import arguments, profile

SERVER = os.path.join(os.path.dirname(__file__), "footer_server.py")
PROVIDER_KEY = "tui.status_line_provider"


def with_footer(args: list[str], account: Account, state_dir: str) -> list[str]:
    line = arguments.read(args)
    overrides = [token for token in line.tokens if token.name == "--config"]
    has_own = decoding.dig(profile.settings(account), *PROVIDER_KEY.split(".")) or any(
        token.values[0].startswith(PROVIDER_KEY) for token in overrides
    )
    runs_elsewhere = "--remote" in line.given or "--cloud" in line.given
    if has_own or runs_elsewhere:
        return args
    # A JSON string or list is also valid TOML.
    command = json.dumps(sys.executable, ensure_ascii=False)
    server_args = json.dumps(["-IS", SERVER, state_dir, account.name], ensure_ascii=False)
    server = f'{{command={command},args={server_args},env_vars=["TURNOUT_LAUNCH","TZ"]}}'
    added = [
        *("-c", "features.tui_extensions_statusline=true"),
        *("-c", f"mcp_servers.turnout_footer={server}"),
        *("-c", f'{PROVIDER_KEY}={{server="turnout_footer",tool="statusline"}}'),
    ]
    # Any override rules out the shared server, and Codex warns of that unless it was asked for.
    alone = [] if "--no-daemon" in line.given else ["--no-daemon"]
    # Overrides after a subcommand replace those before it, so these go beside the user's last.
    position = overrides[-1].start if overrides else 0
    return [*alone, *args[:position], *added, *args[position:]]
