"""`ctl add` and `ctl login` with the real CLIs, by every route."""

import http.client
import re
import signal
from urllib.parse import parse_qs, urlsplit

import psutil
import pytest

from tests.rig.signals import kill
from tests.rig.tmux import Tmux
from tests.rig.world import HEADLESS

# Codex's login server has a fixed port.
pytestmark = [pytest.mark.needs("tmux"), pytest.mark.xdist_group("login")]


def answer(tmux, *pairs):
    for question, reply in pairs:
        tmux.expect(question)
        tmux.press(reply + "\r")


def login_state(tmux):
    tmux.expect("Paste that page's address")
    return parse_qs(urlsplit(tmux.expect(r"https://auth\.openai\.com\S+")[0]).query)["state"][0]


def add_skill(folder, instructions):
    (folder / "skills/pruning").mkdir(parents=True)
    (folder / "skills/pruning/SKILL.md").write_text(
        "---\nname: pruning\ndescription: Prunes the quince\n---\nCut.\n"
    )
    (folder / instructions).write_text("Always mention the medlar.\n")


def check_shared_setup(world, provider):
    assert world.answered_by(provider, env={"TURNOUT_ACCOUNT": "new"}) == "newcomer"
    request = str(world.mock[provider].turns[-1].body)
    assert "pruning" in request
    assert "mention the medlar" in request


def test_claude_from_one_account_to_two_in_one_command(bare):
    add_skill(bare.enable().dir("claude", "main"), "CLAUDE.md")
    tmux = Tmux(bare)
    tmux.press("ctl add claude new\r")
    answer(
        tmux,
        ("Enter accepts", ""),
        ("may work move", "y"),
        ("status line", "n"),
        ("tmux pane", "n"),
    )
    answer(tmux, ("Paste code here", "newcomer#x"))
    tmux.expect(r"signed in as newcomer@example.test in newcomer org \(max\)")
    check_shared_setup(bare, "claude")
    new = bare.dir("claude", "new")
    assert new.stat().st_mode & 0o777 == 0o700 and not (new / "projects").is_symlink()
    assert bare.json("pool")["pools"][0]["members"] == {"claude": ["main", "new"]}
    answer(tmux, ("Open claude once", "y"))
    assert bare.launch()["account"] == "new"


@pytest.mark.parametrize("route", ["browser", "device", "pasted"])
def test_codex_signs_in(bare, route):
    add_skill(bare.enable().dir("codex", "main"), "AGENTS.md")
    tmux = Tmux(bare)
    flag = "--device-auth" if route == "device" else ""
    tmux.press(f"ctl add codex new --share setup --pool own {flag}\r")
    answer(tmux, ("status line", "n"), ("tmux pane", "n"))
    if route == "browser":
        target = f"/auth/callback?code=x&state={login_state(tmux)}"
        for _ in range(2):
            browser = http.client.HTTPConnection("127.0.0.1", 1455)
            browser.request("GET", target)
            target = (browser.getresponse().getheader("location") or "").partition(":1455")[2]
    if route == "pasted":
        state = login_state(tmux)
        answer(tmux, ("address here", f"http://localhost:1455/cancel?state={state}"))
        answer(
            tmux,
            ("that is not the address", "http://localhost:1455/auth/callback?code=x&state=other"),
        )
        answer(
            tmux,
            ("another sign-in", f"localhost:1455/auth/callback?code=made-up-code&state={state}"),
        )
    tmux.expect(r"signed in as newcomer@example.test \(plus\)")
    assert "id_token=" not in tmux.text
    assert not [
        path
        for path in bare.state.rglob("*")
        if path.is_file() and b"made-up-code" in path.read_bytes()
    ]
    (bare.dir("codex", "new") / "config.toml").write_text('model = "mock-model"\n')
    check_shared_setup(bare, "codex")


def test_a_codex_login_is_not_revoked_by_accident(world):
    login = world.dir("codex", "work") / "auth.json"
    before = login.read_bytes()
    assert "--force" in world.ctl("login", "codex:work", "--device-auth", status=1)
    with world.proxy.holding("long words"):
        running = world.start(*HEADLESS["codex"], "long words", env={"TURNOUT_ACCOUNT": "work"})
        launch = world.launch(lambda launch: launch["activity"] == "busy")
        refusal = world.ctl("login", "codex:work", "--device-auth", "--force", status=1)
        assert launch["id"] in refusal
        assert login.read_bytes() == before
        kill(psutil.Process(running.pid), signal.SIGTERM)
    running.wait()
    assert "newcomer@example.test" in world.ctl("login", "codex:work", "--device-auth", "--force")
    assert world.answered_by("codex", env={"TURNOUT_ACCOUNT": "work"}) == "newcomer"


def test_an_abandoned_sign_in_can_be_finished_and_is_no_fallback_meanwhile(world):
    world.ctl("pool", "team", "main", "work")
    world.mock["claude"].accounts["main"].mode = "limit"
    world.ask("claude")
    tmux = Tmux(world)
    tmux.press("ctl login claude:work\r")
    tmux.expect("Paste code here")
    assert world.json("which", "claude")["account"] == "main"
    tmux.press("\x03")
    tmux.expect(re.escape("Finish it with: ctl login claude:work"))
    assert world.json("which", "claude")["account"] == "work"


def test_with_no_terminal_nothing_is_asked_or_made(world):
    assert "--no-login" in world.ctl("add", "claude", "new", status=1)
    assert not world.dir("claude", "new").exists()
    world.ctl("add", "claude", "new", "--no-login")
    assert not list(world.dir("claude", "new").iterdir()) and world.json("pool")["pools"] == []
