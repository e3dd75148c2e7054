"""Folder trust: turnout's reading of the records against what the real CLIs then do."""

import os
import re

import pytest

from controld.model import Account
from controld.providers import PROVIDERS
from tests.rig.setups import repository
from tests.rig.terminal import within
from tests.rig.tmux import Tmux
from tests.rig.world import READY

pytestmark = pytest.mark.needs("git")
DIALOG = "[Tt]rust this (folder|repository)"
# The trusted folder, and the one in which the CLI starts.
CASES = [
    ("top", "top/repo"),
    ("top/repo", "elsewhere/worktree"),
    ("top/repo", "top/repo/nested"),
    ("top", "top/plain"),
]
MORE_CASES = [
    ("top/repo", "top/repo/sub"),
    ("top/repo/sub", "top/repo/sub/deep"),
    ("top", "top/configured"),
    ("top", "elsewhere"),
    ("top", "top/hollow"),
    ("top/repo", "link/sub"),
    ("elsewhere/worktree", "elsewhere/worktree"),
    ("elsewhere", "elsewhere/worktree"),
]


@pytest.mark.parametrize(
    ("trusted", "cwd"), CASES + MORE_CASES if os.environ.get("TURNOUT_FULL") else CASES
)
def test_trust_is_read_as_the_cli_reads_it(bare, provider, trusted, cwd):
    home = bare.home
    repo = repository(bare, home / "top/repo")
    repository(bare, repo / "nested")
    for folder in "top/repo/sub/deep", "top/plain", "top/configured/.codex", "top/hollow/.git":
        (home / folder).mkdir(parents=True)
    (home / "top/configured/.codex/config.toml").write_text('model = "mock-model"\n')
    (home / "link").symlink_to(repo)
    bare.run("git", "worktree", "add", "-q", home / "elsewhere/worktree", cwd=repo)
    bare.sign_in(provider, "work", trusted=[home / trusted])
    directory = str(bare.dir(provider, "work"))
    account = Account(provider, "work", directory, directory, directory)
    expected = PROVIDERS[provider].profile.trusts(account, str(home / cwd))

    args = ["--no-daemon"] if provider == "codex" else []
    env = {PROVIDERS[provider].variable: directory}
    terminal = bare.terminal(provider, *args, env=env, cwd=home / cwd)
    ready = {"claude": r"for shortcuts|mode on", "codex": READY["codex"]}[provider]
    terminal.expect(f"{DIALOG}|{ready}", 60)
    assert (not re.search(DIALOG, terminal.text)) == expected, terminal.text


def test_codex_does_not_take_its_own_config_for_the_home_folders(world):
    terminal = world.open("codex", "--no-daemon", cwd=world.home)
    assert not re.search(DIALOG, terminal.text)
    assert "No account has a dialog" in world.ctl("trust", "~")
    world.ctl("default", "work")
    assert "not trusted by codex:work" in world.ctl("trust", "~", status=1)


@pytest.mark.needs("tmux")
def test_ctl_trust_opens_the_dialog_of_each_member_that_would_stall(world, provider):
    repo = repository(world, world.home / "new repo")
    other = "codex" if provider == "claude" else "claude"
    for each in provider, other:
        world.sign_in(each, "main", trusted=[repo])
    said = world.ctl("pool", "team", f"{provider}:main", f"{provider}:spare", cwd=repo)
    assert "spare has not trusted ~/new repo" in said
    assert "Run: ctl trust" in world.run("ctl", "doctor", cwd=repo).stdout
    assert f"not trusted by {provider}:spare. Run" in world.ctl("trust", repo, status=1)

    tmux = Tmux(world)
    tmux.press("ctl trust ~/'new repo'/; echo status $?\r")
    tmux.expect("Go on")
    tmux.press("\r")
    tmux.expect(DIALOG, 60)

    def is_on_yes():
        return provider == "codex" or "❯ Yes" in tmux.text.replace("2. ", "")

    def answered():
        """Both CLIs ignore keys for a moment after the dialog appears."""
        if re.search(DIALOG, tmux.text) and is_on_yes():
            tmux.press("\r")
        elif re.search(DIALOG, tmux.text):
            tmux.press("\x1b[B")
            within(5, is_on_yes)  # A second key that is still on its way would lead back to "No".
        elif provider == "codex" and READY["codex"] in tmux.text:
            tmux.press("\x04")
        return "status 0" in tmux.text

    tmux.until(answered, 60)
    assert "account spare trusts ~/new repo" in tmux.text
    assert "trusted" not in world.ctl("pool", cwd=repo)
    assert "No account has a dialog" in world.ctl("trust", cwd=repo)
    assert world.mock[provider].turns == []


def test_many_untrusted_folders_get_a_few_warnings(fake):
    for number in range(7):
        fake.ctl("bind", "claude:work", repository(fake, fake.home / f"repo{number}"))
    said = fake.ctl("pool", "team", "claude:work", "claude:spare")
    assert said.count("would stop at") == 5 and "More bound folders" in said
