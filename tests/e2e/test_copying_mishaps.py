"""Copying between accounts whose names clash, whose files are odd, or which form a chain."""

import json

import pytest

from tests.rig import setups
from tests.rig.setups import servers, steps, write


def put_state(world, name, **keys):
    path = setups.servers_file(world, "claude", name)
    write(path, setups.config(world, "claude", name) | keys)


def project(world, name):
    return setups.config(world, "claude", name).get("projects", {}).get("/client", {})


@pytest.mark.parametrize("own_comes_first", [True, False])
def test_a_copy_never_hides_or_switches_off_the_accounts_own_server(fake, own_comes_first):
    local = {"mcpServers": {"db": {"command": "theirs"}}, "disabledMcpServers": ["db"]}
    put_state(fake, "main", projects={"/client": local})
    if not own_comes_first:
        fake.ctl("sync", "claude:work", "--share", "mcp")
        assert project(fake, "work") == local
    put_state(fake, "work", mcpServers={"db": {"command": "own"}})
    fake.ctl("sync", "claude:work", "--share", "mcp")
    assert not any(project(fake, "work").values())
    assert steps(fake)["own", "MCP server db in /client"] == "work has its own"
    put_state(fake, "work", mcpServers={})
    fake.ctl("sync")
    assert project(fake, "work") == local


def test_a_confirmation_covers_no_later_server_of_the_same_name(fake):
    def jira(key):
        return {"jira": {"command": "x", "env": {"KEY": key}}}

    put_state(fake, "main", mcpServers=jira("first"))
    fake.ctl("sync", "claude:work", "--share", "mcp", "--confirm", "jira")
    put_state(
        fake, "main", mcpServers=jira("next"), projects={"/client": {"mcpServers": jira("c")}}
    )
    assert ("unconfirmed", "MCP server jira in /client") in steps(fake)
    assert servers(fake, "claude", "work") == jira("next") and project(fake, "work") == {}
    fake.ctl("sync", "claude:work", "--confirm", "jira")
    assert project(fake, "work") == {"mcpServers": jira("c")}


def test_a_secret_that_a_copied_server_gains_waits_for_a_confirmation(fake):
    plain = {"db": {"command": "x"}}
    put_state(fake, "main", mcpServers=plain)
    fake.ctl("sync", "claude:work", "--share", "mcp")
    put_state(fake, "main", mcpServers={"db": {"command": "x", "args": ["-p", "made-up"]}})
    assert ("unconfirmed", "MCP server db") in steps(fake)
    assert servers(fake, "claude", "work") == plain


@pytest.mark.parametrize("mishap", ["broken link", "unreadable file", "missing dir"])
def test_a_source_that_is_out_of_reach_removes_nothing(fake, mishap):
    rules, source = {"permissions": {"deny": ["WebFetch"]}}, fake.dir("claude", "spare")
    write(settings := source / "settings.json", rules)
    fake.ctl("sync", "claude:work", "--from", "spare", "--share", "preferences")
    settings.unlink()
    if mishap == "broken link":
        settings.symlink_to(fake.home / "dotfiles/settings.json")
    elif mishap == "unreadable file":
        settings.mkdir()
    else:
        source.rename(fake.root / "elsewhere")
    assert "~/.claude-spare" in steps(fake)["withheld", "preferences"]
    assert json.loads((fake.dir("claude", "work") / "settings.json").read_text()) == rules
    assert source.exists() == (mishap != "missing dir")


def test_blank_settings_and_a_byte_order_mark_are_read_as_claude_reads_them(fake):
    write(fake.dir("claude", "main") / "settings.json", '\ufeff{"theme": "light"}\r\n')
    write(settings := fake.dir("claude", "work") / "settings.json", "\n")
    put_state(fake, "main", mcpServers={"notes": {"command": "x"}})
    state = setups.servers_file(fake, "claude", "main")
    write(state, "\ufeff" + state.read_text())
    fake.ctl("sync", "claude:work", "--share", "preferences,mcp")
    assert json.loads(settings.read_text()) == {"theme": "light"}
    assert list(servers(fake, "claude", "work")) == ["notes"]


@pytest.mark.parametrize(("middle", "last"), [("work", "spare"), ("spare", "work")])
def test_one_sync_reaches_the_end_of_a_chain(fake, middle, last):
    fake.ctl("sync", f"claude:{middle}", "--share", "preferences")
    fake.ctl("sync", f"claude:{last}", "--from", middle, "--share", "preferences")
    write(fake.dir("claude", "main") / "settings.json", {"model": "haiku"})
    fake.ctl("sync")
    assert "haiku" in (fake.dir("claude", last) / "settings.json").read_text()


def test_a_refused_circle_leaves_the_sharing_that_worked(fake):
    fake.ctl("sync", "claude:work", "--share", "mcp")
    assert "in turn" in fake.ctl("sync", "claude:main", "--from", "work", "--share", "mcp")
    put_state(fake, "main", mcpServers={"notes": {"command": "x"}})
    assert list(steps(fake)) == [("add", "MCP server notes")]
    assert "Sharing has stopped" in fake.ctl("sync", "claude:work", "--share", "none")


@pytest.mark.parametrize("words", [["claude:main"], ["claude:work", "--from", "codex:spare"]])
def test_an_account_with_no_source_is_told_so(fake, words):
    assert "Name one with --from" in fake.ctl("sync", *words, "--share", "mcp", status=1)


def test_a_copy_that_is_asked_back_while_codex_runs_comes_back_afterwards(world):
    setups.add_server(world, "codex", "notes")
    world.ctl("sync", "codex:work", "--share", "mcp")
    setups.cli(world, "codex", "work", "mcp", "remove", "notes")
    env = {"CODEX_HOME": world.dir("codex", "work"), "TURNOUT_OFF": "1"}
    world.open("codex", "--no-daemon", env=env)
    pending = [("pending", "MCP server notes")]
    assert list(steps(world, "codex:work", "--share", "mcp")) == pending
    assert list(steps(world, "codex:work")) == pending
