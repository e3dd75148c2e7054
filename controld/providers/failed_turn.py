"""What a provider's transcript says about a turn that the service did not answer."""

from msgspec import Struct

from controld.model import Failure, Reading


class FailedTurn(Struct, frozen=True):
    kind: Failure
    reason: str  # In the CLI's own words.
    reading: Reading | None = None  # What the failure proves about the account's limits.
    retrying: bool = False  # The CLI keeps the turn open, and only waits for the limit to lift.
