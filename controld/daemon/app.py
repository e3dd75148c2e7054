"""Builds the owners of the daemon's state, and wires them together. There is no logic here."""

import functools

from controld import protocol
from controld.accounts.registry import Registry
from controld.daemon.alerts import Alerter
from controld.daemon.api import overview, router
from controld.daemon.api.accounts import AccountReports
from controld.daemon.api.history import HistoryReports
from controld.daemon.api.hooks import Hooks
from controld.daemon.api.launches import LaunchReports
from controld.daemon.api.sessions import SessionRequests
from controld.daemon.api.statusline import StatusLines
from controld.daemon.api.switches import SwitchRequests
from controld.daemon.api.usage import UsageReports
from controld.daemon.events import EventBus
from controld.daemon.failover.exits import Exits
from controld.daemon.failover.handover import Handover
from controld.daemon.failover.headless import HeadlessDriver
from controld.daemon.failover.inspector import Inspector
from controld.daemon.failover.offers import Offers
from controld.daemon.failover.switcher import Switcher
from controld.daemon.failover.terminal import TerminalDriver
from controld.daemon.failover.waker import Waker
from controld.daemon.launches.follower import Follower
from controld.daemon.launches.notifier import Notifier
from controld.daemon.launches.table import LaunchTable
from controld.daemon.placement import exports
from controld.daemon.placement.auditor import Auditor
from controld.daemon.placement.choosing import Chooser
from controld.daemon.placement.fallbacks import Fallbacks
from controld.daemon.placement.placer import Placer
from controld.daemon.placement.plans import Planner
from controld.daemon.placement.programs import Programs
from controld.daemon.polling import Poller
from controld.daemon.runtime import Runtime
from controld.daemon.sessions.index import SessionIndex
from controld.daemon.sessions.mover import Mover
from controld.daemon.shared_setup import SetupWatcher
from controld.daemon.usage.book import UsageBook
from controld.daemon.usage.ledger import LedgerKeeper
from controld.daemon.usage.prober import Prober
from controld.store.history import History
from controld.store.ownership import Ownership
from controld.store.receipts import Receipts


class App:
    """Only `main` and the tests hold this. Every other object is given the owners that it needs."""

    def __init__(self, runtime: Runtime) -> None:
        state = runtime.places["state"]
        registry, receipts, history = Registry(runtime.places), Receipts(state), History(state)
        events = EventBus(history, registry)

        book = UsageBook(history, registry, events)
        prober = Prober(runtime, registry, book)
        alerter = Alerter(runtime, registry, prober.user_environment)
        events.subscribe(alerter.hear)

        sessions = SessionIndex(runtime, registry, Ownership(history.database), prober, events)
        mover = Mover(runtime, registry, sessions, prober)

        notifier = Notifier(runtime, registry, prober)
        follower = Follower(runtime, registry, sessions, book, prober, events)
        launches = LaunchTable(
            runtime, registry, receipts, follower, notifier, sessions, mover, prober, events
        )

        chooser = Chooser(registry, sessions)
        fallbacks = Fallbacks(registry, book)
        planner = Planner(runtime, registry, receipts, launches, sessions)
        placer = Placer(
            registry, chooser, fallbacks, planner, launches, sessions, mover, prober, events
        )

        auditor = Auditor(runtime, registry, history, launches, sessions, events)

        switcher = Switcher(receipts, launches)
        handover = Handover(registry, sessions, mover, events)
        inspector = Inspector(runtime, registry, book)
        terminal = TerminalDriver(
            switcher, handover, inspector, launches, planner, mover, notifier, prober, events
        )
        headless = HeadlessDriver(
            registry, switcher, handover, launches, fallbacks, planner, mover, book, prober, events
        )
        offers = Offers(
            runtime,
            registry,
            switcher,
            terminal,
            inspector,
            fallbacks,
            notifier,
            sessions,
            book,
            prober,
            events,
        )
        waker = Waker(runtime, registry, receipts, launches, fallbacks, book, prober)
        exits = Exits(runtime, launches, switcher, placer, terminal, headless, waker)

        accounts = AccountReports(runtime, registry, placer, planner, prober)
        status_lines = StatusLines(registry, launches, chooser, fallbacks, book)
        switches = SwitchRequests(
            registry, launches, switcher, terminal, offers, inspector, book, waker
        )
        self.event_reports = HistoryReports(runtime, registry, history, events, launches)
        hooks = Hooks(
            runtime,
            registry,
            launches,
            switches,
            status_lines,
            switcher,
            receipts,
            sessions,
            book,
            prober,
        )
        stored = SessionRequests(
            runtime, registry, launches, chooser, fallbacks, sessions, mover, events
        )
        running = LaunchReports(runtime, registry, launches, switcher, offers)
        usage = UsageReports(runtime, registry, launches, book, prober)
        ledger = LedgerKeeper(runtime, events)
        routes: router.Routes = {
            protocol.LaunchRequest: placer.answer,
            protocol.NextRequest: exits.answer,
            protocol.HookRequest: hooks.answer,
            protocol.StatuslineRequest: status_lines.answer,
            protocol.WhichRequest: accounts.which,
            protocol.ResolveRequest: accounts.resolve,
            protocol.ShellRequest: functools.partial(exports.for_shell, registry),
            protocol.ExecRequest: Programs(registry, placer, events).answer,
            protocol.AuditRequest: auditor.answer,
            protocol.ListRequest: accounts.listing,
            protocol.PsRequest: running.answer,
            protocol.UsageRequest: usage.answer,
            protocol.OverviewRequest: functools.partial(overview.answer, usage, running),
            protocol.TokensRequest: ledger.answer,
            protocol.HistoryRequest: self.event_reports.answer,
            protocol.AlertRequest: alerter.send_test,
            protocol.StatusRequest: functools.partial(router.status, runtime),
            protocol.SessionsRequest: stored.listing,
            protocol.SessionRequest: stored.one,
            protocol.MoveRequest: stored.move,
            protocol.SwitchRequest: switches.answer,
        }

        self.registry, self.history, self.events = registry, history, events
        self.launches, self.mover, self.prober = launches, mover, prober
        self.router = router.Router(runtime, registry, history, prober, routes)
        self.poller = Poller(
            runtime,
            registry,
            history,
            launches,
            switcher,
            terminal,
            offers,
            sessions,
            prober,
            waker,
        )
        # What a resident daemon runs for as long as it lives.
        self.duties = [
            self.poller.follow_launches,
            self.poller.do_slow_duties,
            SetupWatcher(registry).run,
            ledger.keep_current,
            auditor.run,
        ]
