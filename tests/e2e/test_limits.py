"""Readings, their views, and fallback at launch."""

import json
import re
import signal
import time
from datetime import datetime, timedelta

import pytest

from controld.daemon.launches import follower
from tests.rig.terminal import eventually


def usage(world, provider, name, *flags):
    (row,) = world.json("usage", f"{provider}:{name}", *flags)["accounts"]
    return row


def percents(row):
    return {window["name"]: window["used_percent"] for window in row["windows"]}


def test_usage_equals_what_the_mock_serves_and_costs_no_model_request(world, provider):
    account = world.mock[provider].accounts["work"]
    account.used, account.extra = (67, 12), True
    hook = {
        "hooks": {
            "SessionStart": [{"hooks": [{"type": "command", "command": f"touch {world.root}/ran"}]}]
        }
    }
    (world.dir("claude", "work") / "settings.json").write_text(json.dumps(hook))
    scope = ["--scope", "user"] * (provider == "claude")
    world.run(
        "ctl",
        "run",
        "work",
        provider,
        "mcp",
        "add",
        *scope,
        "notes",
        "--",
        "touch",
        world.root / "ran",
    )
    row = usage(world, provider, "work")
    more = {"claude": {"7d Fable": 12, "extra usage": 10}, "codex": {"credits": None}}[provider]
    assert percents(row) == {"5h": 67, "7d": 12} | more and not row["spent"] and not row["stale"]
    resets = [
        (window["minutes"], datetime.fromisoformat(window["resets_at"]).timestamp())
        for window in row["windows"][:2]
    ]
    assert resets == [(300, account.windows()[0][1]), (10080, account.windows()[1][1])]
    assert not [
        request
        for _, request in world.mock[provider].requests
        if request.path.endswith(("/messages", "/responses"))
    ]
    assert not world.transcripts(provider, "work") and not (world.root / "ran").exists()


def test_one_login_is_probed_once(world):
    world.sign_in("codex", "spare", login="work")
    world.ctl("usage", "--refresh")
    world.mock["codex"].requests.clear()
    world.ctl("usage", "--refresh")
    assert sorted(
        name for name, request in world.mock["codex"].requests if request.path.endswith("/usage")
    ) == [
        "main",
        "work",
    ]


def trouble(world, provider, kind):
    """Puts `main` in this state, lets turnout learn of it, and gives the next launch's args."""
    account = world.mock[provider].accounts["main"]
    if kind in ("threshold", "extra", "model"):
        account.used, account.extra = (
            (100 if kind == "extra" else 99 if kind == "threshold" else 5, 5),
            kind == "extra",
        )
        world.mock[provider].accounts["work"].models = ("mock-model", "rare-model")
        world.ctl("usage", "--refresh")
    else:
        account.mode = kind
        assert world.ask(provider).returncode == 1
    return ["-m", "rare-model", "hi"] if kind == "model" else ["hi"]


@pytest.mark.parametrize("pooled", [True, False])
@pytest.mark.parametrize(
    ("provider", "kind", "told"),
    [
        *(
            (p, *case)
            for p in ("claude", "codex")
            for case in [
                ("limit", "is spent until"),
                ("threshold", "is at 99%"),
                ("revoked", "needs sign-in"),
            ]
        ),
        ("claude", "weekly", "is spent until"),
        ("codex", "model", "does not offer rare-model"),
    ],
)
def test_a_launch_falls_back_inside_a_pool_and_never_outside(world, provider, kind, told, pooled):
    if pooled:
        world.ctl("pool", "team", "main", "work")
    args = trouble(world, provider, kind)
    before = len(world.mock[provider].turns)
    done = world.ask(provider, *args)
    accounts = {turn.account for turn in world.mock[provider].turns[before:]}
    if pooled:
        assert (done.returncode, accounts) == (
            0,
            {"work"},
        ) and f"turnout: starting on work: main {told}" in done.stderr
        assert [(event["account"], event["to"]) for event in world.events("fallback")] == [
            ("main", "work")
        ]
    else:
        assert accounts <= {"main"} and not world.events("fallback")
        assert (done.returncode == 78) == (kind == "revoked")


@pytest.mark.parametrize(
    ("provider", "kind"),
    [
        ("claude", "model_limit"),
        *(
            (p, kind)
            for p in ("claude", "codex")
            for kind in ("throttled", "overloaded", "billing", "extra")
        ),
    ],
)
def test_what_is_no_proof_moves_nothing(world, provider, kind):
    world.ctl("pool", "team", "main", "work")
    trouble(world, provider, kind)
    world.mock[provider].accounts["main"].mode = "ok"
    assert world.answered_by(provider) == "main" and not usage(world, provider, "main")["spent"]


def test_a_cached_probe_never_undoes_a_limit_just_hit(world):
    assert percents(usage(world, "claude", "main"))["5h"] == 23
    trouble(world, "claude", "limit")
    row = usage(world, "claude", "main", "--refresh")
    assert row["spent"] and percents(row)["5h"] == 100


def test_cached_figures_show_their_true_age(world):
    usage(world, "claude", "work")
    world.ctl("daemon", "stop")
    for path in world.state.glob("history.sqlite*"):
        path.unlink()
    state = world.dir("claude", "work") / ".claude.json"
    profile = json.loads(state.read_text())
    profile["cachedUsageUtilization"]["fetchedAtMs"] -= 1800 * 1000
    state.write_text(json.dumps(profile))
    world.mock["claude"].accounts["work"].usage_status = 429
    row = usage(world, "claude", "work", "--refresh")
    assert row["stale"] and row["age"] > 1800 and percents(row)["5h"] == 23


def test_with_no_room_anywhere_a_launch_starts_where_it_was_and_says_so(world, provider):
    world.ctl("pool", "team", "main", "work")
    for name in "main", "work":
        world.mock[provider].accounts[name].mode = "limit"
    world.ctl("usage", "--refresh")
    assert "starting on main all the same" in world.ask(provider).stderr


def test_a_named_account_and_a_manual_pool_stay(world):
    world.ctl("pool", "team", "main", "work")
    trouble(world, "claude", "limit")
    assert world.ask("claude", env={"TURNOUT_ACCOUNT": "main"}).returncode == 1
    assert world.ask("claude", env={"TURNOUT_MODE": "manual"}).returncode == 1
    assert world.answered_by("claude", env={"TURNOUT_ACCOUNT": "team"}) == "work"


def test_a_limit_outside_any_pool_mentions_pools_once(world):
    trouble(world, "claude", "limit")
    assert ["ctl pool" in world.ask("claude").stderr for _ in range(2)] == [True, False]


def test_pool_says_what_it_will_do_and_where_members_differ(world):
    (world.dir("claude", "main") / "CLAUDE.md").write_text("Only here.")
    said = world.ctl("pool", "team", "main", "work", "--mode", "auto", "--threshold", "90%")
    assert all(
        part in said
        for part in ("past 90%", "switches and continues", "main org, work: work org", "CLAUDE.md")
    )
    assert "is in pool team" in world.ctl("pool", "other", "work", "spare", status=1)


@pytest.mark.parametrize("script", ["exec sleep 60", "kill -SEGV $$", "yes '{garbage'"])
def test_a_broken_probe_leaves_the_last_figures_marked_stale(world, script):
    before = usage(world, "codex", "main")
    world.stand_in(f'#!/bin/sh\ncase "$*" in *app-server*) {script};; *) echo launched;; esac\n')
    asking = world.start("ctl", "usage", "codex:main", "--refresh", "--json")
    assert world.run("codex").stdout == "launched\n"
    (row,) = json.loads(asking.communicate()[0])["accounts"]
    assert row["stale"] and row["error"] and percents(row) == percents(before)


def test_a_probe_turns_the_updater_off_and_gets_the_callers_proxy_and_no_key(fake):
    fake.stand_in(f"#!/bin/sh\nenv > {fake.root}/probed\n")
    fake.ctl(
        "usage",
        "claude:work",
        "--refresh",
        env={"ANTHROPIC_API_KEY": "x", "USER": None, "DISABLE_AUTOUPDATER": None},
    )
    env = dict(line.split("=", 1) for line in (fake.root / "probed").read_text().splitlines())
    assert (env["DISABLE_AUTOUPDATER"], env["HTTPS_PROXY"]) == ("1", fake.proxy.url)
    assert env["USER"] and "ANTHROPIC_API_KEY" not in env
    assert not [
        path
        for path in fake.state.rglob("*")
        if path.is_file() and fake.proxy.url.encode() in path.read_bytes()
    ]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_login_survives_the_daemons_end_in_mid_refresh(world, provider, number):
    world.sign_in(provider, "work", lifetime=-60)
    account = world.mock[provider].accounts["work"]
    account.token_delay = 5
    asking = world.start("ctl", "usage", f"{provider}:work", "--refresh")
    eventually(lambda: account.refreshes)
    world.daemons()[0].send_signal(number)
    asking.wait()
    login = (
        world.dir(provider, "work")
        / {"claude": ".credentials.json", "codex": "auth.json"}[provider]
    )
    eventually(lambda: "-fake-work.1" in login.read_text())
    assert (
        world.answered_by(provider, env={"TURNOUT_ACCOUNT": "work"}) == "work"
        and account.refreshes == 1
    )


def test_a_passed_reset_is_checked_again(world):
    account = world.mock["codex"].accounts["main"]
    account.mode, account.since, account.reset_in = "limit", int(time.time()), 4
    assert usage(world, "codex", "main")["spent"]
    time.sleep(4)
    row = usage(world, "codex", "main")
    assert not row["spent"] and percents(row)["5h"] in (None, 23)
    eventually(lambda: percents(usage(world, "codex", "main"))["5h"] == 23)


def test_the_status_line_keeps_the_users_own_and_feeds_the_figures(world):
    settings = world.dir("claude", "main") / "settings.json"
    settings.write_text(
        json.dumps(
            own := {"statusLine": {"type": "command", "command": 'echo "it\'s" mine', "padding": 1}}
        )
    )
    world.ctl("pool", "team", "main", "work", "--threshold", "95")
    for _ in range(2):
        world.ctl("statusline", "--install")
    world.mock["claude"].accounts["main"].used = (96, 41)
    world.mock["claude"].accounts["main"].usage_status = 429
    terminal = world.open("claude")
    world.say(terminal, "claude", "hello")
    terminal.expect(
        re.escape("it's mine  main · 5h 96% · 7d 41% · 96%, room on work (/account work)")
    )
    assert percents(usage(world, "claude", "main")) == {"5h": 96, "7d": 41}
    assert "claude main · 5h 96%" in world.ctl("statusline") and "#[" in world.ctl(
        "statusline", "--format", "tmux"
    )
    world.ctl("statusline", "--uninstall")
    assert json.loads(settings.read_text()) == own
    assert json.loads((world.dir("claude", "work") / "settings.json").read_text()) == {}


@pytest.mark.parametrize("columns", [80, 160])
def test_top_shows_the_most_urgent_first_and_filters(world, columns):
    world.mock["codex"].accounts["spare"].mode = "limit"
    world.ctl("usage", "--refresh")
    terminal = world.terminal("ctl", "top", size=(50, columns))
    terminal.expect(r"6 accounts · 1 spent")

    terminal.expect(r"\n\n▶ codex +spare .* spent until(?s:.*)╭─ codex spare .*╮\n(.*│\n)+ +╰─+╯")
    terminal.press("/wor\r")
    terminal.expect("2 accounts · 0 spent")
    terminal.press("q")
    assert terminal.wait() == 0 and b"\x1b[?1049l" in terminal.raw
    piped = world.ctl()
    assert "\x1b" not in piped and piped.count("\n") == 6
    assert re.search(r"claude work +5h █+░+ +23% +7d █+░+ +41% +7d resets in 2d 23h", piped)


def test_figures_from_another_dir_are_not_taken_for_this_accounts(world):
    real = (world.bin / "codex").resolve()
    world.stand_in(f'#!/bin/sh\nCODEX_HOME={world.dir("codex", "spare")} exec {real} "$@"\n')
    row = usage(world, "codex", "work", "--refresh")
    assert "another dir" in row["error"] and (row["windows"], row["email"]) == ([], None)


def test_times_are_in_the_callers_zone_whoever_started_the_daemon(fake):
    fake.run("claude")
    at = datetime.fromisoformat(fake.events("launch")[0]["at"])
    for zone, hours in ("AAA-9", 9), ("BBB5", -5), ("UTC", 0):
        assert f"\n{at + timedelta(hours=hours):%H:%M} " in fake.ctl("history", env={"TZ": zone})


def test_a_codex_session_is_followed_where_it_is_another_day(world):
    zone = "EAST-14" if time.gmtime().tm_hour >= 11 else "WEST12"
    world.read_limits()
    terminal = world.open("codex", "--no-daemon", env={"TZ": zone})
    world.launch()
    time.sleep(
        follower.SETTLING + 1
    )  # Its rollout comes with the first prompt, when the daemon has stopped looking.
    world.mock["codex"].accounts["main"].mode = "limit"
    terminal.enter("hello")
    eventually(
        lambda: [event for event in world.events("limit") if event["launch"]],
        explain=world.describe,
    )
