"""The monitor's and the probes' timing, on trio's mock clock."""

import json
import time

import pytest
import trio

from controld.daemon import monitor, probes
from controld.daemon.core import Core
from controld.model import ProbeResult, Reading


@pytest.fixture
def core(world, nursery):
    core = Core(
        json.loads((world.shims.parent / "install.json").read_text())["places"],
        nursery,
        resident=True,
    )
    core.refresh()
    monitor.heard_from(core, world.environment())
    return core


async def test_two_probes_run_at_a_time_and_one_serves_all_who_ask(
    core, monkeypatch, autojump_clock
):
    spans = []

    async def slow(core, account, report):
        began = trio.current_time()
        await trio.sleep(10)
        spans.append(began)
        report(ProbeResult(error="no figures"))

    monkeypatch.setattr(probes, "run", slow)
    async with trio.open_nursery() as askers:
        for _ in range(3):
            askers.start_soon(monitor.refresh, core, core.registry.all(), 100)
    assert spans == [0, 0, 10, 10, 20, 20]


async def test_probes_that_hang_do_not_leave_the_others_waiting_in_silence(
    core, monkeypatch, autojump_clock
):
    async def hanging(core, account, report):
        await trio.sleep(probes.KEPT)

    monkeypatch.setattr(probes, "run", hanging)
    await monitor.refresh(core, core.registry.all(), 60)
    errors = [monitor.trial(core, account).error or "" for account in core.registry.all()]
    assert sum("other probes hang" in error for error in errors) == 4


async def test_a_question_is_not_given_the_answer_of_a_probe_that_is_slow_to_end(
    core, monkeypatch, autojump_clock
):
    asked = []

    async def lingering(core, account, report):
        asked.append(trio.current_time())
        report(ProbeResult(True, reading=Reading(time.time())))
        await trio.sleep(5)

    monkeypatch.setattr(probes, "run", lingering)
    for _ in range(2):
        await monitor.refresh(core, [core.registry.named("codex", "work")], 60)
    assert asked == [0, 5]


async def test_nothing_is_probed_while_nobody_looks_or_launches(core, monkeypatch, autojump_clock):
    probed = []

    async def noted(core, account, report):
        probed.append(account.provider)
        report(ProbeResult(error="no figures"))

    monkeypatch.setattr(probes, "run", noted)
    for used, expected in (0, []), (time.time(), ["codex"] * 3), (time.time(), ["codex"] * 3):
        core.used_at["codex"] = used
        monitor.tick(core)
        await trio.sleep(1)
        assert probed == expected


async def test_a_probe_that_is_overdue_in_mid_refresh_is_left_to_finish(
    world, core, monkeypatch, provider
):
    world.sign_in(provider, "work", lifetime=-60)
    world.mock[provider].accounts["work"].token_delay = 5
    monkeypatch.setattr(probes, "OVERDUE", 1)
    reports = []
    await probes.run(core, core.registry.accounts[provider]["work"], reports.append)
    assert "no answer" in reports[0].error and reports[1].reading
    assert world.answered_by(provider, env={"TURNOUT_ACCOUNT": "work"}) == "work"
    assert world.mock[provider].accounts["work"].refreshes == 1
