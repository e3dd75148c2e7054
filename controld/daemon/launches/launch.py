"""What is known of one launch. Only the `launches` package changes it."""

import dataclasses

from controld import system
from controld.daemon.launches.processes import Cli
from controld.daemon.launches.transcripts import Cursor
from controld.model import Account, Activity, Observation, Progress, Receipt, Window
from controld.providers import PROVIDERS
from controld.providers.interface import Provider


@dataclasses.dataclass(slots=True)
class Watch:
    """The files that tell when a running CLI has to be looked at again."""

    # The stamps of the provider's watched paths when the CLI was last observed.
    observed_at_stamps: list[system.Stamp | None] = dataclasses.field(default_factory=list)
    settling_until: float = 0  # Until then the CLI may still be opening its files.
    # The launch is skipped until one of these files changes. Empty means that it is never skipped.
    quiet: dict[str, system.Stamp | None] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(slots=True, eq=False, weakref_slot=True)
class Launch:
    """One attempt of a launch. A switch or a failover starts the next attempt."""

    receipt: Receipt
    account: Account | None
    cursor: Cursor
    active_at: float  # Its last sign of life.
    started: bool = False  # Until then it is only a plan that a shim was given.
    cli: Cli | None = None  # The confirmed process.
    confirm_at: float = 0  # When to look for that process again.
    observation: Observation = dataclasses.field(default_factory=Observation)
    watch: Watch = dataclasses.field(default_factory=Watch)
    revision: int = 0  # It goes up whenever something new is observed.
    read_after_exit: bool = False
    status_line_windows: tuple[Window, ...] | None = None  # What it last reported.

    @property
    def provider(self) -> Provider:
        return PROVIDERS[self.receipt.provider]

    @property
    def progress(self) -> Progress:
        return self.cursor.progress

    @property
    def model(self) -> str | None:
        return self.progress.model or self.receipt.model

    @property
    def activity(self) -> Activity | None:
        """None is unknown."""
        if self.receipt.asleep:
            return "waiting"
        if self.progress.retrying and self.observation.activity == "busy":
            return "idle"
        if self.observation.activity or self.observation.unknown or not self.observation.session:
            return self.observation.activity
        return "busy" if self.progress.busy else "idle"

    @property
    def cut_short(self) -> bool:
        """Whether a limit ended the last turn of its session, and nothing has taken that up."""
        if self.progress.failure in ("limit", "model_limit"):
            return True
        arrived_by = self.receipt.switch
        if not arrived_by or not arrived_by.carry_on or self.progress.started:
            return False
        return self.observation.session in (None, arrived_by.session)
