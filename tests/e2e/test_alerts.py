"""The alert command, and events as scripts use them."""

import json
import signal
import sys
import time
from datetime import datetime

import pytest

from tests.rig.plans import probe_afresh, running_with
from tests.rig.terminal import eventually
from tests.rig.world import HEADLESS

RECORDER = """
import json, sys
with open(sys.argv[1], "a") as log:
    log.write(json.dumps(json.loads(sys.stdin.readline()) | {"argv": sys.argv[2:]}) + "\\n")
"""


def record_alerts(world, *options):
    """Returns a function that gives the alerts so far, in the order of their events."""
    log, script = world.root / "alerts.jsonl", world.root / "record.py"
    log.touch()
    script.write_text(RECORDER)
    world.ctl("alerts", *options, "--", sys.executable, "-IS", script, log, "{message}")
    return lambda: sorted(map(json.loads, log.read_text().splitlines()), key=moment)


def moment(event, field="at"):
    return datetime.fromisoformat(event[field]).timestamp()


def kinds(events):
    return [(event["kind"], event["account"]) for event in events]


def all_alerts(world, alerts):
    """A test alert is sent after all earlier ones, so it marks the end of them."""
    world.ctl("history")
    world.ctl("alerts", "--test")
    eventually(lambda: not running_with(world, "record.py"))
    return [alert for alert in alerts() if alert["kind"] != "test"]


def restart_daemon(world, number=signal.SIGKILL):
    (daemon,) = world.daemons()
    daemon.send_signal(number)
    eventually(lambda: daemon not in world.daemons())
    world.ctl("ps")


def doctor(world):
    checks = json.loads(world.run("ctl", "doctor", "--json").stdout)["checks"]
    return next(check for check in checks if check["name"] == "alerts")


def test_a_night_of_jobs_gives_exactly_the_alerts_expected(bare, provider):
    world = bare.enable("work", providers=[provider])
    main, work = (world.mock[provider].accounts[name] for name in ("main", "work"))
    world.ctl("pool", "own", "main", "work", "--mode", "auto", "--threshold", "90")
    alerts = record_alerts(world)
    work.used = (95, 41)
    world.read_limits()
    label = "it's $(night) {message}"

    main.after_tool = "weekly"
    assert world.ask(provider, "RUN:true", env={"TURNOUT_LABEL": label}).returncode == 0
    restart_daemon(world)

    work.mode = "limit"
    assert world.ask(provider).returncode == 75
    job = world.start(*HEADLESS[provider], "hello", env={"TURNOUT_WAIT": "6h"})
    eventually(lambda: any(launch["wake_at"] for launch in world.launches()))
    restart_daemon(world)

    work.mode, work.used = "ok", (0, 41)
    probe_afresh(world, provider, "work")
    assert "answered by work" in job.communicate(timeout=60)[0]
    restart_daemon(world)
    world.ctl("usage", "--refresh")

    sent = all_alerts(world, alerts)
    assert kinds(sent) == [
        ("threshold", "work"),
        ("limit", "main"),
        ("switch", "main"),
        ("limit", "work"),
        ("end", "work"),
        ("wait", "main"),
        ("reset", "work"),
    ]
    _, limit, switch, _, gave_up, wait, _ = sent
    assert moment(limit, "resets_at") == main.windows()[1][1]
    assert moment(wait, "resets_at") == work.windows()[0][1]
    assert (switch["to"], switch["label"], gave_up["status"]) == ("work", label, 75)
    assert limit["session"] and limit["session"] == switch["session"]
    assert switch["argv"] == [switch["message"]] and label in switch["message"]


def test_an_unpooled_account_alerts_once_for_many_jobs_and_again_at_its_reset(bare, provider):
    world = bare.enable(providers=[provider])
    alerts = record_alerts(world, "--on", "limit,reset")
    account = world.mock[provider].accounts["main"]
    account.mode = "limit"
    for _ in range(2):
        assert world.ask(provider).returncode == 1
    assert kinds(all_alerts(world, alerts)) == [("limit", "main")]
    assert len([event for event in world.events("limit") if event["launch"]]) == 2


def test_a_reset_is_announced_when_its_time_comes_with_nobody_looking(bare):
    world = bare.enable(providers=["codex"])
    alerts = record_alerts(world)
    account = world.mock["codex"].accounts["main"]
    # The mock reports this limit whenever it is asked, so only time can end it.
    account.used, account.since, account.reset_in = (0, 0), int(time.time()), 15
    account.mode = "limit"
    assert world.json("usage", "codex:main", "--refresh")["accounts"][0]["spent"]
    account.usage_status = 500
    eventually(lambda: len(alerts()) == 2, 60)
    assert kinds(alerts()) == [("limit", "main"), ("reset", "main")]


def test_a_lost_sign_in_alerts_once_until_it_is_restored(world, provider):
    world.read_limits()
    alerts = record_alerts(world)
    account = world.mock[provider].accounts["work"]
    for times in 1, 2:
        account.mode = "revoked"
        for _ in range(2):
            assert world.ask(provider, env={"TURNOUT_ACCOUNT": "work"}).returncode
            restart_daemon(world, signal.SIGTERM)
        assert kinds(all_alerts(world, alerts)) == [("signed_out", "work")] * times
        account.mode = "ok"
        world.sign_in(provider, "work")
        probe_afresh(world, provider, "work")


def test_a_hanging_command_delays_no_launch_and_is_stopped(fake):
    fake.ctl("alerts", "--on", "launch", "--", "sh", "-c", "sleep 987 & sleep 987")

    def hanging():
        return running_with(fake, "sleep 987")

    assert fake.given("claude") == "main"
    eventually(lambda: len(hanging()) >= 2)
    first = hanging()[0]
    assert fake.given("codex") == "main" and first.is_running()
    eventually(lambda: not hanging(), 60)
    check = eventually(lambda: doctor(fake)["status"] == "fault" and doctor(fake))
    assert "was stopped after 20 s" in check["detail"]


def test_a_failure_shows_in_the_doctor_until_an_alert_succeeds(fake):
    script = f"test -e {fake.root}/ready || {{ echo no bus >&2; exit 3; }}"
    said = fake.ctl("alerts", "--test", "--", "sh", "-c", script, status=1)
    assert "status 3: no bus" in said
    restart_daemon(fake)
    assert "no bus" in doctor(fake)["detail"] and "no bus" in fake.ctl("alerts")
    (fake.root / "ready").touch()
    assert "A test alert was sent" in fake.ctl("alerts", "--test")
    assert doctor(fake)["status"] == "ok"


def test_a_message_never_becomes_part_of_a_script(fake):
    command = ["sh", "-c", f"touch {fake.root}/ran; echo {{message}}"]
    assert "as code" in fake.ctl("alerts", "--", *command, status=1)
    with fake.config.open("a") as config:
        config.write(f"[alerts]\ncommand = {json.dumps(command)}\n")
    assert "as code" in fake.ctl("alerts", "--test", status=1)
    assert doctor(fake)["status"] == "fault" and not (fake.root / "ran").exists()


def test_ctl_alerts_offers_the_desktops_notifier_and_keeps_the_setting(fake):
    assert "Alerts are off" in fake.ctl("alerts")
    assert "no alert command" in fake.ctl("alerts", "--on", "limit", status=1)
    assert 'no program "no such"' in fake.ctl("alerts", "no such", status=1)
    notifier = fake.bin / ("osascript" if sys.platform == "darwin" else "notify-send")
    notifier.write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" >{fake.root}/shown\n')
    notifier.chmod(0o755)
    terminal = fake.terminal("ctl", "alerts")
    terminal.expect("Send alerts to the desktop")
    terminal.press("\r")
    assert terminal.wait() == 0
    assert (fake.root / "shown").read_text().endswith("turnout: alerts reach you\n")
    assert fake.json("alerts", "--on", "Limit, reset")["on"] == ["limit", "reset"]
    assert "threshold" in fake.json("alerts", "--on", "default")["on"]
    assert fake.json("alerts", "--off")["command"] is None
    assert "alerts" not in fake.config.read_text()


@pytest.mark.parametrize(
    ("lines", "told"),
    [
        ('command = "notify-send turnout"', "must be a list"),
        ("command = []", "must be a list"),
        ('command = ["x", 3]', "must be a list"),
        ('command = ["x"]\non = ["limits"]', 'Did you mean "limit"?'),
    ],
)
def test_a_mistake_in_the_setting_is_named_with_its_line(fake, lines, told):
    with fake.config.open("a") as config:
        config.write(f"[alerts]\n{lines}\n")
    said = fake.ctl("alerts", status=1)
    assert told in said and f"line {len(fake.config.read_text().splitlines())}" in said


def test_the_history_is_filtered_and_leaves_out_subcommands(fake):
    inner, beside = fake.project / "é", fake.home / "project-two"
    for folder in inner, beside:
        folder.mkdir()
    fake.run("claude", env={"TURNOUT_LABEL": 'a "b"'})
    fake.run("codex", env={"TURNOUT_ACCOUNT": "work", "TURNOUT_LABEL": "a"}, cwd=inner)
    fake.run("claude", env={"TURNOUT_ACCOUNT": "work"}, cwd=beside)
    fake.run("claude", "mcp", "list", env={"TURNOUT_ACCOUNT": "spare"})

    def found(*options):
        events = fake.json("history", "--kind", "launch", *options)["events"]
        return [f"{event['provider']}:{event['account']}" for event in events]

    assert found() == ["claude:main", "codex:work", "claude:work"]
    assert found("--all")[3:] == ["claude:spare"]
    assert found("--account", "WO") == ["codex:work", "claude:work"]
    assert found("--account", "codex:work") == found("--label", "a") == ["codex:work"]
    assert found("--label", 'a "b"') == ["claude:main"]
    assert found("--dir", ".") == found("--dir", "~/project/") == ["claude:main", "codex:work"]
    assert fake.json("history", "--kind", "switch,wait")["events"] == []
    assert "wrok" in fake.ctl("history", "--account", "wrok", status=1)
    fake.ctl("rename", "claude:spare", "other")
    assert found("--all", "--account", "claude:spare") == ["claude:spare"]
    assert 'no kind "lunch"' in fake.ctl("history", "--kind", "lunch", status=2)
    assert "TURNOUT_LABEL is longer" in fake.refusal("claude", env={"TURNOUT_LABEL": "x" * 201})


def test_events_replay_and_go_on_across_a_restart_with_none_lost_or_repeated(fake):
    def launch(label, account="work"):
        fake.run("claude", env={"TURNOUT_LABEL": label, "TURNOUT_ACCOUNT": account})
        fake.ctl("history")

    launch("before")
    stream = fake.start("ctl", "events", "--since", "1h", "--account", "work", "--kind", "launch")

    def next_label():
        return json.loads(stream.stdout.readline())["label"]

    assert next_label() == "before"
    launch("elsewhere", "spare")
    launch("live")
    assert next_label() == "live"
    stream.send_signal(signal.SIGSTOP)
    restart_daemon(fake)
    launch("in the gap")
    stream.send_signal(signal.SIGCONT)
    assert next_label() == "in the gap"
    launch("after")
    assert next_label() == "after"
