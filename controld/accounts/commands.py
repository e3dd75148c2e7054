"""Running an account's official CLI on turnout's own behalf."""

import os
import pwd
import subprocess
from collections.abc import Mapping

from msgspec import Struct

from controld.accounts.registry import Registry
from controld.model import Account
from controld.providers import PROVIDERS
from shim import Refusal, search


class Command(Struct, frozen=True):
    argv: list[str]
    env: dict[str, str]


def user_name(env: Mapping[str, str]) -> dict[str, str]:
    """Schedulers leave USER out, and the macOS keychain lookup needs it."""
    try:
        return {} if env.get("USER") else {"USER": pwd.getpwuid(os.getuid()).pw_name}
    except KeyError:
        return {}


def official_cli(registry: Registry, account: Account, base: Mapping[str, str]) -> Command:
    """How to run the CLI on this account's login, whatever keys the environment `base` holds."""
    provider, recorded = PROVIDERS[account.provider], registry.install.value.path
    hazard = provider.profile.hazard(account)
    if hazard:
        raise Refusal(hazard)
    path = base.get("PATH", search.DEFAULT_PATH)
    binary = search.find(provider.name, [path, recorded])
    program, argv = search.command(provider.name, binary, path, recorded)
    dropped = (*provider.keys.VARIABLES, provider.variable)
    env = {
        key: value
        for key, value in base.items()
        if key not in dropped and not key.startswith("TURNOUT_")
    }
    # TURNOUT_OFF, in case what was found is another tool's shim that calls ours.
    env |= {"HOME": registry.home, "PATH": path, "TURNOUT_OFF": "1"} | user_name(env)
    if account.value:
        env[provider.variable] = account.value
    return Command([program, *argv[1:]], env)


def output(
    cli: Command, args: list[str], timeout: float = 10, pass_fds: tuple[int, ...] = ()
) -> str:
    """What the CLI prints for these arguments."""
    argv = [*cli.argv, *args]
    try:
        return subprocess.check_output(
            argv,
            env=cli.env,
            cwd="/",
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=timeout,
            pass_fds=pass_fds,
            errors="replace",
        )
    except OSError as error:
        cause = error.strerror
    except subprocess.CalledProcessError:
        cause = "it failed"
    except subprocess.TimeoutExpired:
        cause = "it hung"
    raise Refusal(f"cannot run {' '.join(argv)}: {cause}. Run it yourself to see why.")
