"""Comparing two copies of a session, and choosing the session that `--continue` means."""

from collections.abc import Collection, Set
from typing import Literal

# How a second copy stands to a first:
#   same      byte for byte
#   behind    the first goes on where it ends
#   outdated  it has lines of its own, but none of them is part of the conversation
#   ahead     it has all of the first's conversation, and more
#   diverged  each has conversation that the other lacks
Relation = Literal["absent", "same", "behind", "outdated", "ahead", "diverged"]


def relation(first: Set[str], second: Set[str]) -> Relation:
    """From the messages that each has after their common beginning, where the second has lines."""
    if second <= first:
        return "outdated"
    return "ahead" if first <= second else "diverged"


def account_to_continue_on(
    selected: str,
    reachable: Collection[str],
    current: str,
    holders: Collection[str],
    same_file: Collection[str],
    moved_from: Collection[str],
) -> str | None:
    """The account on which `--continue` takes up a session, or None to pass the session over.

    All are account keys. `current` has the session's current copy, and `same_file` are those of its
    `holders` that have that very file, through shared history.
    """
    if current in reachable or selected in moved_from:
        return current
    if selected in same_file:
        return selected
    # The selected account's own CLI would open its stale copy.
    return current if selected in holders else None
