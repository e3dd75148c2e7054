"""What the daemon does so that a second account feels like the first."""

import json
import re

import pytest

from tests.rig import setups
from tests.rig.proxy import Response
from tests.rig.setups import add_server, cli, servers, write
from tests.rig.terminal import eventually

WORK = {"TURNOUT_ACCOUNT": "work"}


def test_servers_follow_the_source_with_no_command(world, provider):
    def tools():
        found = servers(world, provider, "work")
        return {name: server["args"][-1] for name, server in found.items()}

    world.ctl("sync", f"{provider}:work", "--share", "mcp")
    world.ctl("daemon", "start")
    add_server(world, provider, "notes", tool="jot")
    add_server(world, provider, "jira", tool="file_bug")
    add_server(world, provider, "vault", "--env", "KEY=made-up-secret")
    eventually(lambda: tools() == {"notes": "jot", "jira": "file_bug"})
    cli(world, provider, "main", "mcp", "remove", "jira")
    source = setups.servers_file(world, provider, "main")
    source.write_text(source.read_text().replace('"jot"', '"scribble"'))
    eventually(lambda: tools() == {"notes": "scribble"})


def test_what_widens_permissions_waits_for_ctl_sync(fake):
    def settings():
        return json.loads((fake.dir("claude", "work") / "settings.json").read_text())

    source = fake.dir("claude", "main") / "settings.json"
    write(source, {"model": "haiku", "permissions": {"allow": ["A"], "deny": ["B"]}})
    fake.ctl("sync", "claude:work", "--share", "preferences")
    fake.ctl("daemon", "start")
    write(fake.dir("claude", "main") / "keybindings.json", {"bindings": []})
    changed = {"model": "opus", "theme": "light", "permissions": {"allow": ["C"], "deny": ["D"]}}
    write(source, changed)
    eventually(lambda: "theme" in settings())
    assert settings()["permissions"] == {"allow": [], "deny": ["B", "D"]}
    assert settings()["model"] == "haiku"
    assert (fake.dir("claude", "work") / "keybindings.json").is_symlink()
    behind = "is behind main in: 1 allow rule, preference model and 1 deny rule"
    assert behind in fake.run("ctl", "doctor").stdout
    fake.ctl("sync")
    assert settings() == changed


def test_a_pending_change_follows_once_codex_has_quit(world):
    for name in "work", "spare":
        world.ctl("sync", f"codex:{name}", "--share", "mcp")
    terminal = world.open("codex", "--no-daemon", env=WORK)
    add_server(world, "codex", "notes")
    eventually(lambda: servers(world, "codex", "spare"))
    assert servers(world, "codex", "work") == {}
    terminal.press("\x04")
    eventually(lambda: servers(world, "codex", "work"))


def call_write_tool(monkeypatch, path):
    """Makes the mock call Write on this file, where it would have called Bash."""
    stream = Response.stream

    def rewritten(events, *more):
        for event in events:
            if event.get("content_block", {}).get("name") == "Bash":
                event["content_block"]["name"] = "Write"
            if "partial_json" in event.get("delta", {}):
                arguments = {"file_path": str(path), "content": "Noted."}
                event["delta"]["partial_json"] = json.dumps(arguments)
        return stream(events, *more)

    monkeypatch.setattr(Response, "stream", rewritten)


@pytest.mark.needs("git")
@pytest.mark.parametrize("item", ["memory", "history"])
def test_claude_reads_and_writes_the_sources_memory_without_asking(world, item, monkeypatch):
    def request(name, *args, cwd=None):
        assert world.answered_by("claude", *args, env={"TURNOUT_ACCOUNT": name}, cwd=cwd) == name
        return json.dumps(world.mock["claude"].turns[-1].body)

    # A name this long ends in a hash, and the worktree has the repository's memory.
    repo, worktree = world.home / ("r" * 120) / ("é x" * 30), world.home / "worktree"
    setups.repository(world, repo)
    world.run("git", "worktree", "add", "-q", worktree, cwd=repo)
    world.ctl("sync", "claude:work", "--share", item)
    memory = re.search(r"memory at `([^`]+)`", request("main", "hi", cwd=repo))[1]
    write(world.root / memory / "MEMORY.md", "The medlar is ripe.")

    note = world.root / memory / "note.md"
    call_write_tool(monkeypatch, note)
    own = ["--settings", '{"language": "Frisian"}', "--permission-mode", "manual"]
    sent = request("work", "RUN:write", *own, cwd=worktree)
    assert "The medlar is ripe." in sent and "Frisian" in sent and note.exists()
    assert len(world.transcripts("claude", "main")) == (1 if item == "memory" else 2)


def test_a_launch_keeps_its_own_memory_settings(fake):
    fake.ctl("sync", "claude:work", "--share", "memory")
    assert fake.report("claude", "mcp", "list", env=WORK)["args"] == ["mcp", "list"]
    assert fake.report("claude", "-p", "hi")["args"] == ["-p", "hi"]
    write(fake.project / "extra.json", {"env": {"KEY": "made-up-secret"}})
    done = fake.run("claude", "--settings", "extra.json", env=WORK)
    assert json.loads(done.stdout)["args"] == ["--settings", "extra.json"]
    assert "does not use main's memory" in done.stderr
    write(fake.project / ".claude/settings.local.json", {"autoMemoryDirectory": "~/notes"})
    assert fake.report("claude", "-p", "hi", env=WORK)["args"] == ["-p", "hi"]


def test_codexs_footer_shows_the_account_and_follows_a_switch(world):
    config = setups.servers_file(world, "codex", "main")
    items = '[tui]\nstatus_line = ["model", "project-name"]\n'
    config.write_text(config.read_text() + items)
    world.ctl("statusline", "--install")
    world.ctl("pool", "team", "main", "spare")
    world.ctl("usage", "--refresh")
    terminal = world.open("codex")
    turn = world.say(terminal, "codex", "hello")
    terminal.expect("main · 5h 23% · 7d 41% · mock-model · project")
    assert "turnout_footer" not in json.dumps(turn.body) + config.read_text()
    world.launch(lambda launch: launch["activity"] == "idle")
    world.ctl("switch", "spare")
    terminal.expect("spare · 5h 23%")
    world.stand_in()
    assert world.report("codex", "exec", "hi")["args"] == ["exec", "hi"]


def test_a_switch_says_what_the_target_lacks(world):
    for server in "notes", "jira":
        add_server(world, "claude", server)
    world.ctl("pool", "team", "main", "spare")
    terminal = world.open("claude")
    world.say(terminal, "claude", "hello")
    world.launch(lambda launch: launch["activity"] == "idle")
    lacks = "spare lacks the MCP servers notes and jira. Run: ctl sync claude:spare --share mcp"
    assert lacks in world.ctl("switch", "spare")
    terminal.until(lambda: lacks in " ".join(terminal.text.split()))


@pytest.mark.needs("git")
def test_a_pooled_launch_says_once_who_would_stall(fake, provider):
    repo = setups.repository(fake, fake.home / "repo")
    fake.sign_in(provider, "work", trusted=[repo])
    fake.ctl("pool", "team", "main", "work", "spare")

    def screen(cwd):
        terminal = fake.terminal(provider, cwd=cwd)
        terminal.wait()
        return terminal.raw.decode()

    headless = ["-p", "hi"] if provider == "claude" else ["exec", "hi"]
    assert "trust" not in fake.run(provider, *headless, cwd=repo).stderr
    assert "turnout: spare has not trusted this folder" in screen(repo)
    assert "ctl trust" not in screen(repo)


def test_the_greeting_says_that_the_account_is_spent(world):
    world.mock["claude"].accounts["main"].mode = "limit"
    world.ctl("usage", "--refresh")
    world.open("claude").expect(r"turnout: on main .*\s+main is spent until \d")
