"""Seeded fuzzing of what turnout parses itself. Nothing may raise but a refusal."""

import collections
import contextlib
import copy
import json
import random

import pytest
import trio

from controld import protocol
from controld.daemon.app import App
from controld.daemon.runtime import Runtime
from controld.model import Account, Progress, Usage
from controld.providers import PROVIDERS
from controld.providers.claude.arguments import FLAGS as CLAUDE_FLAGS
from controld.providers.codex.arguments import FLAGS as CODEX_FLAGS
from controld.providers.interface import Resumption
from controld.rules import fallback, limits
from controld.store import config
from controld.text import rfc3339
from shim import Refusal, client

ID = "01234567-89ab-cdef-0123-456789abcdef"
ODD = [
    None,
    True,
    -1,
    0,
    1e308,
    float("nan"),
    10**30,
    "",
    "\0",
    "\udc80",
    "\ud800",
    "../..",
    "9999-12-31T23:59:59Z",
    "0001-01-01T00:00:00",
    ID,
    [],
    [None],
    {},
    {"": {}},
]


def mutated(value, rng):
    """A copy with one node, at any depth, replaced or removed."""
    if not value or not isinstance(value, dict | list) or rng.random() < 0.15:
        return rng.choice(ODD)
    value = copy.copy(value)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = mutated(value[key], rng)
    return value


def use(reading):
    """As the daemon would."""
    usage = limits.merge(Usage(), reading, 1.8e9)
    assert protocol.loads(protocol.dumps(usage), Usage) == usage
    state = fallback.AccountState(Account("x", "a", "", "", None), usage=usage)
    fallback.problem_of(state, 1.8e9, 98, "m")
    for window in usage.windows:
        rfc3339(window.resets_at)


def test_arguments(provider):
    rng, arguments = random.Random(4), PROVIDERS[provider].arguments
    vocabulary = [
        *{"claude": CLAUDE_FLAGS, "codex": CODEX_FLAGS}[provider],
        *["exec", "resume", "fork", "--last", "-c", "-p", ID] * 5,
    ]
    vocabulary += [
        "",
        "-",
        "--",
        "--=",
        "-pcr",
        "-m=",
        "--model=",
        "--future",
        "-Z",
        "\udcff",
        "a=b",
        "mcp",
    ] * 2
    for _ in range(5000):
        args = rng.choices(vocabulary, k=rng.randrange(7))
        call = arguments.parse(args, True)
        if call.latest:
            assert arguments.parse(arguments.by_id(args, ID), True).session == ID, args
        if call.restartable and not any("--max-" in word for word in args):
            successor, _ = arguments.successor(
                args, Resumption(ID, "", Progress(0), 0, "/", "/", "Continue.", True)
            )
            again = arguments.parse(successor, True)
            assert (again.kind, again.session, again.fork, again.restartable) == (
                call.kind,
                ID,
                False,
                True,
            ), args
        assert not arguments.parse(["--future", *args], True).restartable


def test_transcripts(world, provider, tmp_path):
    world.mock[provider].accounts["main"].after_tool = "limit"
    world.ask(provider, "RUN:true")
    entries = [
        json.loads(line)
        for line in world.transcripts(provider, "main")[0].open()
        if len(line) < 5000
    ]
    rng, transcript, readings = random.Random(5), PROVIDERS[provider].transcript, 0
    for _ in range(300):
        lines = [
            json.dumps(mutated(entry, rng), separators=(",", ":")).encode() for entry in entries
        ]
        lines = [
            line[: rng.randrange(len(line))] if rng.random() < 0.05 else line for line in lines
        ]
        progress = Progress(0)
        for line in lines:
            transcript.read_line(line, progress)
            transcript.message_text(line)
            transcript.message_id(line)
        (tmp_path / "t").write_bytes(b"\n".join(lines))
        protocol.dumps(transcript.summary(str(tmp_path / "t")))
        readings += len(list(map(use, progress.readings)))
    assert readings > 100


def test_probe_replies(world, provider):
    world.mock[provider].accounts["main"].extra = True
    probe, account = (
        PROVIDERS[provider].probe,
        Account(provider, "main", *[str(world.dir(provider, "main"))] * 3),
    )
    args, _, questions = probe.question()
    process, messages = world.start(world.bin / provider, *args, stdin=-1), []
    print(*map(json.dumps, questions), sep="\n", file=process.stdin, flush=True)
    while not probe.answer(account, messages, 0):
        messages.append(json.loads(process.stdout.readline()))
    rng, readings = random.Random(6), 0
    for _ in range(5000):
        changed = [
            each if isinstance(each := mutated(message, rng), dict) else {} for message in messages
        ]
        if (probed := probe.answer(account, changed, 1.8e9)) and probed.reading:
            use(probed.reading)
            readings += 1
    assert readings > 100


def test_an_unknown_window_is_kept_and_binds_nothing():
    limits_ = {
        "five_hour": {"utilization": 5, "new": 1},
        "tidal": {"utilization": 100, "resets_at": "2099-01-01T00:00:00Z"},
    }
    reply = {
        "response": {"request_id": "1", "subtype": "success", "response": {"rate_limits": limits_}}
    }
    reading = (
        PROVIDERS["claude"]
        .probe.answer(Account("claude", "a", "/nowhere", "", ""), [reply], 1.8e9)
        .reading
    )
    assert [(w.name, w.account_wide) for w in reading.windows] == [("5h", True), ("tidal", False)]


def test_codex_windows_are_named_by_their_length():
    own = {
        "primary": {"usedPercent": 9, "windowDurationMins": 10080},
        "individualLimit": {"remainingPercent": 75, "limit": "8", "used": "2"},
    }
    spark = {"limitId": "spark", "primary": {"usedPercent": 100, "windowDurationMins": 300}}
    results = [
        {"account": {"type": "chatgpt"}},
        {"rateLimits": own, "rateLimitsByLimitId": {"spark": spark}},
        {},
    ]
    probed = PROVIDERS["codex"].probe.answer(
        None, [{"id": n, "result": r} for n, r in enumerate(results, 2)], 0
    )
    assert [(w.name, w.used_percent, w.account_wide) for w in probed.reading.windows] == [
        ("5h spark", 100, False),
        ("7d", 9, True),
        ("monthly", 25, False),
    ]


async def test_socket_messages(fake, caplog):
    places = json.loads((fake.shims.parent / "install.json").read_text())["places"]
    env = {
        "PATH": str(fake.bin),
        "TURNOUT_ACCOUNT": "work",
        "TURNOUT_WAIT": "1s",
        "TMUX": "a,1,0",
        "TURNOUT_PARENT": "{}",
        "TURNOUT_LAUNCH": "a",
        "HOME": str(fake.home),
        "CODEX_HOME": "",
        "TZ": "UTC",
    }
    base = {
        "cwd": str(fake.project),
        "pid": 0,
        "env": env,
        "provider": "claude",
        "args": ["-p", "--resume", ID],
    }
    base |= {
        "session": "last",
        "account": "spare",
        "payload": "{}",
        "limit": 5,
        "since": 5,
        "launch": "a",
        "text": "a",
        "status": 1,
        "columns": 80,
        "kinds": ["launch"],
    }
    probing = protocol.ListRequest, protocol.UsageRequest, protocol.OverviewRequest
    rng, outcomes = random.Random(7), collections.Counter()
    async with trio.open_nursery() as nursery:
        router = App(Runtime(places, nursery, resident=False)).router
        ops = [protocol.op_name(kind.__name__) for kind in router.routes if kind not in probing]

        async def ask(fields):
            with await router.answer(protocol.decode(json.dumps(fields).encode())) as reply:
                return client.decode(reply.read())

        base["receipt"] = (await ask(base | {"op": "launch"}))["receipt"]
        for _ in range(4000):
            with contextlib.suppress(Refusal):
                reply = await ask(mutated(base | {"op": rng.choice(ops)}, rng))
                outcomes["refused" if "error" in reply else "answered"] += 1
                # An internal error is logged with its traceback, also where the reply hides it.
                assert not [record for record in caplog.records if record.exc_info], caplog.text
                assert "controld failed" not in str(reply)
        nursery.cancel_scope.cancel()
    assert outcomes["answered"] > 1000 and outcomes["refused"] > 100


@pytest.mark.parametrize("line", [b"", b"{", b'{"a":', b"[]", b"{\xff}", b'{"a":"\\x"}'])
def test_the_shims_decoder_refuses_what_is_no_object(line):
    with pytest.raises(ValueError):
        client.decode(line)


def test_configs():
    rng, parsed = random.Random(8), 0
    text = b'version = 1\nremoved = ["/a"]\n[accounts.claude.a]\ndir = "~/a"\nshare = ["setup"]\n'
    text += b'[defaults]\nclaude = { account = "a", strict = true }\n'
    text += b'[bindings]\n"/a" = { claude = "a" }\n'
    text += b'[pools.p]\nclaude = ["a"]\nmode = "auto"\nthreshold = 90\n'
    for _ in range(3000):
        start = rng.randrange(len(text))
        changed = (
            text[:start]
            + rng.choice([b"", b'"', b"[]", b"{}", b"1", b"\n", b"\xff", b"\\u0000", b".", b"true"])
            + text[start + rng.randrange(8) :]
        )
        try:
            parsed += bool(config.parse(changed, "/config.toml", "/home", PROVIDERS))
        except Refusal as refusal:
            assert "line" in str(refusal)
    assert parsed > 50
