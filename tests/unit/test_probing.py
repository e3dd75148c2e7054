"""The timing of probes, on trio's mock clock."""

import json
import time

import pytest
import trio

from controld.daemon.app import App
from controld.daemon.runtime import Runtime
from controld.daemon.usage import probe_process
from controld.model import ProbeResult, Reading


@pytest.fixture
def app(world, nursery):
    places = json.loads((world.shims.parent / "install.json").read_text())["places"]
    app = App(Runtime(places, nursery, resident=True))
    app.registry.refresh()
    app.prober.note_caller(world.environment())
    return app


async def test_two_probes_run_at_a_time_and_one_serves_all_who_ask(
    app, monkeypatch, autojump_clock
):
    spans = []

    async def slow(account, cli, state, report):
        began = trio.current_time()
        await trio.sleep(10)
        spans.append(began)
        report(ProbeResult(error="no figures"))

    monkeypatch.setattr(probe_process, "run", slow)
    async with trio.open_nursery() as askers:
        for _ in range(3):
            askers.start_soon(app.prober.refresh, app.registry.all(), 100)
    assert spans == [0, 0, 10, 10, 20, 20]


async def test_probes_that_hang_do_not_leave_the_others_waiting_in_silence(
    app, monkeypatch, autojump_clock
):
    async def hanging(account, cli, state, report):
        await trio.sleep(probe_process.KEPT)

    monkeypatch.setattr(probe_process, "run", hanging)
    await app.prober.refresh(app.registry.all(), 60)
    errors = [app.prober.state_of(account).error or "" for account in app.registry.all()]
    assert sum("other probes hang" in error for error in errors) == 4


async def test_a_question_is_not_given_the_answer_of_a_probe_that_is_slow_to_end(
    app, monkeypatch, autojump_clock
):
    asked = []

    async def lingering(account, cli, state, report):
        asked.append(trio.current_time())
        report(ProbeResult(True, reading=Reading(time.time())))
        await trio.sleep(5)

    monkeypatch.setattr(probe_process, "run", lingering)
    for _ in range(2):
        await app.prober.refresh([app.registry.named("codex", "work")], 60)
    assert asked == [0, 5]


async def test_nothing_is_probed_while_nobody_looks_or_launches(app, monkeypatch, autojump_clock):
    probed = []

    async def noted(account, cli, state, report):
        probed.append(account.provider)
        report(ProbeResult(error="no figures"))

    monkeypatch.setattr(probe_process, "run", noted)
    for used, expected in (False, []), (True, ["codex"] * 3), (True, ["codex"] * 3):
        if used:
            app.prober.note_use("codex")
        await app.prober.probe_those_due()
        await trio.sleep(1)
        assert probed == expected


async def test_a_probe_that_is_overdue_in_mid_refresh_is_left_to_finish(
    world, app, monkeypatch, provider
):
    world.sign_in(provider, "work", lifetime=-60)
    world.mock[provider].accounts["work"].token_delay = 5
    monkeypatch.setattr(probe_process, "OVERDUE", 1)
    reports, work = [], app.registry.named(provider, "work")
    await probe_process.run(work, app.prober.cli_of(work), str(world.state), reports.append)
    assert "no answer" in reports[0].error and reports[1].reading
    assert world.answered_by(provider, env={"TURNOUT_ACCOUNT": "work"}) == "work"
    assert world.mock[provider].accounts["work"].refreshes == 1
