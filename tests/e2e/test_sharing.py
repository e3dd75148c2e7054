"""Sharing by links, and the faults that other tools had with it."""

import json
import os

import pytest

from tests.rig.setups import steps, write
from tests.rig.tmux import Tmux
from tests.rig.world import HEADLESS


def links(folder):
    return sorted(path.name for path in folder.iterdir() if path.is_symlink())


def test_only_the_allow_list_is_linked(world, provider):
    world.ask(provider)
    main = world.dir(provider, "main")
    for runtime in "plugins", "app-server-control", "app-server-daemon", "packages":
        (main / runtime).mkdir(exist_ok=True)
    world.ctl("add", provider, "new", "--no-login", "--share", "setup,settings,history")
    assert (
        links(world.dir(provider, "new"))
        == {
            "claude": [
                "agents",
                "commands",
                "file-history",
                "output-styles",
                "projects",
                "rules",
                "skills",
            ],
            "codex": [
                "agents",
                "archived_sessions",
                "config.toml",
                "memories",
                "prompts",
                "rules",
                "sessions",
                "skills",
                "thread-writer-locks",
            ],
        }[provider]
    )


def test_a_link_leads_to_the_final_file(fake):
    (real := fake.home / "dotfiles-claude.md").write_text("Mine.")
    (fake.dir("claude", "main") / "CLAUDE.md").symlink_to(real)
    fake.ctl("sync", "work", "--share", "setup")
    assert os.readlink(fake.dir("claude", "work") / "CLAUDE.md") == str(real)


def test_sync_plans_first_and_overwrites_nothing(fake):
    main, work = fake.dir("claude", "main"), fake.dir("claude", "work")
    for path, text in {
        main / "skills/a/SKILL.md": "a",
        work / "skills/b/SKILL.md": "b",
        main / "CLAUDE.md": "ours",
        work / "CLAUDE.md": "theirs",
    }.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    config = fake.config.read_text()
    planned = steps(fake, "claude:work", "--share", "setup", "--dry-run")
    assert {("link", "skills/a"), ("differs", "CLAUDE.md")} <= planned.keys()
    assert links(work) == [] and fake.config.read_text() == config
    assert steps(fake, "claude:work", "--share", "setup") == planned
    assert (
        sorted(os.listdir(work / "skills")) == ["a", "b"]
        and (work / "CLAUDE.md").read_text() == "theirs"
    )
    assert list(steps(fake)) == [("differs", "CLAUDE.md")]


def test_a_link_that_a_save_replaced_is_noticed_and_both_versions_stay(fake):
    (ours := fake.dir("claude", "main") / "settings.json").write_text('{"model": "opus"}')
    fake.ctl("sync", "claude:work", "--share", "settings")
    (theirs := fake.dir("claude", "work") / "settings.json").unlink()
    theirs.write_text('{"model": "sonnet"}')
    assert ("differs", "settings.json") in steps(fake) and "settings.json has drifted" in fake.run(
        "ctl", "doctor"
    ).stdout
    assert "opus" in ours.read_text() and "sonnet" in theirs.read_text()


def test_half_written_settings_are_neither_shared_nor_written_back(fake):
    (settings := fake.dir("claude", "main") / "settings.json").write_text(
        half := '{"forceLoginMethod": "cla'
    )
    assert (
        "not valid JSON"
        in steps(fake, "claude:work", "--share", "settings")["withheld", "settings"]
    )
    assert "not valid JSON" in fake.ctl("statusline", "--install", status=1)
    assert (
        settings.read_text() == half and not (fake.dir("claude", "work") / "settings.json").exists()
    )


def test_settings_that_bind_a_login_are_never_shared(world):
    settings = world.dir("codex", "main") / "config.toml"
    plain, forced = settings.read_text(), 'forced_chatgpt_workspace_id = "acct-main"\n'
    (world.dir("codex", "work") / "config.toml").unlink()
    settings.write_text(forced + plain)
    assert (
        "bind a login" in steps(world, "codex:work", "--share", "settings")["withheld", "settings"]
    )
    settings.write_text(plain)
    world.ctl("sync")
    settings.write_text(forced + plain)
    assert "may delete its login" in world.refusal(
        *HEADLESS["codex"], "hi", env={"TURNOUT_ACCOUNT": "work"}
    )
    assert (world.dir("codex", "work") / "auth.json").exists()


def test_sharing_history_never_shortens_retention(fake):
    (fake.dir("claude", "main") / "settings.json").write_text('{"cleanupPeriodDays": 365}')
    assert (
        "after 30 days" in steps(fake, "claude:work", "--share", "history")["withheld", "history"]
    )
    assert links(fake.dir("claude", "work")) == []
    fake.ctl("sync", "claude:work", "--share", "settings")
    assert "projects" in links(fake.dir("claude", "work"))


@pytest.mark.parametrize(
    ("gained", "name"),
    [
        ({"apiKeyHelper": "echo made-up"}, "apiKeyHelper"),
        ({"env": {"ANTHROPIC_API_KEY": "made-up"}}, "ANTHROPIC_API_KEY"),
        ({"env": {"CLAUDE_CODE_OAUTH_TOKEN": "made-up"}}, "CLAUDE_CODE_OAUTH_TOKEN"),
        ({"env": {"ANTHROPIC_CUSTOM_HEADERS": "A: b\nAuthorization: made-up"}}, "CUSTOM_HEADERS"),
    ],
)
def test_shared_settings_that_gain_a_key_refuse_the_launch(fake, gained, name):
    harmless = {"env": {"CLAUDE_CODE_USE_POWERSHELL_TOOL": "1", "ANTHROPIC_API_KEY": ""}}
    write(settings := fake.dir("claude", "main") / "settings.json", harmless)
    fake.ctl("sync", "claude:work", "--share", "settings")
    fake.ctl("bind", "work")
    assert fake.given("claude") == "work"
    write(settings, gained)
    refusal = fake.refusal("claude")
    assert name in refusal and "made-up" not in refusal


def test_a_shared_codex_config_that_gains_a_provider_refuses_the_launch(fake):
    (fake.dir("codex", "work") / "config.toml").unlink()
    fake.ctl("sync", "codex:work", "--share", "settings")
    write(fake.dir("codex", "main") / "config.toml", 'model_provider = "corp"\n')
    assert "model_provider" in fake.refusal("codex", env={"TURNOUT_ACCOUNT": "work"})


@pytest.mark.parametrize(("lowered", "other"), [("work", "main"), ("main", "work")])
def test_shared_history_refuses_the_account_whose_retention_is_lowered(fake, lowered, other):
    fake.ctl("sync", "claude:work", "--share", "history")
    write(fake.dir("claude", lowered) / "settings.json", {"cleanupPeriodDays": 1})
    for _ in "while it is shared", "and while the links remain":
        assert "after 1 days, not 30" in fake.refusal("claude", env={"TURNOUT_ACCOUNT": lowered})
        assert fake.given("claude", env={"TURNOUT_ACCOUNT": other}) == other
        fake.ctl("sync", "claude:work", "--share", "none")
    (fake.dir("claude", "work") / "projects").unlink()
    assert fake.given("claude", env={"TURNOUT_ACCOUNT": lowered}) == lowered


@pytest.mark.needs("tmux")
def test_ctl_add_asks_once_and_offers_to_show_the_account(bare):
    tmux = Tmux(bare.enable().stand_in())
    tmux.press("ctl add codex new --no-login; echo status $?\r")
    for question, answer in [
        (r"(?s)\[x\] 1 setup.*\[ \] 4 mcp .*\* can carry an employer's", "mpc"),
        ('no item "mpc"', "mcp 3"),
        ("may work move", "n"),
        ("Codex's status line", ""),
        ("Label each tmux pane", ""),
    ]:
        tmux.expect(question)
        tmux.press(f"{answer}\r")
    tmux.expect("status 0")
    assert 'share = ["setup", "preferences", "mcp"]' in bare.config.read_text()
    tmux("source-file", bare.home / ".tmux.conf")
    tmux("set-option", "-p", "@turnout_account", "new")
    assert tmux.format("#{E:pane-border-format} #{pane-border-status}").count("[new]  top") == 1
    assert tmux.format("#{pane-border-format}").count("[#{@turnout_account}]") == 1
    bare.ctl("statusline", "--uninstall")
    assert not (bare.home / ".tmux.conf").exists()


def test_what_cannot_be_linked_comes_with_a_command_that_works(world, provider):
    scope = ["--scope", "user"] if provider == "claude" else []
    server = ["notes", "--env", "NOTES_KEY=made-up-secret", "--", "notes-server"]
    world.run(provider, "mcp", "add", *scope, *server, "--token", "made-up-secret")
    command = steps(world, f"{provider}:work", "--share", "setup")["missing", "MCP server notes"]
    assert "made-up-secret" not in command and world.run("sh", "-c", command).returncode == 0
    assert steps(world) == {}


@pytest.mark.parametrize("seen_running", [True, False])
def test_shared_history_keeps_the_accounts_apart(world, provider, seen_running):
    world.ctl("sync", "work", "--share", "history")
    world.ctl("pool", "team", "main", "work")
    world.mock[provider].accounts["work"].mode = "limit"
    world.ctl("daemon", "start")
    if not seen_running:
        world.daemons()[0].suspend()
    world.ask(provider, "first", env={"TURNOUT_ACCOUNT": "work"})
    world.daemons()[0].resume()
    assert world.answered_by(provider, "second") == "main"
    assert [(row["title"], row["account"]) for row in world.json("sessions")["sessions"]] == [
        ("second", "main"),
        ("first", "work"),
    ]
    assert [
        row["name"] for row in json.loads(world.ctl("usage", "--json"))["accounts"] if row["spent"]
    ] == ["work"]
