"""Scheduled runs: resumed, never rerun, and seen by the caller as one run."""

import json
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.rig.signals import kill, suspend
from tests.rig.terminal import eventually
from tests.rig.world import HEADLESS, PROMPT

JOB = "RUN:echo done >> effect"
MAY_WRITE = {"claude": ["--allowedTools=Bash"], "codex": ["-s", "danger-full-access"]}
FORMATS = [
    ("claude", []),
    ("claude", ["--output-format", "json"]),
    ("claude", ["--output-format", "json", "--verbose"]),
    ("claude", ["--output-format", "stream-json", "--verbose"]),
    ("codex", []),
    ("codex", ["--json"]),
]


@pytest.fixture
def pooled(world):
    world.ctl("pool", "team", "main", "work", "--mode", "auto")
    return world


def limit(world, provider, *names, after_tool=False, reset_in=7200):
    for name in names:
        account = world.mock[provider].accounts[name]
        account.since, account.reset_in = int(time.time()), reset_in
        setattr(account, "after_tool" if after_tool else "mode", "limit")


def accounts(world, provider):
    return [turn.account for turn in world.mock[provider].turns]


def effects(world):
    return (world.project / "effect").read_text().count("done")


@pytest.mark.parametrize("stdin", [False, True])
@pytest.mark.parametrize(("provider", "flags"), FORMATS)
def test_a_job_that_meets_a_limit_finishes_as_one_run(pooled, provider, flags, stdin):
    limit(pooled, provider, "main", after_tool=True)
    done = pooled.ask(
        provider,
        *MAY_WRITE[provider],
        *flags,
        *([] if stdin else [JOB]),
        input=JOB if stdin else None,
    )
    assert (done.returncode, effects(pooled), accounts(pooled, provider)) == (
        0,
        1,
        ["main", "main", "work"],
    )
    assert JOB in str(pooled.mock[provider].turns[-1].body) and "hit your" not in done.stdout
    assert (
        done.stderr.count("turnout: ") == 1
        and "turnout: resuming on work: main is spent until" in done.stderr
    )
    if not flags:
        assert done.stdout == "answered by work\n"
    elif "json" in flags:
        document = json.loads(done.stdout)
        result = document[-1] if "--verbose" in flags else document
        assert (result["result"], result["is_error"]) == ("answered by work", False)
    else:
        kinds = [
            event.get("subtype") or event["type"]
            for event in map(json.loads, done.stdout.splitlines())
        ]
        once = (
            ["init", "success"]
            if provider == "claude"
            else ["thread.started", "turn.started", "turn.completed"]
        )
        assert [
            kind for kind in kinds if kind in (*once, "error", "turn.failed")
        ] == once and kinds[-1] == once[-1]
    kinds = [(event["kind"], event["account"]) for event in pooled.events()]
    assert kinds == [("launch", "main"), ("limit", "main"), ("switch", "main"), ("end", "work")]


def test_a_job_in_a_terminal_finishes_too(pooled, provider):
    limit(pooled, provider, "main", after_tool=True)
    shell = pooled.shell()
    shell.press(" ".join([*HEADLESS[provider], *MAY_WRITE[provider], f"'{JOB}'; echo status $?\r"]))
    shell.expect(rf"(?s)answered by work.*status 0\n{PROMPT}")
    assert effects(pooled) == 1


def test_claudes_restrictions_hold_and_only_the_rest_of_its_budget(pooled):
    limit(pooled, "claude", "main", after_tool=True)
    flags = [
        "--model",
        "sonnet",
        "--disallowedTools",
        "Write",
        "--max-budget-usd",
        "1",
        "--max-turns",
        "5",
    ]
    with pooled.proxy.holding("Continue."):
        running = pooled.start("claude", "-p", "RUN:true", *flags)
        eventually(lambda: "work" in accounts(pooled, "claude"))
        successor = next(line for line in leftovers(pooled) if "--resume" in line)
    running.wait()
    first, last = pooled.mock["claude"].turns[0].body, pooled.mock["claude"].turns[-1].body
    assert first["model"] == last["model"] and "Write" not in [
        tool["name"] for tool in last["tools"]
    ]
    assert 0.9 < float(successor[successor.index("--max-budget-usd") + 1]) < 1
    assert (
        successor[successor.index("--max-turns") + 1] == "4"
        and "--allow-account-switch" in successor
    )


def command_line(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []


def test_codex_keeps_its_model_sandbox_directory_schema_and_output_file(pooled):
    limit(pooled, "codex", "main", after_tool=True)
    for name in "main", "work":
        pooled.mock["codex"].accounts[name].models = ("mock-model", "other-model")
    (pooled.home / "schema.json").write_text('{"type": "object", "title": "Quince"}')
    flags = [
        "-m",
        "other-model",
        "-s",
        "read-only",
        "-C",
        "project",
        "--output-schema",
        "schema.json",
        "-o",
        "out",
    ]
    assert pooled.ask("codex", *flags, "RUN:true", cwd=pooled.home).returncode == 0
    last = pooled.mock["codex"].turns[-1].body
    assert last["model"] == "other-model" and "Quince" in str(last["text"])
    assert (pooled.home / "out").read_text() == "answered by work"
    contexts = [
        json.loads(line)["payload"]
        for line in pooled.transcripts("codex", "work")[0].open()
        if '"turn_context"' in line
    ]
    assert [(each["cwd"], each["sandbox_policy"]["type"]) for each in contexts] == [
        (str(pooled.project), "read-only")
    ] * 2


@pytest.mark.parametrize(
    ("provider", "mode", "prompt"),
    [
        *(
            (p, mode, "hi")
            for p in ("claude", "codex")
            for mode in ("throttled", "overloaded", "billing")
        ),
        ("claude", "model_limit", "hi"),
        *(
            (p, "ok", prompt)
            for p in ("claude", "codex")
            for prompt in (
                "RUN:false",
                'SAY:You\'ve hit your usage limit "api_error":"usage_limit_reached"',
            )
        ),
    ],
)
def test_nothing_else_is_retried(pooled, provider, mode, prompt):
    pooled.mock[provider].accounts["main"].mode = mode
    flags = ["--json"] if provider == "codex" else ["--output-format", "stream-json", "--verbose"]
    done = pooled.ask(provider, *flags, prompt)
    assert done.returncode == (mode != "ok") and set(accounts(pooled, provider)) == {"main"}
    assert json.loads(done.stdout.splitlines()[-1])["type"] in (
        "result",
        "turn.failed",
        "turn.completed",
    )
    assert "turnout" not in done.stderr.replace(str(pooled.root), "")


@pytest.mark.parametrize(
    ("provider", "how"), [("claude", "foreign"), ("codex", "foreign"), ("codex", "check")]
)
def test_a_refusal_to_resume_is_final(pooled, provider, how):
    pooled.ctl("pool", "team", "main", "work", "spare")
    limit(pooled, provider, "main", after_tool=True)
    if how == "check":
        pooled.run("ctl", "run", "work", "codex", "features", "enable", "cli_resume_account_check")
    else:
        pooled.mock[provider].accounts["work"].mode = how
    done = pooled.ask(provider, *MAY_WRITE[provider], JOB)
    assert done.returncode == 1 and "work refused the session, which stays on main" in done.stderr
    assert (
        "spare" not in accounts(pooled, provider) and accounts(pooled, provider).count("work") <= 1
    )
    (session,) = pooled.json("sessions")["sessions"]
    assert (
        session["account"] == "main"
        and b"Continue." not in pooled.transcripts(provider, "main")[0].read_bytes()
    )
    assert not pooled.json("usage", f"{provider}:work")["accounts"][0]["spent"]
    for command in "move", "handoff":
        assert "refuse" in pooled.ctl(command, session["id"], f"{provider}:work", status=1)


def test_with_no_room_a_run_does_not_start(pooled, provider):
    limit(pooled, provider, "main", reset_in=7200)
    limit(pooled, provider, "work", reset_in=3600)
    pooled.ctl("usage", "--refresh")
    assert ", when work resets. Nothing was run." in pooled.refusal(
        *HEADLESS[provider], "hi", status=75
    )
    assert "beyond TURNOUT_WAIT" in pooled.refusal(
        *HEADLESS[provider], "hi", status=75, env={"TURNOUT_WAIT": "45m"}
    )
    assert accounts(pooled, provider) == [] and len(pooled.events("skip")) == 2


def test_a_fresh_reading_is_asked_for_before_giving_up(pooled):
    limit(pooled, "codex", "main", "work")
    pooled.ctl("usage", "--refresh")
    pooled.mock["codex"].accounts["work"].mode = "ok"
    assert pooled.answered_by("codex") == "work"


def test_a_run_that_runs_out_names_the_command_that_resumes_it(pooled, provider):
    pooled.read_limits()
    limit(pooled, provider, "main", after_tool=True)
    limit(pooled, provider, "work")
    done = pooled.ask(provider, *MAY_WRITE[provider], JOB)
    assert done.returncode == 75 and accounts(pooled, provider) == ["main", "main", "work"]
    pooled.mock[provider].accounts["work"].mode = "ok"
    pooled.run("git", "init")
    resumed = pooled.run(
        "sh", "-c", done.stderr.rpartition("then: ")[2], env={"TURNOUT_MODE": "offer"}
    )
    assert (resumed.stdout, effects(pooled)) == ("answered by work\n", 1)


@pytest.mark.parametrize("part_way", [True, False])
def test_with_one_account_a_run_waits_for_the_reset(bare, provider, part_way, monkeypatch):
    bare.enable()
    mock = bare.mock[provider]
    answer = mock.answer

    def postponing(request):
        """However slow the machine is, the reset stays ahead until the run waits for it."""
        mock.accounts["main"].since = int(time.time())
        return answer(request)

    with monkeypatch.context() as patch:
        patch.setattr(mock, "answer", postponing)
        limit(bare, provider, "main", after_tool=part_way, reset_in=7)
        if not part_way:
            bare.ask(provider)
        running = bare.start(
            *HEADLESS[provider], *MAY_WRITE[provider], JOB, env={"TURNOUT_WAIT": "90s"}
        )
        eventually(lambda: bare.events("wait"))
        eventually(lambda: [launch["activity"] for launch in bare.launches()] == ["waiting"])
        parent = psutil.Process(running.pid)
        suspend(parent)
    assert [launch["activity"] for launch in bare.launches()] == ["waiting"]
    kill(bare.daemon())
    parent.resume()
    assert (running.communicate()[0], running.returncode, effects(bare)) == (
        "answered by main\n",
        0,
        1,
    )


def test_a_job_never_leaves_its_pool_and_a_named_one_never_moves(world, provider):
    limit(world, provider, "main", after_tool=True)
    assert world.ask(provider, "RUN:true", env={"TURNOUT_MODE": "auto"}).returncode == 75
    world.ctl("pool", "team", "main", "work", "--mode", "auto")
    assert world.ask(provider, env={"TURNOUT_ACCOUNT": "main"}).returncode == 1
    assert set(accounts(world, provider)) == {"main"}


def test_one_job_can_ask_for_auto_and_a_resume_then_falls_back_as_a_move(world, provider):
    world.ctl("pool", "team", "main", "work")
    limit(world, provider, "main", after_tool=True)
    assert world.ask(provider, "RUN:true").returncode == 1
    latest = {"claude": ["--continue"], "codex": ["resume", "--last"]}[provider]
    assert world.ask(provider, *latest, "more").returncode == 1
    assert world.answered_by(provider, *latest, "more", env={"TURNOUT_MODE": "auto"}) == "work"
    assert "RUN:true" in str(world.mock[provider].turns[-1].body)


@pytest.mark.parametrize(
    "argv",
    [
        ["claude", "-p", "--no-session-persistence"],
        ["claude", "-p", "--input-format", "stream-json"],
        ["claude", "-p", "--flag-of-the-future", "value"],
        ["codex", "exec", "--ephemeral"],
        ["codex", "app-server-like", "--flag-of-the-future"],
    ],
)
def test_a_run_that_cannot_be_resumed_is_executed_as_it_is(pooled, argv):
    process = pooled.stand_in().start(*argv)
    seen = json.loads(process.communicate()[0])
    assert (seen["pid"], seen["args"]) == (process.pid, argv[1:])


def leftovers(world):
    return [
        line
        for process in world.processes()
        if (line := command_line(process)) and "controld.daemon" not in line
    ]


@pytest.mark.parametrize("how", ["sigterm", "timeout", "closed pipe"])
def test_a_wrapped_run_ends_as_a_direct_one(pooled, provider, how):
    flags = ["--json"] if provider == "codex" else ["--output-format", "stream-json", "--verbose"]
    argv = [*(["timeout", "120"] if how == "timeout" else []), *HEADLESS[provider], *flags]

    def status(env):
        before = len(pooled.mock[provider].turns)
        with pooled.proxy.holding("long words"):
            process = pooled.start(*argv, "long words", env=env)
            eventually(lambda: pooled.mock[provider].turns[before:])
            if how == "closed pipe":
                process.stdout.close()
            else:  # With the reply held back, only the signal can end it.
                number = signal.SIGALRM if how == "timeout" else signal.SIGTERM
                kill(psutil.Process(process.pid), number)
        return process.wait()

    assert status({"TURNOUT_OFF": "1"}) == status({})
    eventually(lambda: not leftovers(pooled))


def test_sigterm_ends_a_waiting_run(pooled):
    limit(pooled, "claude", "main", "work")
    pooled.ctl("usage", "--refresh")
    process = pooled.start("claude", "-p", "hi", env={"TURNOUT_WAIT": "6h"})
    assert "waiting" in process.stderr.readline()
    process.terminate()
    assert process.wait() == -signal.SIGTERM
    eventually(lambda: not leftovers(pooled) and not pooled.launches())


@pytest.mark.timeout(400)
def test_twenty_jobs_that_meet_one_limit_all_finish(pooled, provider):
    # Each is granted its tool call before the limit, and gets it after.
    with pooled.proxy.holding("RUN:echo done") as held:
        jobs = [pooled.start(*HEADLESS[provider], *MAY_WRITE[provider], JOB) for _ in range(20)]
        eventually(lambda: sum(1 for request in held if request.body.get("tools")) == 20, 200)
        limit(pooled, provider, "main")
    results = [(job.communicate()[0], job.returncode) for job in jobs]
    assert results == [("answered by work\n", 0)] * 20
    assert effects(pooled) == len(pooled.events("switch")) == 20


@pytest.mark.parametrize("flags", [[], ["--output-format", "stream-json"]])
def test_large_and_odd_output_passes_whole(pooled, flags):
    data = r"b'\xff\r\n' + b'x' * 9_000_000 + b'\n' + b'line\n' * 100_000 + b'end'"
    code = f"open(1, 'wb').write({data})"
    pooled.stand_in(f"#!{sys.executable}\n{code}\n")
    direct, wrapped = (
        subprocess.run(
            [program, "-p", *flags], env=pooled.environment(), capture_output=True
        ).stdout
        for program in (pooled.bin / "claude", "claude")
    )
    assert len(direct) > 9_000_000 and wrapped == direct


def test_history_says_how_a_run_that_was_not_wrapped_ended(world, provider):
    world.ask(provider)
    limit(world, provider, "main")
    world.ask(provider)
    events = world.json("history", "--since", "12h")["events"]
    assert [event["reason"].split(":")[0] for event in events if event["kind"] == "end"] == [
        "answered",
        "failed",
    ]
