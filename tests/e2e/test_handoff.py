"""Handing a running session to the other provider, in the same terminal."""

from tests.e2e.test_switching import ASK, QUIT, idle_on, pool, talk
from tests.rig.terminal import wait_for_keys

OTHER = {"claude": "codex", "codex": "claude"}


def test_a_switch_to_the_other_provider_hands_the_session_off(world, provider):
    pool(world, "manual")
    other, terminal = OTHER[provider], world.open(provider)
    talk(world, terminal, provider, "first words")
    old = world.launch()["session"]
    terminal.enter(f"{ASK[provider]} {other}:work")
    (turn, *_) = terminal.until(lambda: world.mock[other].turns)
    assert turn.account == "work" and f"Hand-off from session {old[:8]}" in turn.prompt
    assert "first words" in (world.state / f"handoffs/{old}.md").read_text()
    assert idle_on(world, "work")["provider"] == other
    assert old in [row["id"] for row in world.json("sessions")["sessions"]]
    wait_for_keys(terminal)
    terminal.enter(QUIT[other])
    assert terminal.wait() == 0


def test_a_hand_off_that_the_rules_forbid_stops_nothing(world):
    terminal = world.open("claude")
    talk(world, terminal, "claude", "first words")
    before = world.launch()["pid"]
    world.ctl("default", "codex:main", "--strict")
    assert "only main is allowed" in world.ctl("switch", "codex:work", status=1)
    assert world.launch()["pid"] == before
    assert "handed off to codex:main" in world.ctl("switch", "codex:main")


def test_a_providers_name_means_its_account_for_the_directory(world):
    world.ask("codex", "first words")
    world.ctl("bind", "claude:spare")
    session = world.json("sessions")["sessions"][0]["id"]
    world.terminal("ctl", "handoff", session, "claude", cwd=world.home).expect("answered by spare")
