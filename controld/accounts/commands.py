"""Running an account's official CLI on turnout's own behalf."""

import os
import pwd
import subprocess
from collections.abc import Mapping

from controld.accounts.registry import Registry
from controld.model import Account
from controld.providers import PROVIDERS
from shim import Refusal, search

DEFAULT_PATH = "/usr/bin:/bin"


def user_name(env: Mapping[str, str]) -> dict[str, str]:
    """Schedulers leave USER out, and the macOS keychain lookup needs it."""
    try:
        return {} if env.get("USER") else {"USER": pwd.getpwuid(os.getuid()).pw_name}
    except KeyError:
        return {}


def official(registry: Registry, account: Account, base: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """The command and its environment: on this account's login, whatever keys `base` holds."""
    provider, recorded = PROVIDERS[account.provider], registry.install.value.path
    if hazard := provider.profile.hazard(account):
        raise Refusal(hazard)
    path = base.get("PATH", DEFAULT_PATH)
    program, argv = search.command(provider.name, search.find(provider.name, [path, recorded]), path, recorded)
    dropped = (*provider.overriding, provider.variable)
    env = {key: value for key, value in base.items() if key not in dropped and not key.startswith("TURNOUT_")}
    # TURNOUT_OFF, in case what was found is another tool's shim that calls ours.
    env |= {"HOME": registry.home, "PATH": path, "TURNOUT_OFF": "1"} | user_name(env)
    return [program, *argv[1:]], env | ({provider.variable: account.value} if account.value else {})


def output(command: list[str], env: dict[str, str], timeout: float = 60) -> str:
    try:
        done = subprocess.run(
            command, env=env, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout, check=True
        )
    except (OSError, subprocess.SubprocessError) as error:
        cause = (
            error.strerror if isinstance(error, OSError) else "it failed" if hasattr(error, "returncode") else "it hung"
        )
        raise Refusal(f"cannot run {' '.join(command)}: {cause}. Run it yourself to see why.") from None
    return done.stdout.decode(errors="replace")
