"""How refusals and readings are weighed against each other, and what is announced of them."""

import random

import pytest

from controld.model import LimitHit, Reading, Usage, Window
from controld.rules import announcements, limits

START, RESET, WEEK_END = 1_000_000, 1_007_200, 1_300_000


class Account:
    """One login's evidence, as the daemon keeps it, on a clock that the test moves."""

    def __init__(self):
        self.usage, self.now, self.announced = Usage(), START, []

    def wait(self, seconds):
        self.now += seconds
        self.usage, found = announcements.review(self.usage, 98, self.now)
        self.announced += [each.kind for each in found]

    def learn(self, *windows, ago=0, **fields):
        self.wait(1)
        self.usage = limits.merge(self.usage, Reading(self.now - ago, windows, **fields), self.now)
        self.wait(0)

    def probe(self, percent, *more, **fields):
        self.learn(short(percent), *more, complete=True, **fields)

    def refuse(self, until=RESET, ago=0):
        windows = [short(100)] if until == RESET else []
        self.learn(*windows, ago=ago, extra=False, hit=LimitHit(0, until))

    @property
    def spent(self):
        return limits.spent(self.usage, self.now)


def short(percent, reset=RESET):
    return Window("5h", percent, 300, resets_at=reset)


def week(percent, model=None):
    name = f"7d {model}" if model else "7d"
    return Window(name, percent, 10080, model, WEEK_END, account_wide=not model)


@pytest.fixture
def account():
    return Account()


def test_a_refusal_outranks_a_later_reading_with_room_and_credits(account):
    account.refuse()
    account.probe(23, allowed=True, extra=True)
    assert account.spent == (True, RESET)


def test_a_limit_that_the_figures_showed_lifts_as_soon_as_they_show_room(account):
    account.refuse()
    account.probe(100)
    account.probe(0)
    assert account.spent == (False, None)
    assert account.announced == ["limit", "reset"]


def test_figures_that_proved_wrong_about_a_limit_are_not_believed_again(account):
    account.refuse()
    account.wait(limits.SHORTEST_PAUSE)
    account.probe(23)
    assert account.spent == (False, None)
    account.refuse()
    account.wait(3000)
    account.probe(23)
    assert account.spent == (True, RESET)


def test_a_refusal_with_no_reset_is_rechecked_at_a_growing_interval(account):
    pauses = []
    for _ in range(7):
        account.refuse(until=None)
        began = account.now
        while account.spent[0]:
            account.wait(10)
        pauses.append(account.now - began)
    assert pauses == [60, 120, 240, 480, 960, 1800, 1800]
    assert account.announced == ["limit"]
    account.learn(served="any-model")
    assert account.announced == ["limit", "reset"]


def test_jobs_that_are_refused_together_count_as_one_check(account):
    for _ in range(10):
        account.refuse(until=None)
    account.wait(limits.SHORTEST_PAUSE)
    assert account.spent == (False, None)


def test_a_reading_with_no_reset_is_probed_at_a_growing_interval_though_nobody_looks(account):
    pauses = []
    for _ in range(8):
        account.learn(complete=True, allowed=False)
        began = account.now
        while not limits.probe_due(account.usage, began, 0, False, 0, account.now):
            account.wait(10)
            assert account.spent == (True, None)
        pauses.append(account.now - began)
    assert pauses == sorted(pauses) and (pauses[0], pauses[-1]) == (60, 1800)
    account.learn(complete=True)
    assert account.announced == ["limit", "reset"]


def test_an_old_transcript_does_not_bring_back_a_limit_that_has_lifted(account):
    account.probe(5)
    account.refuse(ago=600)
    assert account.spent == (False, None)


def test_an_answer_to_a_request_from_before_the_refusal_lifts_nothing(account):
    account.refuse(until=None)
    account.learn(served="any-model", ago=30)
    assert account.spent == (True, None)


def test_a_model_with_its_own_window_says_nothing_about_the_account(account):
    account.probe(5, week(0, "Spark"))
    account.refuse(until=None)
    account.learn(served="gpt-spark")
    assert account.spent == (True, None)


@pytest.mark.parametrize(
    ("repeated", "expected"),
    [
        (week(20), 99),
        (week(100), 100),
        (Window("7d", 20, 10080, resets_at=WEEK_END - 604800), 99),
        (Window("7d", 2, 10080, resets_at=WEEK_END + 604800), 2),
    ],
)
def test_a_figure_of_unknown_age_counts_only_if_it_must_be_newer(account, repeated, expected):
    account.learn(week(99))
    read_at = account.usage.read_at
    account.learn(repeated, undated=True)
    assert [window.used_percent for window in account.usage.windows] == [expected]
    assert (account.usage.read_at == read_at) == (expected == 99)


@pytest.mark.parametrize(
    ("scope", "model", "covered"),
    [
        ("Opus", "claude-opus-5-6", True),
        ("Opus", "opus[1m]", True),
        ("Opus", "claude-sonnet-5", False),
        ("Fable 5", "claude-fable-5-1", True),
        ("GPT-5.3-Codex-Spark", "gpt-5.3-codex-spark", True),
        ("GPT-5.3-Codex-Spark", "gpt-5.3-codex", False),
        ("…", "opus", False),
    ],
)
def test_which_models_a_window_covers(scope, model, covered):
    assert limits.covers(scope, model) == covered


def test_paid_usage_serves_a_full_model_until_a_request_is_refused(account):
    account.probe(5, week(100, "Opus"), extra=True)
    assert limits.model_full(account.usage, "opus", account.now) == (True, WEEK_END)
    assert limits.model_spent(account.usage, "opus", account.now) == (False, None)
    account.learn(hit=LimitHit(0, WEEK_END, "Opus"))
    assert limits.model_spent(account.usage, "opus", account.now) == (True, WEEK_END)
    assert (account.spent, account.announced) == ((False, None), ["model_limit"])


def test_each_step_of_a_window_is_announced_once_and_again_in_the_next(account):
    for reset in RESET, RESET + 18000:
        for percent in 50, 98, 97.6, 99, 100, 100:
            account.learn(short(percent, reset))
        account.wait(reset - account.now)
    assert account.announced == ["threshold", "limit", "reset"] * 2


def test_a_week_that_fills_along_with_a_limit_is_announced_after_the_reset(account):
    account.probe(100, week(99))
    account.wait(RESET - account.now)
    assert account.announced == ["limit", "reset", "threshold"]


def test_limits_and_resets_alternate_whatever_the_evidence():
    rng = random.Random(14)
    for _ in range(300):
        account = Account()
        for _ in range(30):
            account.wait(rng.choice([0, 5, 70, 4000]))
            match rng.randrange(3):
                case 0:
                    account.refuse(rng.choice([None, RESET, WEEK_END]), rng.choice([0, 100]))
                case 1:
                    allowed = rng.choice([None, True, False])
                    account.probe(rng.choice([5, 100]), allowed=allowed, extra=rng.random() < 0.2)
                case 2:
                    account.learn(served="any-model")
            said = [kind for kind in account.announced if kind != "threshold"]
            assert said == [("limit", "reset")[index % 2] for index in range(len(said))]
            assert not account.spent[0] or said[-1] == "limit"
