"""Which transcripts the history accounts for."""

import pytest

from controld.daemon.placement.auditor import Runs
from controld.model import Account, Event

WORK = Account("claude", "work", "/w", "/w", "/w")


def event(at, kind, launch, cwd, account="work"):
    return Event(at, kind, launch, "claude", account, cwd=cwd)


EVENTS = [
    event(100, "launch", "a", "/ended"),
    event(200, "end", "a", "/ended"),
    event(300, "launch", "b", "/open"),
    event(400, "launch", "c", "/open"),
    event(500, "exec", None, "/program"),
    event(600, "launch", "d", "/other", account="spare"),
]


@pytest.mark.parametrize(
    ("cwd", "at", "explained"),
    [
        ("/ended/below", 150, True),
        ("/ended", 250, False),
        ("/open", 250, False),
        ("/open", 350, True),
        ("/open", 1e9, True),
        ("/program", 600, True),
        ("/program", 1e9, False),
        ("/other", 700, False),
    ],
)
def test_a_transcript_is_explained_by_what_ran_there_at_the_time(cwd, at, explained):
    assert Runs(iter(EVENTS), since=0).explain(WORK, cwd, at) == explained
