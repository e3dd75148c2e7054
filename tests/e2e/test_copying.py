"""Copying MCP servers, preferences and plugins between accounts, with the real CLIs."""

import json
import os
import re
import threading

import pytest

from controld.accounts import copying
from controld.accounts.registry import Registry
from tests.rig import setups
from tests.rig.setups import add_plugin, add_server, cli, servers, steps, write
from tests.rig.terminal import eventually

FULL = bool(os.environ.get("TURNOUT_FULL"))
SECRET = "made-up-secret"


def warnings(world):
    checks = json.loads(world.run("ctl", "doctor", "--json").stdout)["checks"]
    return "\n".join(check["detail"] for check in checks if check["status"] != "ok")


def sent_to_model(world, provider, name):
    """All of a first request that says what the model may do, less the account's own folder."""
    assert world.answered_by(provider, env={"TURNOUT_ACCOUNT": name}) == name
    body = world.mock[provider].turns[-1].body
    kept = [body.get(key) for key in ("model", "tools", "instructions", "input", "messages")]
    text = json.dumps(kept).replace(f".{provider}-{name}/", f".{provider}/")
    text = text.replace(f"{name}@example.test", "EMAIL")
    return re.sub(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{10}\.\d+", "ID", text)


def furnish(world, provider):
    main = world.dir(provider, "main")
    write(main / ("CLAUDE.md" if provider == "claude" else "AGENTS.md"), "Mention the medlar.")
    write(main / "skills/prune/SKILL.md", "---\nname: prune\ndescription: Quinces\n---\nCut.\n")
    if provider == "claude":
        rules = {"deny": ["WebFetch"], "allow": ["Bash(touch allowed)"], "defaultMode": "default"}
        write(main / "settings.json", {"permissions": rules, "model": "haiku"})
        add_server(world, provider, "local", tool="nearby", scope="local")
    else:
        config = main / "config.toml"
        config.write_text('sandbox_mode = "workspace-write"\n' + config.read_text())
    cli(world, provider, "main", "plugin", "marketplace", "add", str(setups.marketplace(world)))
    add_plugin(world, provider, "tidy@shop")
    add_server(world, provider, "notes", tool="jot")
    add_server(world, provider, "jira", tool="file_bug")


def test_the_model_is_given_the_same_by_both_accounts(world, provider):
    furnish(world, provider)
    world.sign_in(provider, "new")
    world.ctl("add", provider, "new", "--no-login", "--share", "defaults,mcp")
    request = sent_to_model(world, provider, "main")
    for expected in "medlar", "prune", "tidy:tidy", "jot", "file_bug":
        assert expected in request
    if provider == "claude":
        assert "mcp__local__nearby" in request and '"name": "WebFetch"' not in request
        world.ask(provider, "RUN:touch allowed", env={"TURNOUT_ACCOUNT": "new"})
        assert (world.project / "allowed").exists()
    else:
        assert "workspace-write" in request
    assert sent_to_model(world, provider, "new") == request

    add_server(world, provider, "docs", tool="read_page")
    for server in "notes", "jira":
        cli(world, provider, "main", "mcp", "remove", server)
    add_server(world, provider, "notes", tool="scribble")
    world.ctl("sync")
    request = sent_to_model(world, provider, "main")
    assert "read_page" in request and "scribble" in request and "file_bug" not in request
    assert sent_to_model(world, provider, "new") == request


def test_what_an_account_has_of_its_own_stays(world, provider):
    for server in "both", "edited", "dropped":
        add_server(world, provider, server, tool="theirs")
    add_server(world, provider, "both", tool="own", account="work")
    add_server(world, provider, "private", tool="own", account="work")
    assert ("own", "MCP server both") in steps(world, f"{provider}:work", "--share", "mcp")
    for server in "edited", "dropped":
        cli(world, provider, "work", "mcp", "remove", server)
    add_server(world, provider, "edited", tool="own", account="work")
    assert "work removed it" in steps(world)["own", "MCP server dropped"]
    assert ("add", "MCP server dropped") in steps(world, f"{provider}:work", "--share", "mcp")
    for server in "both", "edited", "dropped":
        cli(world, provider, "main", "mcp", "remove", server)
    world.ctl("sync")
    tools = {name: server["args"][-1] for name, server in servers(world, provider, "work").items()}
    assert tools == {"both": "own", "edited": "own", "private": "own"}


def test_a_server_with_a_secret_travels_only_once_it_is_confirmed(world, provider):
    add_server(world, provider, "notes", "--env", f"NOTES_KEY={SECRET}")
    work = f"{provider}:work"
    said = world.ctl("sync", work, "--share", "mcp")
    assert f"ctl sync {work} --confirm notes" in said and servers(world, provider, "work") == {}
    assert "not copied: MCP server notes" in warnings(world)
    assert "Servers: notes" in world.ctl("sync", work, "--confirm", "nots", status=1)
    said += world.ctl("sync", work, "--confirm", "notes", "--dry-run")
    assert "would add MCP server notes" in said and servers(world, provider, "work") == {}
    terminal = world.terminal("ctl", "sync", work)
    terminal.expect("MCP server notes has values that may be an API key")
    terminal.press("y\r")
    assert terminal.wait() == 0
    assert servers(world, provider, "work")["notes"]["env"] == {"NOTES_KEY": SECRET}
    assert setups.servers_file(world, provider, "work").stat().st_mode & 0o077 == 0
    world.ctl("sync", f"{provider}:spare", "--share", "mcp")
    assert servers(world, provider, "spare") == {}
    stored = b"".join(path.read_bytes() for path in world.state.rglob("*") if path.is_file())
    assert SECRET not in said + terminal.text + warnings(world) and SECRET.encode() not in stored


def test_a_remote_server_is_named_with_the_command_that_signs_in(world):
    url = "https://mcp.example.test/mcp"
    cli(world, "claude", "main", "mcp", "add", "-s", "user", "--transport", "http", "web", url)
    command = steps(world, "claude:work", "--share", "mcp")["sign_in", "MCP server web"]
    assert command == "ctl run claude:work claude mcp login web"
    assert "Usage: claude mcp login" in world.run("sh", "-c", f"{command} --help").stdout


def test_plugins_are_added_updated_and_removed_only_at_sync(world, provider):
    def switch_off(account, plugin):
        if provider == "claude":
            cli(world, provider, account, "plugin", "disable", plugin)
            return
        config, table = setups.servers_file(world, provider, account), f'[plugins."{plugin}"]\n'
        text = config.read_text()
        config.write_text(text.replace(f"{table}enabled = true", f"{table}enabled = false"))

    world.ctl("sync", f"{provider}:work", "--share", "plugins")
    cli(world, provider, "main", "plugin", "marketplace", "add", str(setups.marketplace(world)))
    for plugin in "tidy@shop", "lint@shop":
        add_plugin(world, provider, plugin)
    switch_off("main", "lint@shop")
    assert re.search("is behind main in: marketplace shop, plugin", warnings(world))
    world.ctl("sync")
    expected = {"tidy@shop": ("1.0.0", True), "lint@shop": ("1.0.0", False)}
    assert setups.plugins(world, provider, "work") == expected and steps(world) == {}

    switch_off("work", "tidy@shop")
    setups.marketplace(world, "2.0.0")
    update, remove = ("update", "uninstall") if provider == "claude" else ("add", "remove")
    cli(world, provider, "main", "plugin", update, "tidy@shop")
    cli(world, provider, "main", "plugin", remove, "lint@shop")
    assert set(steps(world)) == {("change", "plugin tidy@shop"), ("remove", "plugin lint@shop")}
    assert setups.plugins(world, provider, "work") == {"tidy@shop": ("2.0.0", False)}

    # The marketplace stays, since removing it would take a plugin of work's own along.
    add_plugin(world, provider, "lint@shop", account="work")
    cli(world, provider, "main", "plugin", remove, "tidy@shop")
    cli(world, provider, "main", "plugin", "marketplace", "remove", "shop")
    assert set(steps(world)) == {("remove", "plugin tidy@shop")}
    assert list(setups.plugins(world, provider, "work")) == ["lint@shop"]


def test_preferences_come_from_an_allow_list(fake):
    carried = {
        "theme": "light",
        "statusLine": {"type": "command", "command": "echo mine"},
        "permissions": {"deny": ["Read(.env)"], "allow": [f"Bash(curl -u {SECRET})"]},
    }
    never = {"hooks": {"Stop": []}, "env": {"A": "b"}, "apiKeyHelper": "x", "model": "opus"}
    write(fake.dir("claude", "main") / "settings.json", carried | never)
    own = {"model": "sonnet", "permissions": {"deny": ["WebFetch"]}}
    write(settings := fake.dir("claude", "work") / "settings.json", own)
    said = fake.ctl("sync", "claude:work", "--share", "preferences")
    assert "1 allow rule" in said and "preference model: work has its own" in said
    assert SECRET not in said
    carried["permissions"]["deny"].insert(0, "WebFetch")
    assert json.loads(settings.read_text()) == carried | {"model": "sonnet"}


def test_a_source_that_does_not_parse_removes_nothing(world, provider):
    add_server(world, provider, "notes")
    world.ctl("sync", f"{provider}:work", "--share", "mcp")
    setups.servers_file(world, provider, "main").write_text('{"mcpServers": {"no')
    assert "is not valid" in steps(world, f"{provider}:work")["withheld", "mcp"]
    assert list(servers(world, provider, "work")) == ["notes"]


def test_codex_is_written_only_while_it_does_not_run(world):
    config = setups.servers_file(world, "codex", "work")
    config.write_text("# Mine.\n" + config.read_text())
    add_server(world, "codex", "notes")
    env = {"CODEX_HOME": world.dir("codex", "work"), "TURNOUT_OFF": "1"}
    terminal = world.open("codex", "--no-daemon", env=env)
    planned = steps(world, "codex:work", "--share", "mcp")
    assert list(planned) == [("pending", "MCP server notes")] and "is pending" in warnings(world)
    assert ("add", "MCP server notes") in steps(world, "codex:spare", "--share", "mcp")
    assert servers(world, "codex", "work") == {}
    terminal.press("\x04")
    terminal.wait()
    eventually(lambda: world.ctl("sync") and servers(world, "codex", "work"))
    assert config.read_text().startswith("# Mine.\n")


def test_a_pool_says_what_a_member_lacks_with_commands_that_work(world, provider):
    for server in "notes", "jira":
        add_server(world, provider, server)
    add_server(world, provider, "docs", account="spare")
    said = world.ctl("pool", "team", "main", "spare")
    assert "spare lacks the MCP servers notes and jira" in said
    assert "main lacks the MCP server docs" in warnings(world)
    for _ in range(2):
        command = re.search(r"lacks .* Run: (.*)", world.ctl("pool"))[1]
        assert world.run("sh", "-c", command).returncode == 0
    assert "lacks" not in world.ctl("pool") + warnings(world)
    assert servers(world, provider, "main") == servers(world, provider, "spare")


def test_two_accounts_cannot_copy_from_each_other(fake):
    fake.ctl("sync", "claude:work", "--share", "mcp")
    planned = steps(fake, "claude:main", "--from", "work", "--share", "mcp")
    assert "in turn" in planned["withheld", "mcp"]


def put_servers(world, provider, names):
    """Makes these the source's servers, in one step."""
    path, staged = setups.servers_file(world, provider, "main"), world.root / "staged"
    if provider == "claude":
        listed = {name: {"command": "true"} for name in names}
        write(staged, setups.config(world, provider, "main") | {"mcpServers": listed})
    else:
        write(staged, "".join(f'[mcp_servers.{name}]\ncommand = "true"\n' for name in names))
    staged.replace(path)


def test_changes_made_while_the_cli_writes_lose_nothing(world, provider):
    """The updates run in this process, so that many of them fall into each run of the CLI."""
    world.ctl("sync", f"{provider}:work", "--share", "mcp")
    places = json.loads((world.shims.parent / "install.json").read_text())["places"]
    (copier,) = copying.copiers(Registry(places).refresh(), copying.Reader())
    own, done = [], threading.Event()

    def keep_writing():
        while not done.is_set():
            add_server(world, provider, f"own{len(own)}", account="work")
            own.append(f"own{len(own)}")
            # Codex's config is written only between its runs, which have to leave some room.
            done.wait(0.07 * (len(own) % 6) if provider == "codex" else 0)

    writer = threading.Thread(target=keep_writing)
    writer.start()
    made = 0  # A change that waits for the CLI does not count.
    try:
        while writer.is_alive() and (made < 200 or len(own) < (100 if FULL else 8)):
            copied = [f"copied{number}" for number in range(made, made + 3)]
            put_servers(world, provider, copied)
            _, outcome = copier.update(guarded_too=False)
            assert outcome.failed == []
            made += bool(outcome.made)
            done.wait(0.005)
        assert writer.is_alive()
    finally:
        done.set()
        writer.join()
    copier.update(guarded_too=False)
    assert set(servers(world, provider, "work")) == {*own, *copied}


@pytest.mark.needs("strace")
@pytest.mark.parametrize("call", ["write", "fsync", "/^rename"] if FULL else ["/^rename"])
def test_a_kill_in_any_write_leaves_the_old_state_or_the_new(fake, provider, call):
    work = f"{provider}:work"
    put_servers(fake, provider, ["first"])
    fake.ctl("sync", work, "--share", "mcp")
    before = ["first"]
    for count in 1, 2, 3:  # The ledger's intent, the account's file, and the ledger's record.
        after = [f"server{count}"]
        put_servers(fake, provider, after)
        inject = f"inject={call}:signal=KILL:when={count}"
        killed = fake.run("strace", "-o", os.devnull, "-e", inject, "ctl", "sync", work)
        assert killed.returncode == -9
        assert list(servers(fake, provider, "work")) == (after if count == 3 else before)
        for lock in fake.dir(provider, "work").glob("*.lock"):
            os.utime(lock, (1, 1))  # As if the seconds had passed after which it counts as stale.
        # The copies are still known as copies, so they follow the next change.
        before = [f"next{count}"]
        put_servers(fake, provider, before)
        fake.ctl("sync", work)
        assert list(servers(fake, provider, "work")) == before
    assert not list(fake.dir(provider, "work").glob("*turnout*"))
