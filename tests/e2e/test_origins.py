"""Which account a launch gets, as the mocks see it."""

import json
import os
import subprocess

import pytest

from tests.rig.world import HEADLESS, VARIABLE


def arrange(world, provider, origin):
    """Gives the account, and the environment that makes this origin choose it."""
    if origin in ("default", "directory"):
        world.ctl("default" if origin == "default" else "bind", "work")
    if origin == "parent":
        return "work", inherited(world)
    env = {
        "named": {"TURNOUT_ACCOUNT": "WORK"},
        "environment": {VARIABLE[provider]: world.dir(provider, "work")},
    }
    return "main" if origin == "standard" else "work", env.get(origin, {})


def inherited(world):
    """The environment that a tool of a real Claude on `work` gets."""
    world.ask(
        "claude",
        "RUN:env -0 > inherited",
        "--allowedTools",
        "Bash",
        env={"TURNOUT_ACCOUNT": "work"},
    )
    pairs = dict(
        entry.split("=", 1)
        for entry in (world.project / "inherited").read_text().split("\0")
        if entry
    )
    return {
        key: value
        for key, value in pairs.items()
        if key.startswith("TURNOUT_") or key in VARIABLE.values()
    }


@pytest.mark.parametrize(
    "origin", ["named", "environment", "directory", "parent", "default", "standard"]
)
def test_every_origin_reaches_the_mock_headless_and_in_a_terminal(world, provider, origin):
    world.set_unswitchable()
    account, env = arrange(world, provider, origin)
    told = world.json("which", provider, env=env)
    assert (told["account"], told["origin"], told["binary"]) == (
        account,
        origin,
        str(world.bin / provider),
    )
    assert world.answered_by(provider, env=env) == account
    # Codex's shared server copies 400 MB at its first start, which one case is enough for.
    alone = ["--no-daemon"] if provider == "codex" and origin != "directory" else []
    terminal = world.open(provider, *alone, env=env)
    assert world.say(terminal, provider, "hello there").account == account
    launch = world.launch(lambda launch: launch["session"])
    assert (launch["account"], launch["origin"], launch["wrapped"]) == (account, origin, False)


def test_a_tool_of_one_cli_starts_the_other_on_the_same_name(world):
    world.ctl("bind", "spare")
    prompt = "RUN:" + " ".join([*HEADLESS["codex"], "nested"])
    world.ask("claude", prompt, "--allowedTools", "Bash", env={"TURNOUT_ACCOUNT": "work"})
    assert [turn.account for turn in world.mock["codex"].turns] == ["work"]


def test_a_parent_that_was_not_chosen_yields_to_a_binding(fake):
    fake.ctl("default", "work")
    env = fake.report("claude")["env"]
    fake.ctl("default", "--unset")
    assert fake.given("claude", env=env) == fake.given("codex", env=env) == "work"
    fake.ctl("bind", "main")
    assert VARIABLE["claude"] not in fake.report("claude", env=env)["env"]


def test_the_nearest_binding_of_the_real_directory_wins(fake):
    inner = fake.project / "a/b"
    inner.mkdir(parents=True)
    (fake.home / "link").symlink_to(inner)
    (fake.home / "project-2").mkdir()
    fake.ctl("bind", "work")
    fake.ctl("bind", "claude:spare", "~/project/a/")
    assert fake.given("claude", cwd=fake.home / "link") == "spare"
    assert fake.given("codex", cwd=inner) == "work"
    assert fake.given("claude", cwd=fake.home / "project-2") == "main"
    assert fake.given("codex", "exec", "-C", "link", cwd=fake.home) == "work"
    fake.ctl("unbind", "a")
    assert fake.given("claude", cwd=inner) == "work"


@pytest.mark.needs("git")
def test_a_worktree_follows_its_repository(fake):
    for command in (
        "init -q",
        "-c user.name=x -c user.email=x@example.test commit -q --allow-empty -m x",
        "worktree add -q ../tree",
    ):
        subprocess.run(
            ["git", *command.split()], cwd=fake.project, env=fake.environment(), check=True
        )
    fake.ctl("bind", "spare", "~")
    fake.ctl("bind", "work")
    assert fake.given("claude", cwd=fake.home / "tree") == "work"
    fake.ctl("bind", "main", "~/tree")
    assert fake.given("claude", cwd=fake.home / "tree") == "main"


def test_strict_rules_refuse_every_other_account(fake):
    fake.ctl("bind", "claude:work", "--strict")
    assert fake.given("claude") == "work"
    assert "only work is allowed" in fake.refusal("claude", env={"TURNOUT_ACCOUNT": "spare"})
    assert "only work is allowed" in fake.refusal(
        "claude", env={VARIABLE["claude"]: fake.home / "elsewhere"}
    )
    assert "no Codex account is allowed" in fake.refusal("codex")
    assert "--bare" in fake.refusal("claude", "--bare")
    fake.ctl("unbind")
    fake.ctl("default", "work", "--strict")
    assert "only work is allowed" in fake.refusal("codex", env={"TURNOUT_DEFAULT": "main"})


def test_a_dir_that_the_caller_sets_is_passed_on_byte_for_byte(fake):
    value = f"{fake.home}//.claude-work/"
    assert (
        fake.report("claude", env={VARIABLE["claude"]: value})["env"][VARIABLE["claude"]] == value
    )
    assert fake.report("claude", env={"TURNOUT_ACCOUNT": "work"})["env"][VARIABLE["claude"]] == str(
        fake.dir("claude", "work")
    )


def test_the_dir_that_was_exported_at_enable_is_the_standard_account(bare):
    bare.sign_in("claude", "mine")
    bare.env[VARIABLE["claude"]] = value = f"{bare.dir('claude', 'mine')}/"
    bare.enable("work").stand_in()
    assert bare.json("which", "claude")["origin"] == "standard"
    assert bare.report("claude", env={VARIABLE["claude"]: None})["env"][VARIABLE["claude"]] == value
    bare.ctl("bind", "work")
    assert bare.given("claude") == "work"


def test_a_key_is_dropped_where_the_account_was_chosen_and_is_never_printed(world, provider):
    name = {"claude": "ANTHROPIC_API_KEY", "codex": "CODEX_API_KEY"}[provider]
    done = world.ask(provider, env={name: "made-up-secret"})
    assert world.mock[provider].turns[-1].account == "key:made-up-secret"
    assert f"turnout: this launch uses {name}" in done.stderr
    world.ctl("bind", "work")
    done = world.ask(provider, env={name: "made-up-secret"})
    assert world.mock[provider].turns[-1].account == "work"
    assert f"turnout: ignoring {name}" in done.stderr and "made-up-secret" not in done.stderr
    assert [event["account"] for event in world.events("launch")] == [None, "work"]
    assert not [
        path
        for path in world.state.rglob("*")
        if path.is_file() and b"made-up-secret" in path.read_bytes()
    ]


KEY = {"env": {"ANTHROPIC_API_KEY": "made-up-secret"}}


@pytest.mark.parametrize(
    ("files", "cwd", "args"),
    [
        ({"project/.claude/settings.json": KEY}, "project", []),
        ({"project/.claude/settings.json": KEY}, "project/sub", []),
        ({"project/.claude/settings.json": KEY}, "project", ["--setting-sources", "user,local"]),
        (
            {"project/.claude/settings.local.json": {"apiKeyHelper": "echo made-up-secret"}},
            "project/sub",
            [],
        ),
        ({".claude/settings.local.json": KEY}, "project", []),
        ({".claude/settings.json": KEY}, "", []),
        (
            {"project/.claude/settings.json": KEY},
            "project",
            ["--settings", '{"env": {"ANTHROPIC_API_KEY": ""}}'],
        ),
        ({"project/extra.json": KEY}, "project", ["--settings", "extra.json"]),
        ({}, "project", ["--settings", json.dumps(KEY)]),
    ],
)
@pytest.mark.needs("git")
def test_a_key_in_claudes_settings_is_named_just_where_claude_uses_it(world, files, cwd, args):
    world.run("git", "init")
    (world.project / "sub").mkdir()
    for name, settings in files.items():
        encoding = "utf-8-sig" if "local" in name else "utf-8"
        (world.home / name).parent.mkdir(exist_ok=True)
        (world.home / name).write_text(json.dumps(settings, indent=2), encoding, newline="\r\n")
    world.ctl("default", "work")
    done = world.ask("claude", *args, "hello", cwd=world.home / cwd)
    used = world.mock["claude"].turns[-1].account != "work"
    assert (
        "and not the login of work" in done.stderr
    ) == used and "made-up-secret" not in done.stderr
    named = world.ask(
        "claude", *args, "hello", cwd=world.home / cwd, env={"TURNOUT_ACCOUNT": "work"}
    )
    assert (named.returncode, "would send this launch past work" in named.stderr) == (
        78 * used,
        used,
    )


def test_settings_in_a_pipe_are_left_for_the_cli(fake):
    os.mkfifo(fake.project / "pipe")
    assert fake.given("claude", "--settings", "pipe", timeout=5) == "main"


@pytest.mark.parametrize(
    ("argv", "env"),
    [
        (
            ["claude"],
            {"ANTHROPIC_AUTH_TOKEN": "x", "ANTHROPIC_BASE_URL": "https://gateway.example.test"},
        ),
        (["claude"], {"CLAUDE_CODE_USE_BEDROCK": "1"}),
        (["claude", "--bare"], {}),
        (["codex", "--oss"], {}),
        (["codex", "exec", "-c", 'model_provider="local"'], {}),
    ],
)
def test_a_launch_aimed_elsewhere_is_left_as_it_is(fake, argv, env):
    fake.ctl("bind", "work")
    seen = fake.report(*argv, env=env)["env"]
    assert seen.pop("TURNOUT_LAUNCH") and seen == fake.environment(env)
    assert "past work" in fake.refusal(*argv, env=env | {"TURNOUT_ACCOUNT": "work"})


def test_with_one_account_nothing_is_printed_wrapped_or_refused(bare):
    bare.enable().stand_in()
    (bare.home / ".claude/.credentials.json").unlink()
    for env in {}, {"ANTHROPIC_API_KEY": "x"}:
        process = bare.start("claude", "-p", "hi", env=env)
        out, err = process.communicate()
        assert (err, json.loads(out)["pid"]) == ("", process.pid)


def test_a_signed_out_account_refuses_only_a_headless_launch(fake, provider):
    fake.ctl("add", provider, "new", "--no-login")
    env = {"TURNOUT_ACCOUNT": "new"}
    assert "ctl login new" in fake.refusal(*HEADLESS[provider], env=env)
    assert fake.given(provider, env=env) == fake.given(provider, "mcp", "list", env=env) == "new"


def test_run_names_the_account_for_any_command(fake):
    assert fake.report("ctl", "run", "wo", "claude", "--help")["args"] == ["--help"]
    seen = fake.report("ctl", "run", "wo", "sh", "-c", "codex")["env"]
    assert (
        seen[VARIABLE["codex"]] == str(fake.dir("codex", "work")) and "TURNOUT_ACCOUNT" not in seen
    )
    assert fake.run("ctl", "run", "work", "sh", "-c", "exit 3").returncode == 3
    assert fake.run("ctl", "run", "work", "no-such-program").returncode == 127


def test_another_home_is_never_taken_for_the_standard_account(fake):
    (other := fake.root / "other").mkdir()
    fake.report("claude", env={"HOME": other})
    assert fake.events("launch")[0]["account"] is None
    assert "HOME" in fake.refusal("claude", env={"HOME": other, "TURNOUT_ACCOUNT": "main"})


def test_a_launch_inside_codexs_sandbox_where_no_socket_can_be_reached(world):
    tool = "RUN:(claude auth status; ctl list; ctl usage; ctl switch) > seen 2>&1"
    world.ask("codex", "-s", "workspace-write", tool, env={"TURNOUT_ACCOUNT": "work"})
    seen = (world.project / "seen").read_text()
    assert '"email": "work@example.test"' in seen and "PROVIDER" in seen and "╭─" in seen
    assert seen.count("turnout: ") == 1 and "inside this sandbox" in seen
