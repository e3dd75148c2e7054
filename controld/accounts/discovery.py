"""Finding config dirs that the user already has."""

import os

from controld.model import Account
from controld.providers.interface import Provider


def in_home(provider: Provider, names: list[str]) -> list[str]:
    """Those of a home's entries that may be this provider's dirs."""
    return sorted(
        name
        for name in names
        if name == provider.standard_dir or name.startswith(provider.discover)
    )


def is_own(provider: Provider, directory: str, home: str) -> bool:
    """Whether the dir belongs to this user, and is not the standard dir of some other home."""
    real = os.path.realpath(directory)
    try:
        if not os.path.isdir(real) or os.stat(real).st_uid != os.getuid():
            return False
    except (OSError, ValueError):
        return False
    if os.path.basename(real) == provider.standard_dir:
        return real == os.path.realpath(provider.standard_in(home))
    return True


def wishes(provider: Provider, account: Account) -> list[str | None]:
    """Names for a discovered account, best first: the dir's suffix, then the organisation."""
    base = os.path.basename(account.dir)
    bare, prefix = base.lstrip("."), provider.standard_dir.lstrip(".")
    suffix = bare.removeprefix(prefix).lstrip("-_.") if bare.startswith(prefix) else None
    identity = provider.profile.identity(account)
    organization = None
    if identity and identity.organization:
        organization = "-".join(identity.organization.lower().split())
    return [suffix, organization or None, "standard" if base == provider.standard_dir else bare]
