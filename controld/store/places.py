"""Where turnout's files are. `ctl enable` writes the answer into the shims, so cron gets it too."""

import os
import sys

from shim import client

Places = dict[str, str]  # home, config (a file), state, data, and the python that runs controld.


def shims(places: Places) -> str:
    return f"{places['data']}/shims"


def plugin(places: Places, provider: str) -> str:
    return f"{places['data']}/plugins/{provider}"


def enabled_on_path(home: str) -> Places | None:
    """The places of the shims that this shell runs, whatever its XDG variables say."""
    for directory in os.environ.get("PATH", "").split(":"):
        if directory.endswith("/turnout/shims"):
            try:
                with open(f"{os.path.dirname(directory)}/install.json", "rb") as record:
                    places: Places = client.decode(record.read())["places"]
            except (OSError, ValueError, KeyError):
                continue
            if places["home"] == home:
                return places
    return None


def locate() -> Places:
    home = os.path.expanduser("~")
    if not (places := enabled_on_path(home)):
        import platformdirs  # It would triple the time of a report, which seldom gets here.

        dirs = platformdirs.PlatformDirs("turnout")
        config = f"{dirs.user_config_dir}/config.toml"
        places = {
            "home": home,
            "config": config,
            "state": dirs.user_state_dir,
            "data": dirs.user_data_dir,
        }
    return places | {"python": sys.executable}
