"""What an account or a pool may be called, and what a name that a user typed stands for."""

import bisect
from collections.abc import Iterable, Sequence

from controld.model import Account
from controld.spelling import fold
from shim import Refusal

LONGEST = 64
DEFAULT = "default"


def objection(name: str) -> str | None:
    if not name or name != name.strip():
        return "it is empty, or begins or ends with a space"
    if len(name) > LONGEST or len(name.encode(errors="replace")) > 3 * LONGEST:
        return f"it is longer than {LONGEST} characters"
    if name.startswith("-") or "/" in name or ":" in name or not name.isprintable():
        return 'it begins with "-", or holds "/", ":" or a control character'
    if fold(name) == DEFAULT:
        return "that word stands for the default account"
    return None


def check(name: str, taken: Iterable[str]) -> None:
    if reason := objection(name):
        raise Refusal(f'"{name}" cannot be a name: {reason}. Choose another.')
    if fold(name) in map(fold, taken):
        raise Refusal(f'the name "{name}" is taken. Choose another.')


def unused(wishes: Sequence[str | None], taken: Iterable[str]) -> str:
    """A name for a discovered dir: the first wish that is free, else the first with a number."""
    used = set(map(fold, taken))
    valid = [wish for wish in wishes if wish and not objection(wish)] or ["account"]
    numbered = [f"{valid[0][: LONGEST - 6]}-{number}" for number in range(2, len(used) + 3)]
    return next(name for name in valid + numbered if fold(name) not in used)


def split(text: str, providers: Iterable[str]) -> tuple[str | None, str]:
    provider, colon, name = text.strip().partition(":")
    return (fold(provider), name) if colon and fold(provider) in providers else (None, text.strip())


def listing(accounts: Iterable[Account]) -> str:
    names = list(dict.fromkeys(account.name for account in accounts))
    return ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")


def resolve(
    text: str, accounts: dict[str, list[Account]], defaults: dict[str, str]
) -> list[Account]:
    """The accounts that a NAME on the command line means: at most one for each provider."""
    provider, name = split(text, accounts)
    choices = [
        account for key, listed in accounts.items() if provider in (None, key) for account in listed
    ]
    wanted = fold(name)
    if wanted == DEFAULT:
        found = [
            account for account in choices if fold(account.name) == fold(defaults[account.provider])
        ]
    else:
        found = [account for account in choices if fold(account.name) == wanted]
        if not found and wanted:
            found = [account for account in choices if fold(account.name).startswith(wanted)]
            if len({fold(account.name) for account in found}) > 1:
                raise Refusal(f'"{name}" could be {listing(found)}. Type more of the name.')
    if not found:
        raise Refusal(f'no account "{text}". Accounts: {listing(choices)}.')
    return found


def shortest(session: str, ids: Sequence[str]) -> str:
    """A beginning of an id that no other in the sorted list shares."""
    position = bisect.bisect_left(ids, session)
    neighbours = [other for other in ids[max(position - 1, 0) : position + 2] if other != session]
    for beginning in session[:8], session[:13], session[:18]:
        if not any(other.startswith(beginning) for other in neighbours):
            return beginning
    return session
