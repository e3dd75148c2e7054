"""Sharing by links, and the faults that other tools had with it."""

import json
import os

import pytest

from tests.rig.world import HEADLESS


def links(folder):
    return sorted(path.name for path in folder.iterdir() if path.is_symlink())


def steps(world, *argv):
    return {
        (step["action"], step["what"]): step["detail"]
        for step in world.json("sync", *argv)["steps"]
    }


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


def test_what_cannot_be_linked_comes_with_a_command_that_works(world, provider):
    scope = ["--scope", "user"] * (provider == "claude")
    world.run(
        provider,
        "mcp",
        "add",
        *scope,
        "notes",
        "--env",
        "NOTES_KEY=made-up-secret",
        "--",
        "notes-server",
        "--token",
        "made-up-secret",
    )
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
