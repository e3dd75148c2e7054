"""Every plan and state of the mocks, with the real CLI's own behaviour as the oracle."""

import json
import os
import socket
import time

import pytest

from tests.rig.plans import STATES, probe_afresh
from tests.rig.world import VARIABLE

# One state of each shape. TURNOUT_FULL=1 runs them all.
ALWAYS = {
    "claude": [
        "max-limit",
        "pro-paying",
        "team-paid-capped",
        "team-limit-paid-capped",
        "enterprise-metered-room",
        "enterprise-metered-capped",
        "enterprise-metered-empty",
        "max-opus-week",
        "team-fable-week",
    ],
    "codex": [
        "pro-limit",
        "plus-paying",
        "team-paid-capped",
        "team-limit-paid-capped",
        "business-metered-room",
        "business-metered-capped",
        "enterprise-metered-empty",
        "pro-spark-week",
        "plus-rounded-up",
    ],
}
CHOSEN = [
    state
    for state in STATES
    if os.environ.get("TURNOUT_FULL") == "1" or state.name in ALWAYS[state.provider]
]
OTHER_MODEL = {"claude": "haiku", "codex": "mock-model"}


def usage(world, provider, name, *flags):
    (row,) = world.json("usage", f"{provider}:{name}", *flags)["accounts"]
    return row


def refused_without_turnout(world, provider, model):
    """Whether the service refuses the CLI for a limit, when it runs with turnout switched off."""
    env = {"TURNOUT_OFF": "1", VARIABLE[provider]: world.dir(provider, "oracle")}
    done = world.ask(provider, "--model", model, "hello", env=env)
    refused = world.mock[provider].turns[-1].status == 429
    assert done.returncode == (1 if refused else 0), done
    return refused


def test_the_states_that_always_run_exist():
    known = {(state.provider, state.name) for state in STATES}
    assert {(provider, name) for provider in ALWAYS for name in ALWAYS[provider]} <= known


@pytest.mark.parametrize("state", CHOSEN, ids=lambda state: f"{state.provider}-{state.name}")
def test_an_account_is_spent_exactly_when_its_cli_is_refused(bare, state):
    provider, mock = state.provider, bare.mock[state.provider]
    for name in "oracle", "probed", "used":
        state.apply(mock, name)
    world = bare.enable("probed", "used", providers=[provider])
    world.sign_in(provider, "oracle")
    # A limit is the whole account's if it also bars a model that has no limit of its own.
    spent = refused_without_turnout(world, provider, OTHER_MODEL[provider])
    assert not state.model or refused_without_turnout(world, provider, state.model)

    row = usage(world, provider, "probed", "--refresh")
    assert (row["spent"], row["stale"], row["error"]) == (spent, False, None)

    if state.name == "plus-rounded-up":
        return  # Only the usage endpoint can tell this 100% from a limit.
    # This account's usage endpoint fails, so its launch is all that turnout can learn from.
    mock.accounts["used"].usage_status = 500
    model = state.model or OTHER_MODEL[provider]
    done = world.ask(provider, "--model", model, "hello", env={"TURNOUT_ACCOUNT": "used"})
    assert done.returncode == (1 if spent or state.model else 0), done
    assert usage(world, provider, "used")["spent"] == spent


def console_key(world):
    path = world.dir("claude", "work") / ".claude.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"primaryApiKey": "console"}))


def console_profile(world):
    """The files of `ant auth login`: platform.claude.com/docs/en/cli-sdks-libraries/cli."""
    files = {
        "configs": {"version": "1.0", "authentication": {"type": "user_oauth", "client_id": "x"}},
        "credentials": {
            "version": "1.0",
            "type": "oauth_token",
            "access_token": "sk-ant-oat01-fake-console",
            "expires_at": int(time.time()) + 86400,
        },
    }
    for folder, content in files.items():
        path = world.home / ".config/anthropic" / folder / "default.json"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(content))
        path.chmod(0o600)


@pytest.mark.parametrize("sign_in", [console_key, console_profile])
def test_a_console_sign_in_runs_and_is_never_spent(world, sign_in):
    (world.dir("claude", "work") / ".credentials.json").unlink()
    sign_in(world)
    direct = {"TURNOUT_OFF": "1", "CLAUDE_CONFIG_DIR": world.dir("claude", "work")}
    payer = world.answered_by("claude", env=direct)
    assert "console" in payer
    assert not usage(world, "claude", "work", "--refresh")["spent"]
    assert world.answered_by("claude", env={"TURNOUT_ACCOUNT": "work"}) == payer


def test_a_console_profile_does_not_stand_in_for_a_subscription_that_was_signed_out(world):
    usage(world, "claude", "work", "--refresh")
    console_profile(world)
    (world.dir("claude", "work") / ".credentials.json").unlink()
    assert "needs sign-in" in world.refusal("claude", "-p", "hi", env={"TURNOUT_ACCOUNT": "work"})


def test_a_refusal_outranks_a_usage_endpoint_that_shows_room(bare, provider):
    world = bare.enable("work", providers=[provider])
    world.ctl("pool", "own", "main", "work")
    account = world.mock[provider].accounts["main"]
    account.mode, account.usage_lags = "limit", True
    assert world.ask(provider).returncode == 1
    assert probe_afresh(world, provider, "main")["spent"]
    assert world.answered_by(provider) == "work"


@pytest.mark.parametrize("metered", [False, True])
def test_a_refresh_shows_at_once_that_a_claude_limit_has_lifted(bare, metered):
    account = bare.mock["claude"].accounts["main"]
    vars(account).update(plan="enterprise", metered=metered, mode="limit", paid="capped")
    world = bare.enable(providers=["claude"])
    assert probe_afresh(world, "claude", "main")["spent"]
    account.mode, account.paid = "ok", "room"
    asked_at = time.time()
    row = probe_afresh(world, "claude", "main")
    assert not row["spent"] and not row["stale"] and row["age"] <= time.time() - asked_at


def test_a_status_line_that_repeats_old_figures_lowers_nothing(fake):
    process = fake.start("claude", env={"DO": "sleep"})
    launch, now = fake.launch(), time.time()

    def week_after_status_line(**percents):
        resets = {"five_hour": now + 3600, "seven_day": now + 86400}
        figures = {
            kind: {"used_percentage": percent, "resets_at": resets[kind]}
            for kind, percent in percents.items()
        }
        request = {
            "op": "hook",
            "payload": json.dumps({"rate_limits": figures}),
            "env": {"TURNOUT_LAUNCH": launch["id"]},
        }
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(fake.socket))
            connection.sendall(json.dumps(request).encode() + b"\n")
            return json.loads(connection.makefile().readline())["text"]

    assert "99%" in week_after_status_line(five_hour=5, seven_day=99)
    shown = week_after_status_line(seven_day=20)
    assert "99%" in shown and "20%" not in shown
    process.kill()


def test_a_daemon_that_cannot_open_the_keychain_refuses_no_launch(bare):
    """Codex's keyring setting stands in for it: the daemon's Codex finds no login, and no file."""
    world = bare.enable("work", providers=["codex"])
    folder, keychain = world.dir("codex", "work"), world.root / "keychain"
    world.sign_in("codex", "unlocked", login="work")
    world.dir("codex", "unlocked").rename(keychain)
    (folder / "auth.json").unlink()
    settings = folder / "config.toml"
    settings.write_text('cli_auth_credentials_store = "keyring"\n' + settings.read_text())
    real = (world.bin / "codex").resolve()
    world.stand_in(f'#!/bin/sh\n[ -z "$UNLOCKED" ] || CODEX_HOME={keychain}\nexec {real} "$@"\n')
    row = usage(world, "codex", "work", "--refresh")
    assert row["signed_in"] is None and "keychain" in row["error"]
    assert world.answered_by("codex", env={"TURNOUT_ACCOUNT": "work", "UNLOCKED": "1"}) == "work"
