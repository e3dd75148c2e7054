"""Jobs that wait for room, and work that meets one model's limit."""

import shutil
import signal
from datetime import datetime

import psutil
import pytest

from tests.rig.openai import SPARK
from tests.rig.plans import probe_afresh
from tests.rig.signals import suspend
from tests.rig.terminal import eventually
from tests.rig.world import HEADLESS, VARIABLE

LIMITED_MODEL = {"claude": "opus", "codex": SPARK}


def waiting_job(world, provider, begun):
    """Starts a job that waits on `main`: after a tool call if `begun`, or else before its start."""
    account = world.mock[provider].accounts["main"]
    if begun:
        account.after_tool = "limit"
    else:
        account.mode = "limit"
    world.read_limits()
    prompt = f"RUN:echo step >>{world.project}/steps"
    may_write = {"claude": ["--allowedTools=Bash"], "codex": ["-s", "workspace-write"]}[provider]
    job = world.start(*HEADLESS[provider], *may_write, prompt, env={"TURNOUT_WAIT": "6h"})
    return job, asleep(world)


def asleep(world):
    def found():
        return next((launch for launch in world.launches() if launch["wake_at"]), None)

    return eventually(found, 60, world.describe)


def wake(world, launch):
    """As the reset would."""
    (receipt,) = world.state.glob(f"receipts/{launch['id']}.*.json")
    receipt.with_name(f"{receipt.name}.wake").touch()


def finishes_on(world, job, name):
    out, err = job.communicate(timeout=60)
    assert job.returncode == 0 and f"answered by {name}" in out, err
    assert (world.project / "steps").read_text() == "step\n"


@pytest.fixture
def pair(bare, provider):
    return bare.enable("work", providers=[provider])


@pytest.mark.parametrize("begun", [False, True])
def test_a_waiting_job_shows_its_wake_time_and_wakes_when_an_account_joins(pair, provider, begun):
    job, launch = waiting_job(pair, provider, begun)
    reset = pair.mock[provider].accounts["main"].windows()[0][1]
    assert 0 <= datetime.fromisoformat(launch["wake_at"]).timestamp() - reset < 5
    assert "waiting until" in pair.ctl("ps")
    pair.ctl("pool", "own", "main", "work", "--mode", "auto")
    finishes_on(pair, job, "work")
    assert [event["status"] for event in pair.events("end")] == [0]


@pytest.mark.parametrize("begun", [False, True])
def test_a_waiting_job_can_be_sent_on(pair, provider, begun):
    job, launch = waiting_job(pair, provider, begun)
    assert "Choices: work" in pair.ctl("switch")
    assert "now on work" in pair.ctl("switch", "work", "--launch", launch["id"])
    finishes_on(pair, job, "work")


@pytest.mark.parametrize("where", ["main", "work"])
def test_a_job_whose_session_was_finished_by_hand_does_not_go_on(pair, provider, where):
    job, launch = waiting_job(pair, provider, begun=True)
    session = pair.json("sessions")["sessions"][0]["id"]
    assert f"--launch {launch['id']}" in pair.ctl("move", session, "work", status=1)
    suspend(psutil.Process(job.pid))
    pair.mock[provider].accounts["main"].mode = "ok"
    if where == "work":
        for path in pair.transcripts(provider, "main"):
            copy = pair.dir(provider, "work") / path.relative_to(pair.dir(provider, "main"))
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)
    resume = {"claude": "--resume", "codex": "resume"}[provider]
    env = {"TURNOUT_OFF": "1"}
    if where == "work":
        env[VARIABLE[provider]] = pair.dir(provider, "work")
    assert pair.run(*HEADLESS[provider], resume, session, "by hand", env=env).returncode == 0
    turns = len(pair.mock[provider].turns)
    wake(pair, launch)
    job.send_signal(signal.SIGCONT)
    _, err = job.communicate(timeout=60)
    assert job.returncode == 78 and f"not resuming: session {session}" in err
    assert len(pair.mock[provider].turns) == turns


def test_a_job_does_not_wake_on_an_account_that_a_strict_rule_now_forbids(bare):
    world = bare.enable("work", providers=["claude"])
    world.mock["claude"].accounts["main"].reset_in = 25
    job, _ = waiting_job(world, "claude", begun=True)
    suspend(psutil.Process(job.pid))
    turns = len(world.mock["claude"].turns)
    world.ctl("bind", "work", "--strict")
    job.send_signal(signal.SIGCONT)
    _, err = job.communicate(timeout=90)
    assert job.returncode == 78 and "only work" in err
    assert len(world.mock["claude"].turns) == turns


def test_a_job_that_no_daemon_can_answer_says_how_to_go_on(bare):
    world = bare.enable(providers=["claude"])
    job, launch = waiting_job(world, "claude", begun=True)
    session = world.json("sessions")["sessions"][0]["id"]
    suspend(psutil.Process(job.pid))
    world.ctl("daemon", "stop")
    world.config.write_text("[broken")
    wake(world, launch)
    job.send_signal(signal.SIGCONT)
    _, err = job.communicate(timeout=60)
    assert job.returncode == 78 and f"ctl resume {session}" in err


def test_a_suspended_job_is_not_sent_on_and_its_end_is_recorded(bare):
    world = bare.enable("work", providers=["claude"])
    job, _ = waiting_job(world, "claude", begun=False)
    suspend(psutil.Process(job.pid))
    assert "is suspended" in world.ctl("switch", "work", status=1)
    job.kill()
    job.wait()
    (end,) = eventually(lambda: world.events("end"))
    assert end["reason"] == "ended while it waited" and not world.mock["claude"].turns


def test_a_waiting_job_is_not_sent_past_a_strict_binding_or_to_a_spent_account(world):
    world.ctl("bind", "main", "--strict")
    world.mock["claude"].accounts["spare"].mode = "limit"
    job, _ = waiting_job(world, "claude", begun=False)
    assert "only main is allowed" in world.run("ctl", "switch", "work").stderr
    assert job.poll() is None and not world.mock["claude"].turns


def test_a_job_waits_for_credits_that_have_no_reset(bare, provider):
    account = bare.mock[provider].accounts["main"]
    account.plan, account.metered, account.paid = "enterprise", True, "empty"
    world = bare.enable(providers=[provider])
    world.read_limits()
    which = world.json("which", provider)
    assert (which["room"], which["no_room"], which["no_room_until"]) == (
        False,
        "main is spent",
        None,
    )
    job = world.start(*HEADLESS[provider], "hello", env={"TURNOUT_WAIT": "6h"})
    asleep(world)
    account.paid = "room"
    probe_afresh(world, provider, "main")
    assert "answered by main" in job.communicate(timeout=30)[0]
    assert world.json("which", provider)["room"]


def test_which_says_until_when_a_pool_has_no_room(bare):
    world = bare.enable("work", providers=["codex"])
    world.ctl("pool", "own", "main", "work")
    main, work = (world.mock["codex"].accounts[name] for name in ("main", "work"))
    main.mode = "weekly"
    world.read_limits()
    assert world.json("which", "codex")["room"]
    work.mode = "limit"
    world.read_limits()
    until = datetime.fromisoformat(world.json("which", "codex")["no_room_until"])
    assert until.timestamp() == work.windows()[0][1]
    assert "when work resets" in world.ctl("which", "codex")


def pool_with_models(bare, provider, *options):
    world = bare.enable("work", "spare", providers=[provider])
    accounts = world.mock[provider].accounts
    for name, used in ("main", 5), ("work", 10), ("spare", 80):
        accounts[name].models, accounts[name].used = ("mock-model", SPARK), (used, used)
    accounts["work"].mode = "model_limit"
    world.ctl("pool", "own", "main", "work", "spare", "--mode", "auto", *options)
    world.read_limits()
    return world, accounts["main"]


def model_options(provider):
    """Claude's default is the limited model, so only its transcript tells which one a run uses."""
    return [] if provider == "claude" else ["-m", SPARK]


def test_a_member_whose_week_for_the_model_is_full_is_no_replacement(bare, provider):
    world, main = pool_with_models(bare, provider)
    main.mode = "limit"
    assert world.ask(provider, *model_options(provider), "hello").returncode == 0
    assert [turn.account for turn in world.mock[provider].turns] == ["main", "spare"]
    assert world.answered_by(provider, "--model", LIMITED_MODEL[provider], "hello") == "spare"
    other = {"claude": "haiku", "codex": "mock-model"}[provider]
    assert world.answered_by(provider, "--model", other, "hello") == "work"


@pytest.mark.parametrize("moves", [False, True])
def test_a_models_limit_moves_a_run_only_where_the_pool_says_so(bare, provider, moves):
    world, main = pool_with_models(
        bare, provider, "--model-limits" if moves else "--no-model-limits"
    )
    main.mode = "model_limit"
    for args in model_options(provider), ["--model", LIMITED_MODEL[provider]]:
        assert world.ask(provider, *args, "hello").returncode == (0 if moves else 1)
    used = [turn.account for turn in world.mock[provider].turns]
    assert used == (["main", "spare", "spare"] if moves else ["main", "main"])
    assert not world.events("limit")
    assert [event["account"] for event in world.events("model_limit")] == ["work", "main"]


@pytest.mark.parametrize("moves", [False, True])
def test_a_models_limit_gives_a_session_an_offer_or_moves_it(bare, moves):
    world, main = pool_with_models(
        bare, "claude", "--model-limits" if moves else "--no-model-limits"
    )
    terminal = world.open("claude")
    world.say(terminal, "claude", "first")
    main.mode = "model_limit"
    terminal.enter("second")
    if moves:
        terminal.expect("answered by spare", 60)
    else:
        assert world.launch(lambda launch: launch["offer"] == "spare")["account"] == "main"
        assert "main is spent for" in world.events("offer")[0]["reason"]


def test_a_limit_that_the_retry_watchdog_waits_out_moves_a_run(bare):
    world = bare.enable("work", "spare", providers=["claude"])
    world.ctl("pool", "own", "main", "work", "spare", "--mode", "auto")
    world.read_limits()
    accounts, env = world.mock["claude"].accounts, {"CLAUDE_CODE_RETRY_WATCHDOG": "1"}
    accounts["main"].after_tool = "limit"
    done = world.ask("claude", "RUN:true", env=env)
    assert (done.returncode, done.stdout) == (0, "answered by work\n"), done
    assert [event["account"] for event in world.events("limit")] == ["main"]


def test_a_limit_that_the_retry_watchdog_waits_out_moves_a_session(bare):
    world = bare.enable("work", providers=["claude"])
    world.ctl("pool", "own", "main", "work", "--mode", "auto")
    world.read_limits()
    terminal = world.open("claude", env={"CLAUDE_CODE_RETRY_WATCHDOG": "1"})
    terminal.enter("first")
    terminal.expect("answered by main")
    world.mock["claude"].accounts["main"].mode = "limit"
    terminal.enter("second")
    terminal.expect("answered by work", 60)
    assert [event["account"] for event in world.events("limit")] == ["main"]
    (turn,) = [turn for turn in world.mock["claude"].turns if turn.account == "work"]
    assert "second" in str(turn.body["messages"]) and "Continue." in turn.prompt
