"""One line of what `ctl sync` did, would do or cannot do. It never holds a setting's value."""

from typing import Literal

from msgspec import Struct

Action = Literal[
    "link",
    "add",
    "change",
    "remove",
    "pending",  # It waits until the account's CLI has quit.
    "failed",
    "differs",  # The account has a file of its own where a link should be.
    "own",  # The account has made another choice, which stands.
    "unconfirmed",  # A server that may hold a secret, about which the user has not been asked.
    "withheld",
    "missing",  # Its item is not shared. The detail is the command that brings it over.
    "sign_in",  # The detail is the command that signs in to this server.
]


class Step(Struct, frozen=True):
    action: Action
    what: str
    detail: str = ""
    path: str | None = None  # Of a link.
    target: str | None = None
