"""The environment in which the daemon runs a CLI on its own behalf."""

from collections.abc import Mapping

from controld.providers import PROVIDERS

PROXIES = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY")
NETWORK = (
    *PROXIES,
    *map(str.lower, PROXIES),
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    *(name for provider in PROVIDERS.values() for name in provider.network),
)
# How to reach the CLI and a keyring. A cron job has none of these, and must not erase them.
LOGIN_SESSION = ("PATH", "USER", "LANG", "TMPDIR", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")


def updated(known: Mapping[str, str], caller: Mapping[str, str]) -> dict[str, str]:
    """The latest caller's network settings, and the latest login session that any caller had."""
    kept = {name: value for name, value in known.items() if name in LOGIN_SESSION}
    return kept | {name: caller[name] for name in NETWORK + LOGIN_SESSION if name in caller}


def installed_path(recorded: str, callers: str) -> str:
    """A PATH on which the installed CLI comes first, whatever one launch had in front of it.

    The caller's entries follow, for a CLI that was installed after `ctl enable`. A project's own
    copy is never among them, because it would be run on every account's login.
    """
    usable = [
        entry
        for entry in callers.split(":")
        if entry.startswith("/") and "/node_modules/" not in entry
    ]
    return ":".join(dict.fromkeys([*recorded.split(":"), *usable]))
