"""A walk over a terminal UI: the same keys go to both homes, and one of them is also switched."""

import contextlib
import dataclasses

import psutil

from . import oracle
from .homes import ACCOUNTS, Violation, within
from .requests import BY_HAND
from .screens import Screen, open_screen
from .walk import Conversation, Walk

# Each launch is restricted in some way, so that a successor that drops a flag is seen.
FLAGS = {
    "claude": ["--allowedTools=Bash", "--disallowedTools=Write", "--permission-mode=manual"],
    "codex": [],
}


@dataclasses.dataclass
class Tab:
    """One of the user's terminals, in both homes."""

    reference: Screen
    subject: Screen
    account: str = "main"
    launch: str | None = None
    starts: int = 0
    conversation: Conversation | None = None  # It is unknown until a request shows its id.
    held: list = dataclasses.field(default_factory=list)  # A running turn, and its queue.
    draft: int | None = None
    # Each kind of unfinished work, with the function that finishes it.
    unfinished: dict = dataclasses.field(default_factory=dict)

    @property
    def screens(self):
        return self.reference, self.subject


class TerminalWalk(Walk):
    def start(self):
        super().start()
        self.tabs, self.conversations, self.payers = [], [], set()
        self.latest = None  # This is the conversation that `--continue` should open.
        self.saved_defaults = self.attached = False
        self.open_tab()

    @property
    def unfinished(self):
        return set(self.tab.unfinished)

    def perform(self, action, *choice):
        with self.step():
            self.finish(keep=action.during)
            if action.possible(self):
                action.run(self, *choice)

    @contextlib.contextmanager
    def step(self):
        try:
            yield
        except Violation as violation:
            if violation.check == "stuck":  # The log may show the cause.
                oracle.check_nothing_added(
                    self.subject.service.log, self.reference.service.log, self.cut
                )
            raise
        self.check_step()

    def finish(self, keep=()):
        for kind in "side chat", "turn", "background", "draft", "task list", "goal":
            if kind in self.tab.unfinished and kind not in keep:
                self.tab.unfinished.pop(kind)()

    def end(self):
        """A loss shows only in the next request, so each terminal sends one more."""
        for tab in [self.tab, *(tab for tab in self.tabs if tab is not self.tab)]:
            self.tab = tab
            with self.step():
                self.finish()
                self.say()

    def check_step(self):
        self.check_log(self.payers | {tab.account for tab in self.tabs})
        self.payers = {tab.account for tab in self.tabs}
        for tab in self.tabs:
            if tab.subject.starts != tab.starts:
                raise Violation("restart", "the CLI was restarted with no limit and no request")

    def both(self, act):
        for screen in self.tab.screens:
            act(screen)

    # Launches

    def open_tab(self, conversation=None):
        self.tab = Tab(*(open_screen(home) for home in self.homes))
        self.tabs.append(self.tab)
        self.launch(conversation)

    def flags(self, home):
        flags = list(FLAGS[self.provider])
        if self.provider == "codex" and self.setup.pooled and home is self.reference:
            flags.append("--no-daemon")  # A pooled Codex is documented to run this way.
        if self.saved_defaults:  # Defaults belong to an account, so the homes' now differ.
            flags += ["--model", "opus", "--effort", "medium"]
        return flags

    def launch(self, conversation=None, latest=False):
        tab = self.tab
        for screen in tab.screens:
            arguments = []
            if latest:
                arguments = ["--continue"] if self.provider == "claude" else ["resume", "--last"]
            elif conversation:
                verb = "--resume" if self.provider == "claude" else "resume"
                arguments = [verb, conversation.ids[screen.home]]
            screen.launch(*arguments, *self.flags(screen.home))
        tab.launch, tab.conversation, tab.starts = None, conversation, tab.subject.starts
        self.latest = None
        allowed = self.may_start_on(conversation.owner if conversation else "main")
        account = self.subject.wait("the launch in ctl ps", self.row)["account"]
        if account not in allowed:
            raise Violation("payer", f"the launch is on {account}, not on {sorted(allowed)}")
        self.now_on(account)

    def quit(self):
        ids = self.tab.conversation.ids
        self.both(lambda screen: screen.quit(ids[screen.home]))
        self.tab.launch = None

    def row(self):
        """This terminal's row in `ctl ps`."""
        rows = self.subject.ps() or []
        known = next((row for row in rows if row["id"] == self.tab.launch), None)
        if known:
            return known
        for row in rows:
            with contextlib.suppress(psutil.Error):
                parents = psutil.Process(row["pid"]).parents()
                if self.tab.subject.child.pid in [parent.pid for parent in parents]:
                    self.tab.launch = row["id"]
                    return row
        # A background agent is not a descendant of the terminal that shows it.
        session = self.tab.conversation and self.tab.conversation.ids[self.subject]
        return next((row for row in rows if self.attached and row["session"] == session), None)

    def now_on(self, account):
        self.tab.account = account
        self.payers.add(account)
        if self.tab.conversation:
            self.tab.conversation.moved_to(account)

    # Turns

    def say(self, **plan):
        number = self.plan(**plan)
        self.both(lambda screen: screen.enter(f"ask-{number}"))
        self.complete(number)
        return number

    def complete(self, *numbers, idle=True, then_on=None):
        """Waits for these prompts' answers in both homes, through any limit, and compares them."""
        tab, last = self.tab, numbers[-1]
        payers = {tab.account}
        self.reference.wait(f"the answer to ask-{last}", lambda: self.reference.answer(last))

        def refused():
            return any(seen.refused for n in numbers for seen in self.subject.requests(n))

        self.subject.wait(f"ask-{last} to be sent", lambda: self.subject.answer(last) or refused())
        if refused():
            self.cut.update(numbers)
            self.get_past_limit(numbers[0])
        if not within(lambda: all(map(self.subject.answer, numbers))):
            lost = [f"ask-{number}" for number in numbers if not self.subject.answer(number)]
            raise Violation("conversation", f"never answered: {' '.join(lost)}")
        if then_on:
            self.follow_switch([then_on])
        self.both(lambda screen: screen.see(rf"re-{last}\b"))
        if idle:
            self.both(Screen.see_idle)
        for number in numbers:
            oracle.check_payer(self.subject.requests(number), payers | {tab.account})
        # A limit can put a queued prompt into the request of the one before it.
        for number in numbers[-1:] if self.cut.intersection(numbers) else numbers:
            self.check_prompt(number)
        if self.subject.answer(last).purpose == "turn":
            self.note_conversation(last)
            self.check_display()

    def note_conversation(self, number):
        tab = self.tab
        ids = {home: home.answer(number).session for home in self.homes}
        if not tab.conversation:
            tab.conversation = Conversation(ids, tab.account, {tab.account})
            self.conversations.append(tab.conversation)
        tab.conversation.ids = ids
        self.latest = tab.conversation

    def check_display(self):
        """The mode and the name are on the screen alone, and the account is in `ctl ps`."""
        tab = self.tab
        if not within(lambda: tab.subject.facts() == tab.reference.facts(), 5):
            oracle.check_settings(tab.subject.facts(), tab.reference.facts())
        if self.subject.ps() is not None:
            shown = self.subject.wait("the launch in ctl ps", self.row)["account"]
            if shown != tab.account:
                raise Violation("payer", f"{tab.account} paid, but ctl ps shows {shown}")

    def get_past_limit(self, number):
        """Lets the pool switch, or else asks for a switch, or else goes on when the limit lifts."""
        tab, limited = self.tab, self.tab.account
        self.spent.add(limited)
        self.tally["limits"] += 1

        def restarted():
            return tab.subject.starts > tab.starts

        def offered():
            row = self.row()
            return row and row["offer"] and not row["switching_to"]

        if self.setup.pooled and not within(lambda: restarted() or offered()):
            raise Violation("limit", "a limit in a pool led to no switch and no offer")
        if self.setup.home == "auto" and within(restarted, 1):
            self.tally["automatic switches"] += 1
            self.follow_switch([name for name in ACCOUNTS if name != limited])
        elif restarted():
            raise Violation("restart", "the session moved by itself outside an auto pool")
        else:
            within(lambda: restarted() or tab.subject.state in ("error", "blocked"), 5)
            if not self.switch(self.with_room(limited)[0], idle=True):
                self.set_limit(limited, "ok")
                self.carry_on_by_hand()
        if not within(lambda: self.subject.answer(number)):
            raise Violation("conversation", f"ask-{number} was cut, and did not go on")
        # Starting the successor again is harmless for as long as its turn has not begun.
        tab.starts = tab.subject.starts
        # This lets the other terminal work on, if it is on the same account.
        self.set_limit(limited, "ok")

    def carry_on_by_hand(self):
        screen = self.tab.subject
        if screen.typed is None:
            screen.close_dialog()
        draft = screen.typed
        if draft:
            screen.erase()
        screen.enter(BY_HAND)
        if draft:
            screen.write(draft)

    # Switches

    @property
    def idle(self):
        return not self.unfinished & {"turn", "background"}

    def ask_ctl(self, target, *options):
        if self.subject.ps() is None:
            self.subject.ctl("ps")
        launch = self.subject.wait("the launch in ctl ps", self.row)["id"]
        done = self.subject.run("ctl", "switch", target, "--launch", launch, *options)
        if "Traceback" in done.stderr:
            raise Violation("crash", done.stderr)
        return done

    def let_turnout_see_idle(self):
        """No person asks within milliseconds of an answer. A wrong "busy" outlasts this wait."""
        if self.subject.ps() is not None:
            within(lambda: (self.row() or {}).get("activity") == "idle", 2)

    def switch(self, target, idle):
        """Asks from another terminal, and says whether the session moved."""
        if idle:
            self.let_turnout_see_idle()
        done = self.ask_ctl(target)
        self.subject.wait("the switch to end", lambda: not (self.row() or {}).get("switching_to"))
        moved = done.returncode == 0 or (self.row() or {}).get("account") == target
        if idle:
            self.count_switch(moved, done.stderr)
        if moved:
            self.follow_switch([target])
        elif self.tab.subject.starts > self.tab.starts:  # It was rolled back.
            self.follow_switch([self.tab.account])
        return moved

    def count_switch(self, moved, reason):
        self.tally["idle switches asked"] += 1
        self.tally["idle switches made"] += moved
        if not moved:
            self.note_decline(reason)

    def follow_switch(self, allowed):
        tab = self.tab
        tab.subject.see_start(tab.starts)

        def settled():
            row = self.row()
            return row and not row["switching_to"] and row

        account = self.subject.wait("the switch to end", settled)["account"]
        if account not in allowed:
            raise Violation("payer", f"the switch ended on {account}, not on one of {allowed}")
        tab.subject.see_start(tab.starts)
        tab.starts = tab.subject.starts
        self.now_on(account)
        self.latest = self.latest if self.latest is tab.conversation else None
        if tab.draft:
            self.check_draft()

    def check_draft(self):
        screen, text = self.tab.subject, f"ask-{self.tab.draft}"
        must_keep = self.setup.mods
        if within(lambda: screen.typed == text, 10 if must_keep else 1):
            return
        if must_keep:
            raise Violation("draft", "the switch lost the unsent draft")
        self.tally["drafts lost that the CLI does not tell"] += 1
        screen.write(text)
