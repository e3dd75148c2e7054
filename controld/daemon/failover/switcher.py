"""Runs the switch machine, and owns its state.

A step that must outlive the daemon is on disk before it is taken, so a waiting parent can ask
whichever daemon there is for the next one.
"""

import dataclasses
import logging
import time
import weakref
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from controld import system
from controld.daemon.launches.launch import Launch
from controld.daemon.launches.table import LaunchTable
from controld.model import Switch
from controld.rules import offers, switching
from controld.rules.offers import Offer, OfferState, Reaction, Situation
from controld.rules.switching import Action, Observed, Reported
from controld.store.receipts import Receipts
from controld.text import obstacle, tilde
from shim import Refusal

# Carries out one action, and returns what came of it. It raises Refusal for "failed".
Perform = Callable[[Action, Switch], Awaitable[Reported | None]]
REMEMBERED = 1000


@dataclasses.dataclass(slots=True)
class Record:
    """What the switcher knows of one attempt of a launch."""

    switch: Switch | None
    file_stamp: system.Stamp | None = None  # Of the stored switch, as last read or written here.
    offers: OfferState = dataclasses.field(default_factory=OfferState)
    assessed_at: object = None  # The revisions of the facts when offers were last considered.


class Switcher:
    """The only writer of switches and offers. A launch has one switch at a time."""

    def __init__(self, receipts: Receipts, launches: LaunchTable) -> None:
        self._receipts, self._launches = receipts, launches
        self._records: weakref.WeakKeyDictionary[Launch, Record] = weakref.WeakKeyDictionary()
        self._by_id: dict[str, Switch] = {}  # A switch spans two attempts, and outlives both.

    def switch_of(self, launch: Launch) -> Switch | None:
        return self._record(launch).switch if launch.receipt.wrapped else None

    def latest_state(self, switch: Switch) -> Switch:
        return self._by_id.get(switch.id, switch)

    def reload(self, launch: Launch) -> None:
        """Takes over a step that another process stored, such as a daemon that has died."""
        record, receipt = self._record(launch), launch.receipt
        if record.switch and record.switch.step in switching.NOT_STORED:
            return
        stamp = system.stamp(self._receipts.switch_path(receipt.id, receipt.attempt))
        if stamp != record.file_stamp:
            record.file_stamp = stamp
            self._set(record, self._receipts.read_switch(receipt.id, receipt.attempt))

    def check_replaceable(self, launch: Launch) -> None:
        switch = self._record(launch).switch
        if switch and switch.step not in switching.REPLACEABLE:
            raise Refusal("another switch of this session is under way. See: ctl ps")

    async def request(self, launch: Launch, switch: Switch, perform: Perform) -> Switch:
        """Checks a new switch, and makes it the launch's own. Refuses one that cannot be."""
        self.check_replaceable(launch)
        record = self._record(launch)
        previous = record.switch
        self._set(record, switch)
        await self.feed(launch, Reported(time.time(), "requested"), perform)
        switch = self.latest_state(switch)
        if switch.step == "called_off":
            if record.switch == switch:
                record.switch = previous
            raise Refusal(switch.reason)
        if previous and previous.step == "checked":
            reason = "another request to switch this session came later, and took its place."
            self._by_id[previous.id] = replace(previous, step="called_off", reason=reason)
        return switch

    async def feed(self, launch: Launch, first: Observed, perform: Perform) -> None:
        """Steps the machine, and goes on for as long as its actions report something."""
        record = self._record(launch)
        observed: Observed | None = first
        while observed and record.switch:
            before = record.switch
            switch, actions = switching.step(before, observed)
            self._set(record, switch)
            observed = self._store(launch, record, before, switch)
            for action in () if observed else actions:
                observed = await self._perform(perform, action, switch)
            if record.switch is None or record.switch.id != switch.id:
                return  # It was cancelled and replaced while its action ran.

    def offer_of(self, launch: Launch) -> Offer | None:
        record = self._records.get(launch)
        return record.offers.offer if record else None

    def withdraw_offer(self, launch: Launch) -> None:
        record = self._record(launch)
        record.offers = replace(record.offers, offer=None)

    def end_automatic_try(self, launch: Launch) -> None:
        record = self._record(launch)
        record.offers = replace(record.offers, trying=False)

    def needs_assessing(self, launch: Launch, revisions: object) -> bool:
        """Whether the facts have changed since this was last asked."""
        record = self._record(launch)
        changed, record.assessed_at = record.assessed_at != revisions, revisions
        return changed

    def react(self, launch: Launch, situation: Situation) -> Reaction | None:
        record = self._record(launch)
        record.offers, reaction = offers.react(record.offers, situation)
        return reaction

    def _record(self, launch: Launch) -> Record:
        record = self._records.get(launch)
        if record is None:
            record = self._records[launch] = Record(None)
            self._set(record, launch.receipt.switch)
            if launch.receipt.id in self._launches.with_stored_switch:
                self.reload(launch)
        return record

    def _set(self, record: Record, switch: Switch | None) -> None:
        if switch:
            record.switch = self._by_id[switch.id] = switch
            if len(self._by_id) > REMEMBERED:
                del self._by_id[next(iter(self._by_id))]

    def _store(
        self, launch: Launch, record: Record, before: Switch, switch: Switch
    ) -> Reported | None:
        """Reports a failure where the step must not be taken unless it is on disk."""
        if not switching.must_be_stored(before, switch):
            return None
        receipt = launch.receipt
        try:
            self._receipts.write_switch(receipt.id, receipt.attempt, switch)
        except OSError as error:
            if switch.step not in switching.LEADS_TO_A_STOP:
                return None
            cause = f"cannot note the switch in {tilde(self._receipts.dir)}: {error.strerror}."
            return Reported(time.time(), "failed", f"{cause} Nothing was stopped.")
        record.file_stamp = system.stamp(self._receipts.switch_path(receipt.id, receipt.attempt))
        return None

    async def _perform(self, perform: Perform, action: Action, switch: Switch) -> Reported | None:
        """Whatever goes wrong is that action's failure, so that the switch still has an end."""
        try:
            return await perform(action, switch)
        except Refusal as refusal:
            reason = str(refusal)
        except OSError as error:
            reason = obstacle(error)
        except Exception as error:
            logging.exception("the action %s of a switch", action)
            reason = f"controld failed ({type(error).__name__}). See: ctl daemon status"
        if switch.step in switching.FINAL:
            raise Refusal(reason)
        return Reported(time.time(), "failed", reason)
