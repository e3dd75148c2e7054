"""The relay of a headless run's output, fed by hand."""

import os
import random

import pytest

from shim import relay

RULES = {"hold_all": False, "hold": ["LIMIT"], "once": ["START"], "session_after": "id:"}


@pytest.fixture
def attempts(tmp_path):
    """Gives what the caller sees of these attempts' output, which comes in chunks of any size."""

    def run(*outputs, seed=0, **rules):
        rng, started = random.Random(seed), set()
        with (tmp_path / "seen").open("w+b") as seen:
            for output in outputs:
                last = relay.Relay(RULES | rules | {"fd": seen.fileno()}, started)
                os.close(last.ours)
                os.close(last.theirs)
                while output:
                    size = rng.randint(1, max(8, len(output) // 4))
                    last.take(output[:size])
                    output = output[size:]
                last.hold(last.line)
            last.release()
            seen.seek(0)
            return seen.read(), last.session

    return run


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize(
    ("outputs", "seen"),
    [
        ([b"START\none\nLIMIT\nLIMIT\n", b"START\ntwo\n"], b"START\none\ntwo\n"),
        ([b"START\nLIMIT\n"], b"START\nLIMIT\n"),
        ([b"START\nLIMIT\nmore\n", b"START\n"], b"START\nLIMIT\nmore\n"),
        ([b"LIMIT\n", b"START\nSTART\n"], b"START\nSTART\n"),
        ([b"\xff\r\nno end"], b"\xff\r\nno end"),
    ],
)
def test_attempts_read_as_one_run(attempts, outputs, seen, seed):
    assert attempts(*outputs, seed=seed)[0] == seen


def test_held_output_shows_only_the_last_attempt_whatever_its_size(attempts):
    large = b"x" * (3 * relay.IN_MEMORY)
    assert attempts(b"first", large, hold_all=True)[0] == large


def test_a_line_too_long_to_keep_passes_whole(attempts):
    output = b"x" * (2 * relay.IN_MEMORY) + b"LIMIT\nnext\n"
    assert attempts(output, b"")[0] == output


def test_the_session_is_read_from_the_output(attempts):
    session = "01234567-89ab-cdef-0123-456789abcdef"
    assert attempts(f"id:\x1b[0m {session}\nmore\n".encode())[1] == session
