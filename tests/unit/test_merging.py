"""What is copied between accounts and when, and the edits that do it, without any CLI."""

import json
import random
import tomllib

import pytest

from controld.accounts import merging
from controld.accounts.merging import Ledger, Merge
from controld.ctl import shares
from controld.providers import mcp, plugins
from controld.providers.claude import copied as claude
from controld.providers.codex import copied as codex
from controld.providers.sharing import Edit

ITEMS = ("mcp", "preferences", "plugins")


def by_key(settings):
    return {setting.key: setting for setting in settings}


def read(document):
    """Text is Codex's config, and a dict is Claude's settings."""
    if isinstance(document, str):
        return by_key(codex.parse(document.encode()))
    return by_key(claude.parse_settings(json.dumps(document).encode()))


def ledger_of(settings):
    copied = {merging.entry(key): merging.digest(each.content) for key, each in settings.items()}
    return Ledger(merging.VERSION, copied=copied)


def rules(**lists):
    return {"permissions": lists}


def line(command, padding=0):
    return {"statusLine": {"type": "command", "command": command, "padding": padding}}


SERVER = '[mcp_servers.a]\ncommand = "x"\n'


@pytest.mark.parametrize(
    ("before", "after", "guarded"),
    [
        ({}, {"theme": "dark"}, False),
        ({"theme": "dark"}, {}, False),
        ({}, rules(deny=["A"]), False),
        ({}, rules(ask=["A"]), False),
        (rules(allow=["A"]), {}, False),
        (line("a"), line("a", padding=2), False),
        ({}, rules(allow=["A"]), True),
        ({}, rules(additionalDirectories=["/"]), True),
        (rules(deny=["A"]), {}, True),
        (rules(ask=["A"]), {}, True),
        ({}, rules(defaultMode="bypassPermissions"), True),
        (rules(disableBypassPermissionsMode="disable"), {}, True),
        ({"sandbox": {"enabled": True}}, {"sandbox": {"enabled": False}}, True),
        ({"model": "haiku"}, {"model": "opus"}, True),
        (line("a"), line("b"), True),
        ("", SERVER, False),
        (SERVER + 'disabled_tools = ["rm"]', "", False),
        ("", 'tui.theme = "nord"', False),
        (SERVER, SERVER + 'default_tools_approval_mode = "approve"', True),
        (SERVER + 'disabled_tools = ["rm"]', SERVER, True),
        ("", 'approval_policy = "never"', True),
        ('sandbox_mode = "read-only"', "", True),
        ("", 'model = "big"', True),
    ],
)
def test_what_waits_for_ctl_sync(before, after, guarded):
    (change,) = Merge(ledger_of(read(before)), read(after), read(before)).changes(ITEMS)
    assert (change.obstacle, change.guarded) == (None, guarded)


def test_a_setting_that_would_override_the_accounts_own_choice_is_not_added():
    source, target = read('sandbox_mode = "danger-full-access"'), read('default_permissions = "a"')
    (change,) = Merge(ledger_of({}), source, target).changes(ITEMS)
    assert change.obstacle == "own"


def test_turnouts_bare_status_line_is_no_choice_of_the_accounts():
    source, target = read(line("/d/claude-hook mine")), read(line("/d/claude-hook"))
    (change,) = Merge(ledger_of({}), source, target).changes(ITEMS)
    assert (change.verb, change.obstacle) == ("change", None)


@pytest.mark.parametrize(
    ("theirs", "own", "obstacles"),
    [
        ("git@example.test:a/b", None, [None, None]),
        ("a/b", "someone/else", ["own", "marketplace"]),
        ("https://made-up-token@example.test/a/b", None, ["objection", "marketplace"]),
    ],
)
def test_a_plugin_comes_only_from_the_same_marketplace(theirs, own, obstacles):
    source = by_key([plugins.marketplace("shop", [theirs]), plugins.plugin("tidy@shop", "1")])
    target = by_key([plugins.marketplace("shop", [own])] if own else [])
    changes = Merge(ledger_of({}), source, target).changes(ITEMS)
    assert [change.obstacle for change in changes] == obstacles


@pytest.mark.parametrize("seed", range(20))
def test_any_order_of_edits_and_crashes_keeps_the_accounts_own_and_converges(seed):
    chance = random.Random(seed)
    source, target, own, ledger = {}, {}, {}, ledger_of({})

    def sync(crash=None):
        nonlocal ledger
        theirs, ours = (by_key(claude.servers(each, None)) for each in (source, target))
        ledger = merging.reconciled(ledger, theirs, ours)
        due = [each for each in Merge(ledger, theirs, ours).changes(ITEMS) if not each.obstacle]
        ledger = merging.intending(ledger, due)
        for change in [] if crash == "before the write" else due:
            target.pop(change.setting.name, None)
            if change.verb != "remove":
                target[change.setting.name] = change.setting.value

    for serial in range(100):
        name, server = chance.choice("abcdef"), {"command": f"v{serial}"}
        match chance.choice(["put", "put", "drop", "own", "sync", "sync", "crash"]):
            case "put":
                source[name] = server
            case "drop":
                source.pop(name, None)
            case "own" if name in "abc":
                own[name] = target[name] = server
            case "sync":
                sync()
            case "crash":
                sync("before the write")
        assert own.items() <= target.items()
    sync()
    assert target == source | own


@pytest.mark.parametrize(
    ("server", "secret"),
    [
        ({"command": "npx", "args": ["-y", "@modelcontextprotocol/server-github@2.1.0"]}, False),
        ({"command": "/opt/keys/auth-0123456789abcdefghij/server", "env": {}}, False),
        ({"command": "deno", "args": ["npm:server@1.2", "--path", "/Users/Zo/src"]}, False),
        ({"command": "python", "args": ["-u", "server.py", "--port", "80"]}, False),
        ({"command": "x", "env": {"KEY": "${KEY}"}}, False),
        ({"command": "x", "env_vars": ["API_KEY"]}, False),
        ({"url": "https://mcp.example.test/v1/mcp"}, False),
        ({"url": "http://127.0.0.1:8080/sse"}, False),
        ({"url": "https://a.test/mcp", "headers": {"Authorization": "Bearer ${T}"}}, False),
        ({"url": "https://a.test/mcp", "bearer_token_env_var": "TOKEN"}, False),
        ({"command": "x", "env": {"REGION": "eu"}}, True),
        ({"command": "x", "env": {"KEY": "${KEY:-abc}"}}, True),
        ({"command": "x", "args": ["--api-key", "abc"]}, True),
        ({"command": "x --token abc"}, True),
        ({"command": "docker", "args": ["run", "-e", "PAT=abc", "image"]}, True),
        ({"command": "x", "args": ["postgres://me:abc@db/app"]}, True),
        ({"command": "x", "args": ["ghp_0123456789abcdefghij"]}, True),
        ({"command": "x", "args": ["-u", "root", "-p", "abc"]}, True),
        ({"command": "x", "args": ["-pabc"]}, True),
        ({"command": "x", "args": ["--pat", "abc"]}, True),
        ({"command": "x", "args": ["root:abc@tcp(db)/app"]}, True),
        ({"command": "x", "args": ["Server=db;Pwd=abc"]}, True),
        ({"command": "x", "args": ["madeUpmadeUpmadeUpmadeUp"]}, True),
        ({"command": "x", "args": ["madeUp1/madeUp2/madeUp3+madeUp4/madeUp5"]}, True),
        ({"command": "PAT=abc x"}, True),
        ({"url": "https://a.test/mcp?k=abc"}, True),
        ({"url": "https://a.test/s/abc/mcp"}, True),
        ({"url": "https://me:abc@a.test/mcp"}, True),
        ({"url": "https://4f9a1c77e2.a.test/mcp"}, True),
        ({"url": "${BASE}/s/abc"}, True),
        ({"url": "https://a.test/mcp", "http_headers": {"X": "abc"}}, True),
        ({"url": "https://a.test/mcp", "bearer_token": "abc"}, True),
        ({"url": "https://a.test/mcp", "oauth": {"client_secret": "abc"}}, True),
    ],
)
def test_which_servers_may_hold_a_secret(server, secret):
    assert mcp.may_hold_secret(server) == secret


@pytest.mark.parametrize(
    "before",
    [
        "",
        '\ufeff# Mine.\r\nanalytics.enabled = false\r\n[projects."/a"]\r\nx = 1\r\n',
        'tui.animations = false\nmcp_servers.own.command = "y"\nzebra = 1\n[other]\nx = 1\n',
        'tui = { animations = false }\nmcp_servers = { own = { command = "y" } }\n',
        '[mcp_servers.own]\ncommand = "y"\n[tui]\n[mcp_servers.two]\ncommand = "z" # Mine.',
    ],
)
def test_a_codex_config_is_edited_in_any_layout(before):
    wanted = 'model = "m"\ntui.keymap.global.copy = "f5"\n[mcp_servers."a.b"]\nenv = { K = "v" }\n'
    settings = codex.parse(wanted.encode())
    after = codex.edit(before.encode(), [Edit("add", setting) for setting in settings])
    assert by_key(codex.parse(after)) == read(before) | read(wanted)
    assert after.startswith(b"\xef\xbb\xbf") == before.startswith("\ufeff")
    assert after.count(b"\r\n") == (after.count(b"\n") if "\r" in before else 0)
    assert (b"# Mine." in after) == ("# Mine." in before)
    undone = codex.edit(after, [Edit("remove", setting) for setting in settings])
    original = tomllib.loads(before.removeprefix("\ufeff"))
    found = tomllib.loads(undone.decode("utf-8-sig"))
    assert codex.without_empty_tables(found) == codex.without_empty_tables(original)


def test_the_rest_of_claudes_state_survives_an_edit():
    before = rb'{"cut": "a\ud83d", "n": 12345678901234567890, "oauthAccount": {"name": "Zo\u00eb"}}'
    (server,) = claude.servers({"a": {"command": "x"}}, None)
    after = claude.edit(before, [Edit("add", server)])
    assert json.loads(after) == json.loads(before) | {"mcpServers": {"a": {"command": "x"}}}
    with pytest.raises(ValueError, match="holds an API key"):
        claude.edit(b'{"primaryApiKey": "made-up"}', [Edit("add", server)])


@pytest.mark.parametrize(
    ("answer", "chosen"),
    [
        ("", "setup preferences plugins"),
        ("MCP, 3", "setup preferences mcp"),
        ("none", ""),
        ("none memory", "memory"),
    ],
)
def test_the_checklist(answer, chosen):
    assert shares.ticked(answer, list(shares.ALL_ITEMS)) == tuple(chosen.split())
