"""Which thread of a shared server is a terminal's."""

import pytest

from controld.providers.codex.threads import Thread, on_server
from controld.providers.interface import Terminal

A, B, C = (
    Thread(name, None, at, cwd="/here") for name, at in zip("abc", (11, 21, 31), strict=True)
)
FIRST, SECOND = Terminal(10, "/here", "a"), Terminal(20, "/here", "b")
NEW = Terminal(20, "/here", None)


@pytest.mark.parametrize(
    ("threads", "terminal", "others", "clients", "seen_until", "expected"),
    [
        pytest.param([B], NEW, [], 1, 0, ("b", True), id="alone"),
        pytest.param([A], NEW, [], 1, 0, (None, False), id="only a thread from before it began"),
        pytest.param([A, B], FIRST, [], 1, 11, ("b", True), id="/new while alone"),
        pytest.param([A, B], FIRST, [], 1, 21, ("a", True), id="the other terminal has closed"),
        pytest.param([B, C], NEW, [], 1, 0, (None, False), id="a new daemon sees two"),
        pytest.param([A, B], FIRST, [], 2, 11, ("a", False), id="a client of unknown origin"),
        pytest.param([A, B], NEW, [FIRST], 2, 0, ("b", True), id="a second terminal"),
        pytest.param([A, B], FIRST, [SECOND], 2, 11, ("a", True), id="beside a second one"),
        pytest.param([B], NEW, [NEW], 1, 0, (None, False), id="one of two has connected"),
        pytest.param([B], NEW, [NEW], 2, 0, (None, False), id="one of two has its thread"),
        pytest.param([B, C], NEW, [NEW], 2, 0, (None, False), id="two began at once"),
        pytest.param([A, B, C], FIRST, [SECOND], 2, 21, ("a", False), id="/new in one of two"),
        pytest.param([B, C], FIRST, [SECOND], 2, 31, ("c", True), id="its old thread has closed"),
        pytest.param(
            [A, B, C], FIRST, [Terminal(20, "/there", "b")], 2, 21, ("c", True), id="two projects"
        ),
    ],
)
def test_a_thread_is_known_or_unknown(threads, terminal, others, clients, seen_until, expected):
    choice = on_server(threads, terminal, others, clients, seen_until, was_certain=True)
    assert (choice.thread and choice.thread.id, choice.certain) == expected
