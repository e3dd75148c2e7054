"""The explorer: a short walk for each CLI, and proof that its checks can fail."""

import itertools

import pytest

from tests.explore import oracle
from tests.explore.commands import SET_ASIDE, listed_commands
from tests.explore.homes import Reference, Setup, Violation
from tests.explore.requests import ModelRequest
from tests.explore.runs import Result, actions_of, random_steps, shorten, take

# THE ACTIONS OF THE SHORT WALKS. Add an action here once turnout passes with it.
SHORT_WALK = {
    (
        "claude",
        "terminal",
    ): "say tool paste long-turn queue /compact /exit switch limit move",
    ("codex", "terminal"): "say tool paste long-turn /new /compact /exit switch move",
    ("claude", "headless"): "job again model effort tools extra move kill-daemon",
    ("codex", "headless"): "job again model effort tools format limit move kill-daemon",
}


@pytest.mark.timeout(900)
@pytest.mark.parametrize(("cli", "kind"), SHORT_WALK)
def test_a_short_walk_breaks_no_promise(cli, kind):
    setup = Setup(cli, "auto", headless=kind == "headless")
    table = {name: actions_of(setup)[name] for name in SHORT_WALK[cli, kind].split()}
    steps = random_steps(1, 5 if setup.headless else 12, table)
    last = "limit:tool" if setup.headless else "switch:work"
    result = take(setup, lambda walk: itertools.chain(steps(walk), [last]))
    assert result.failure is None, f"{result.steps}\n{result.failure}\n{result.scene}"
    assert result.tally["idle switches made"] == result.tally["idle switches asked"], result.tally
    assert result.tally["idle switches made"] + result.tally["automatic switches"] > 0


def test_every_slash_command_is_in_the_walk_or_set_aside(provider):
    home = Reference(Setup(provider, "auto"))
    try:
        home.prepare()
        listed = set(listed_commands(home))
    finally:
        home.close()
    walked = {name for name in actions_of(home.setup) if name.startswith("/")} - {"/account"}
    set_aside = {name for names in SET_ASIDE[provider].values() for name in names}
    assert not walked & set_aside
    assert not listed - walked - set_aside, "Put these in the walk, or set them aside."
    assert not walked - listed, "The CLI no longer lists these."


def request(marks, account="main", **more):
    return ModelRequest(account, "id", "turn", {}, marks.split(), more.pop("unmarked", []), **more)


def test_a_request_on_another_account_is_a_violation():
    oracle.check_payer([request("ask-1")], {"main"})
    with pytest.raises(Violation, match="work got a request that belongs to main"):
        oracle.check_payer([request("ask-1", "work")], {"main"})


@pytest.mark.parametrize(
    "marks",
    ["ask-2", "ask-1 ask-2", "ask-1 re-1 ask-1 re-1 ask-2", "ask-2 ask-1 re-1", "sum-1 ask-2"],
)
def test_a_lost_doubled_or_reordered_message_is_a_violation(marks):
    with pytest.raises(Violation, match="conversation"):
        oracle.check_conversation(request(marks), request("ask-1 re-1 ask-2"), set())


def test_continue_is_allowed_once_and_only_for_a_cut_turn():
    once = request("ask-1 call-1 out-1 Continue. re-1 ask-2")
    oracle.check_nothing_added([once], [], {1})
    oracle.check_conversation(once, request("ask-1 call-1 out-1 re-1 ask-2"), {1})
    for seen, cut in [
        (once, set()),
        (request("ask-1 Continue. Continue."), {1}),
        (request("ask-1 re-1 Continue."), {1}),
        (request("ask-1", unmarked=["/account work"]), {1}),
    ]:
        with pytest.raises(Violation, match="untyped"):
            oracle.check_nothing_added([seen], [], cut)


def test_work_done_twice_or_not_at_all_is_a_violation():
    answered = request("ask-1", answers=(1,))
    oracle.check_done_once([answered], ["out-1"], ["out-1"])
    for log, effects in ([answered] * 2, ["out-1"]), ([], ["out-1"] * 2), ([], []):
        with pytest.raises(Violation, match="effects"):
            oracle.check_done_once(log, effects, ["out-1"])


def test_a_changed_setting_is_a_violation():
    with pytest.raises(Violation, match=r"tools gained: \['Write'\]"):
        oracle.check_settings({"tools": ["Bash", "Write"]}, {"tools": ["Bash"]})
    with pytest.raises(Violation, match="effort is low"):
        oracle.check_settings({"effort": "low"}, {"effort": "high"})


def test_shortening_keeps_only_the_steps_that_cause_the_same_failure():
    def replay(steps):
        check = "settings" if "/model" in steps else "payer"
        return Result(steps, {}, Violation(check, "") if "switch" in steps else None)

    steps = ["say", "/model", "tool", "say", "paste", "/clear", "say", "switch"]
    assert shorten(replay(steps), replay, 40).steps == ["/model", "switch"]
