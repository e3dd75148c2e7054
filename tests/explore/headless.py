"""A walk over headless runs. A step may change one flag, which then stays, and makes a run."""

import functools
import json
import re
import subprocess

from . import oracle
from .homes import ACCOUNTS, Inconclusive, Violation
from .requests import BY_HAND
from .walk import Action, Conversation, Walk, shell_call

SCHEMA = {"type": "object", "properties": {"answer": {"type": "string"}}}
# The flags of one group exclude each other. The first of each group is where a walk starts.
FLAGS = {
    "claude": {
        "format": {
            "text": [],
            "json": ["--output-format=json"],
            "stream-json": ["--output-format", "stream-json", "--verbose"],
        },
        "model": {"default": [], "sonnet": ["--model", "sonnet"]},
        "effort": {"default": [], "low": ["--effort", "low"], "high": ["--effort=high"]},
        "tools": {
            "all": [],
            "no-write": ["--disallowedTools=Write,Edit"],
            "few": ["--tools=Bash,Read"],
        },
        "permissions": {
            "bash": ["--permission-mode=manual", "--allowedTools=Bash"],
            "denied": ["--permission-mode", "dontAsk"],
            "edits": ["--permission-mode", "acceptEdits", "--allowedTools=Bash"],
        },
        "extra": {
            "none": [],
            "budget": ["--max-budget-usd", "5", "--max-turns", "9"],
            "system": ["--append-system-prompt", "Be brief."],
            "settings": ["--settings", '{"permissions": {"deny": ["Edit"]}}'],
        },
    },
    "codex": {
        "format": {"text": [], "json": ["--json"], "file": ["-o", "answer.txt"]},
        "model": {"default": [], "other": ["-m", "mock-other"]},
        "effort": {"default": [], "high": ["-c", "model_reasoning_effort=high"]},
        "tools": {"all": [], "no-search": ["-c", "web_search=disabled"]},
        "permissions": {
            "write": ["-s", "workspace-write"],
            "read": ["--sandbox=read-only"],
            "full": ["--dangerously-bypass-approvals-and-sandbox"],
        },
        "extra": {
            "none": [],
            "schema": ["--output-schema", "schema.json"],
            "color": ["--color", "never"],
        },
    },
}
STREAMS = ("apart", "merged", "stdin")  # The last gives the prompt on stdin.
WORK = ("talk", "tool", "background")


class HeadlessWalk(Walk):
    unfinished = frozenset()

    def start(self):
        super().start()
        self.chosen = {group: next(iter(each)) for group, each in FLAGS[self.provider].items()}
        self.chosen["streams"] = STREAMS[0]
        self.conversation, self.way = None, "new"
        for home in self.homes:
            (home.project / "schema.json").write_text(json.dumps(SCHEMA))

    def perform(self, action, *choice):
        if action.possible(self):
            action.run(self, *choice)

    def end(self):
        if self.conversation:
            self.job("talk", way="resume")

    def command(self, home, way):
        groups = FLAGS[self.provider]
        flags = [flag for group in groups for flag in groups[group][self.chosen[group]]]
        session = self.conversation and self.conversation.ids[home]
        if self.provider == "claude":
            again = {"new": [], "resume": ["--resume", session], "continue": ["--continue"]}
            return ["claude", "-p", *flags, *again[way]]
        again = {"new": [], "resume": ["resume", session], "continue": ["resume", "--last"]}
        return ["codex", "exec", "--skip-git-repo-check", *flags, *again[way]]

    def run(self, home, way, prompt):
        argv, options = self.command(home, way), {"timeout": 300}
        if self.chosen["streams"] == "merged":
            options["stderr"] = subprocess.STDOUT
        if self.chosen["streams"] == "stdin":
            options["input"] = prompt
        if self.chosen["streams"] != "stdin" or self.provider == "codex":
            argv.append("-" if "input" in options else prompt)
        (home.project / "answer.txt").unlink(missing_ok=True)
        try:
            return home.run(*argv, **options)
        except subprocess.TimeoutExpired:
            raise home.stuck("waited in vain for a run to end") from None

    def next_way(self):
        """`--continue` finds only what began on the directory's account or is in its pool."""
        way, self.way = self.way, "new"
        if not self.conversation:
            return "new"
        visible = self.setup.pooled or "main" in self.conversation.accounts
        return "resume" if way == "continue" and not visible else way

    def job(self, work, way=None, limit=None):
        way = way or self.next_way()
        tool = None
        if work != "talk":
            delay, background = ("sleep 2; ", True) if work == "background" else ("", False)
            tool = functools.partial(shell_call, self.provider, before=delay, background=background)
        number = self.plan(tool=tool, limit=limit)
        expected = self.run(self.reference, way, f"ask-{number}")
        if expected.returncode or not self.reference.answer(number):
            raise Inconclusive(f"without turnout, the run failed: {expected}")
        payers = self.may_start_on("main" if way == "new" else self.conversation.owner)
        done = self.run(self.subject, way, f"ask-{number}")
        requests = self.subject.requests(number)
        if not requests:
            raise Violation("conversation", f"ask-{number} was never sent: {done}")
        oracle.check_payer(requests[:1], payers)
        first = requests[0].account
        payers = {first}
        self.note_conversation(number, way, requests[-1])
        by_hand = False
        if any(seen.refused for seen in requests):
            self.cut.add(number)
            self.spent.add(first)
            self.tally["limits"] += 1
            self.set_limit(first, "ok")
            by_hand = self.setup.home != "auto"
            payers.update([] if by_hand else ACCOUNTS)
        if by_hand:
            payers.add(self.go_on_by_hand(done, first))
        else:
            self.tally.update(["automatic switches"] if number in self.cut else [])
            self.check_output(done, expected)
        if not self.subject.answer(number):
            raise Violation("conversation", f"ask-{number} was never answered: {done}")
        self.conversation.moved_to(self.subject.answer(number).account)
        self.check_prompt(number)
        if work == "background":
            self.forget_effect(number)
        self.check_log(payers)

    def forget_effect(self, number):
        """A CLI ends its background shells as it exits, so their effect is a matter of timing."""
        for home in self.homes:
            effects = home.effects()
            if f"out-{number}" in effects:
                effects.remove(f"out-{number}")
                (home.project / "effects").write_text("".join(f"{each}\n" for each in effects))

    def note_conversation(self, number, way, seen):
        ids = {self.reference: self.reference.answer(number).session, self.subject: seen.session}
        if way == "new":
            self.conversation = Conversation(ids, seen.account, set())
        self.conversation.accounts.update(each.account for each in self.subject.requests(number))
        self.conversation.owner = seen.account

    def go_on_by_hand(self, done, limited):
        """Outside an auto pool a limit ends the run. The user moves its session and resumes it."""
        if done.returncode == 0:
            raise Violation("output", f"a run that a limit cut ended with status 0: {done}")
        self.move(self.conversation, self.with_room(limited)[0])
        self.run(self.subject, "resume", BY_HAND)
        return self.conversation.owner

    def check_output(self, done, expected):
        got, wanted = self.outcome(self.subject, done), self.outcome(self.reference, expected)
        for key in wanted:
            if got.get(key) != wanted[key]:
                detail = f"{key} is {got.get(key)!r}, and without turnout {wanted[key]!r}"
                raise Violation("output", f"{detail}\n  stderr: {(done.stderr or '')[-400:]}")

    def outcome(self, home, done):
        """What a script can see of a run, without what differs from one run to the next."""
        lines = done.stdout.splitlines()
        seen = {"the status": done.returncode}
        if self.chosen["format"] == "file":
            path = home.project / "answer.txt"
            seen["the answer's file"] = path.exists() and path.read_text()
        if "json" not in self.chosen["format"]:
            if self.chosen["streams"] == "merged":
                return seen | {"the last line": lines[-1:]}
            return seen | {"stdout": done.stdout}
        events = [json.loads(line) for line in lines if line.startswith("{")]
        if self.provider == "codex":
            kinds = [event["type"] for event in events]
            seen["the events"] = [kind for kind in kinds if re.match("thread|turn", kind)]
            return seen
        results = [event for event in events if event["type"] == "result"]
        return seen | {
            "each result": [(each["result"], each["is_error"]) for each in results],
            "the permission denials": [len(each["permission_denials"]) for each in results],
            "the output tokens": [each["usage"]["output_tokens"] for each in results],
        }


def has_room(walk):
    return len(walk.spent) < len(ACCOUNTS) - 1


def with_flag(group, walk, choice):
    walk.chosen[group] = choice
    walk.job("talk")


def again(walk, way):
    walk.way = way
    walk.job("tool")
    walk.way = way


def move(walk, wanted):
    walk.move(walk.conversation, walk.target(wanted, walk.conversation.owner))
    walk.job("talk", way="resume")


def actions_for(provider):
    groups = FLAGS[provider] | {"streams": STREAMS}
    table = {
        group: Action(functools.partial(with_flag, group), 2 if group == "format" else 1, (*each,))
        for group, each in groups.items()
    }
    return table | {
        "job": Action(HeadlessWalk.job, 2, WORK),
        "again": Action(again, 3, ("resume", "continue")),
        "limit": Action(
            lambda walk, work: walk.job(work, limit="limit"), 3, WORK, possible=has_room
        ),
        "move": Action(move, 1, ACCOUNTS, possible=lambda w: w.conversation and has_room(w)),
        "kill-daemon": Action(lambda walk: walk.subject.kill_daemon()),
    }


ACTIONS = {provider: actions_for(provider) for provider in FLAGS}
