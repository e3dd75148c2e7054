"""Set-ups in which another credential would pay without a word, and what turnout does instead."""

import json
import re
import shlex

import pytest

from controld.model import Progress
from controld.providers.claude.keys import read_payer
from controld.providers.claude.variables import TABLE
from tests.rig.terminal import eventually
from tests.rig.world import HEADLESS, RIG, VARIABLE

SDK_JOB = ["node", RIG / "sdks/job.mjs"]
SECRET = "made-up-secret"
KEY = {"claude": "ANTHROPIC_API_KEY", "codex": "CODEX_API_KEY"}
SERVICES = [name for name, variable in TABLE.items() if variable.other_service]


@pytest.fixture
def strict(world):
    world.ctl("bind", "work", "--strict")
    return world


def write_project_settings(world, settings):
    (world.project / ".claude").mkdir(exist_ok=True)
    (world.project / ".claude/settings.json").write_text(json.dumps(settings))


def last_payer(world, provider):
    return world.mock[provider].turns[-1].account


@pytest.mark.parametrize(
    ("provider", "env"),
    [
        ("claude", {"ANTHROPIC_CUSTOM_HEADERS": f"X-Team: a\nauthorization : Bearer {SECRET}"}),
        ("claude", {"ANTHROPIC_CUSTOM_HEADERS": f"X-Api-Key: {SECRET}"}),
        ("claude", {"ANTHROPIC_PROFILE": "corp", "CLAUDE_CODE_OAUTH_TOKEN": SECRET}),
        ("codex", {"OPENAI_FEDERATION_RULE_ID": "rule", "OPENAI_IDENTITY_TOKEN_FILE": "token"}),
    ],
)
def test_a_credential_in_the_environment_is_dropped(strict, provider, env):
    done = strict.ask(provider, env=env)
    assert last_payer(strict, provider) == "work" and SECRET not in done.stderr
    assert all(name in done.stderr for name in env)


def test_a_header_that_is_no_credential_is_kept(strict):
    env = {"ANTHROPIC_CUSTOM_HEADERS": "X-Note: no authorization: here"}
    assert strict.stand_in().report("claude", env=env)["env"].items() >= env.items()


def test_every_other_service_is_refused_from_every_place(strict):
    strict.stand_in()
    for name in SERVICES:
        settings = {"env": {name: "1"}}
        assert name in strict.refusal("claude", env={name: "1"})
        assert name in strict.refusal("claude", "--settings", json.dumps(settings))
        write_project_settings(strict, settings)
        assert f"{name} in ~/project/.claude/settings.json" in strict.refusal("claude")
    write_project_settings(strict, {"env": {"CLAUDE_CODE_USE_MANTLE": "0"}})
    assert strict.given("claude", env={"CLAUDE_CODE_USE_MANTLE": "false"}) == "work"


@pytest.mark.parametrize("place", ["project", "--settings"])
@pytest.mark.parametrize(
    "name",
    [
        "CLAUDE_CODE_OAUTH_TOKEN",
        "ANTHROPIC_CUSTOM_HEADERS",
        "CLAUDE_CONFIG_DIR",
        "CLAUDE_SECURESTORAGE_CONFIG_DIR",
    ],
)
def test_a_setting_is_refused_just_where_claude_would_obey_it(strict, name, place):
    value = str(strict.dir("claude", "spare")) if "DIR" in name else SECRET
    settings = {"env": {name: f"Authorization: Bearer {SECRET}" if "HEADERS" in name else value}}
    args = ["--settings", json.dumps(settings)] if place == "--settings" else []
    if place == "project":
        write_project_settings(strict, settings)
    direct = {"TURNOUT_OFF": "1", VARIABLE["claude"]: strict.dir("claude", "work")}
    obeyed = strict.answered_by("claude", *args, "hello", env=direct) != "work"
    assert strict.stand_in().run("claude", *args).returncode == (78 if obeyed else 0)


@pytest.mark.parametrize("rest", [b', "note": "caf\xe9"}', b", /* a comment */ }"])
def test_a_key_is_seen_in_settings_that_are_not_clean_json(strict, rest):
    write_project_settings(strict, {})
    key = b'{"env": {"ANTHROPIC_API_KEY": "made-up"}'
    (strict.project / ".claude/settings.json").write_bytes(key + rest)
    assert "ANTHROPIC_API_KEY in" in strict.stand_in().refusal("claude")


def test_a_key_is_seen_in_settings_whose_tilde_the_shell_left(strict):
    (strict.home / "key.json").write_text(json.dumps({"env": {"ANTHROPIC_API_KEY": SECRET}}))
    refusal = strict.stand_in().refusal("claude", "--settings=~/key.json")
    assert "ANTHROPIC_API_KEY in --settings" in refusal


@pytest.mark.needs("git")
def test_a_key_in_the_main_checkouts_local_settings_is_seen_from_a_worktree(strict):
    commit = "git -c user.name=x -c user.email=x@example.test commit --allow-empty -m x"
    strict.run("sh", "-ec", f"git init; {commit}; git worktree add ../tree; mkdir .claude")
    settings = {"env": {"ANTHROPIC_API_KEY": SECRET}}
    (strict.project / ".claude/settings.local.json").write_text(json.dumps(settings))
    refusal = strict.stand_in().refusal("claude", cwd=strict.home / "tree")
    assert "~/project/.claude/settings.local.json" in refusal


@pytest.mark.parametrize(
    ("routes", "payer"),
    [("key key", "an API key"), ("login key login key", None), ("key login key", None)],
)
def test_a_route_that_claude_only_repeats_is_not_taken_for_the_payer(routes, payer):
    progress = Progress(since=0)
    for credential in routes.split():
        record = {"type": "api-request-route", "provider": "anthropic", "credential": credential}
        read_payer(json.dumps(record).encode(), progress)
    assert (progress.payer or None) == payer


def test_a_codex_profile_that_names_another_service_is_refused(strict):
    strict.stand_in()
    (strict.dir("codex", "work") / "corp.config.toml").write_text('model_provider = "corp"\n')
    (strict.dir("codex", "work") / "fast.config.toml").write_text('model = "small"\n')
    for args in ["-p", "corp"], ["exec", "--profile=corp", "hi"]:
        assert "model_provider in ~/.codex-work/corp.config.toml" in strict.refusal("codex", *args)
    assert strict.given("codex", "-p", "fast") == "work"
    assert strict.given("codex", "-p", "corp", "-c", "model_provider=openai") == "work"


@pytest.mark.parametrize(
    ("provider", "file", "later"),
    [
        ("claude", "settings.json", json.dumps({"apiKeyHelper": f"echo {SECRET}"})),
        ("claude", "settings.json", json.dumps({"env": {"CLAUDE_CODE_OAUTH_TOKEN": SECRET}})),
        ("codex", "config.toml", 'model_provider = "corp"\n'),
    ],
)
def test_shared_settings_that_gain_a_key_are_refused(fake, provider, file, later):
    source = fake.dir(provider, "main") / file
    source.write_text("{}" if provider == "claude" else "")
    fake.ctl("add", provider, "client", "--no-login", "--share", "settings")
    fake.ctl("bind", "client", "--strict")
    assert fake.given(provider) == "client"
    source.write_text(later)
    refusal = fake.refusal(provider)
    assert f"~/.{provider}/{file}" in refusal and SECRET not in refusal


def test_a_codex_login_that_was_replaced_is_refused_at_the_very_next_launch(strict):
    strict.read_limits()
    strict.sign_in("codex", "work", login="stray")
    assert "another login (stray@example.test" in strict.refusal(*HEADLESS["codex"], "hello")
    assert not strict.mock["codex"].turns


@pytest.mark.parametrize("renamed", ["clients/acme", "clients"])
def test_a_renamed_directory_is_refused_with_the_line_that_fixes_it(fake, renamed):
    (fake.home / "clients/acme/src").mkdir(parents=True)
    fake.ctl("bind", "work", "~/clients/acme", "--strict")
    (fake.home / renamed).rename(fake.home / "new name")
    (inside,) = (fake.home / "new name").rglob("src")
    line = re.search(r"run: (ctl bind .*) \(", fake.refusal("claude", cwd=inside))[1]
    fake.ctl(*shlex.split(line)[1:])
    assert fake.given("claude", cwd=inside) == fake.given("codex", cwd=inside) == "work"
    (binding,) = fake.json("bind")["bindings"]
    assert (binding["dir"], binding["strict"]) == (str(inside.parent), True)


def test_a_new_directory_is_not_taken_for_a_deleted_one(fake):
    (fake.home / "old").mkdir()
    fake.ctl("bind", "work", "~/old")
    (fake.home / "old").rmdir()
    (fake.home / "new").mkdir()  # Many file systems give it the same inode.
    assert fake.given("claude", cwd=fake.home / "new") == "main"


def test_a_config_dir_with_an_unexpanded_tilde_is_refused(fake, provider):
    refusal = fake.refusal(provider, env={VARIABLE[provider]: f"~/.{provider}-work"})
    assert "$HOME" in refusal and not (fake.project / "~").exists()


def test_a_key_leaves_the_launch_in_the_dir_of_its_default(fake, provider):
    """If the CLI turns the key down, it is that login which pays."""
    fake.ctl("default", "work")
    assert fake.given(*HEADLESS[provider], env={KEY[provider]: SECRET}) == "work"


def test_no_screen_names_the_account_while_a_projects_key_pays(world):
    world.ctl("pool", "team", "work", "spare", "--mode", "auto")
    world.ctl("bind", "work")
    write_project_settings(world, {"env": {"ANTHROPIC_AUTH_TOKEN": SECRET}})
    cause = "ANTHROPIC_AUTH_TOKEN in ~/project/.claude/settings.json"
    terminal = world.open("claude")
    assert world.say(terminal, "claude", "hello there").account == SECRET
    which, launch, (event,) = world.json("which", "claude"), world.launch(), world.events("launch")
    assert [each["account"] for each in (which, launch, event)] == [None] * 3
    assert cause in which["why"] and cause in event["reason"] and not launch["wrapped"]
    assert which["dir"] == str(world.dir("claude", "work")) and world.transcripts("claude", "work")
    assert "on work" not in terminal.text
    assert world.ctl("statusline", "--format", "plain").startswith("claude no account")
    world.ctl("switch", "spare", status=1)


def test_run_keeps_a_strict_rule_for_a_bundled_cli(strict, provider):
    refusal = strict.refusal("ctl", "run", "spare", *SDK_JOB, provider)
    assert "only work is allowed" in refusal and not strict.mock[provider].turns


@pytest.mark.parametrize("command", [["exec"], ["run", "team"]], ids=["exec", "run"])
def test_run_and_exec_drop_keys_fall_back_and_are_recorded(world, provider, command):
    world.ctl("pool", "team", "work", "spare", "--mode", "auto")
    world.ctl("bind", "work")
    world.mock[provider].accounts["work"].mode = "limit"
    world.read_limits()
    done = world.run("ctl", *command, *SDK_JOB, provider, env={KEY[provider]: SECRET})
    assert done.stdout == "answered by spare\n" and f"ignoring {KEY[provider]}" in done.stderr
    (event,) = [each for each in world.events("exec") if each["provider"] == provider]
    assert event["account"] == "spare" and "node" in event["reason"]


def test_exec_is_refused_where_a_projects_key_would_pay(strict):
    write_project_settings(strict, {"apiKeyHelper": f"echo {SECRET}"})
    assert "apiKeyHelper" in strict.refusal("ctl", "exec", "true")


def test_a_script_under_exec_gets_the_account_of_each_directory(fake):
    fake.ctl("bind", "work")
    seen = fake.report("ctl", "exec", "sh", "-c", "cd .. && claude")["env"]
    assert VARIABLE["claude"] not in seen
    assert fake.report("ctl", "exec", "--", "claude", "--help")["args"] == ["--help"]
    assert fake.run("ctl", "exec", "sh", "-c", "exit 3").returncode == 3
    assert fake.run("ctl", "exec", "no-such-program").returncode == 127


def test_a_job_that_a_launch_left_in_the_background_keeps_its_account(fake):
    fake.ctl("bind", "work")
    terminal = {"TMUX": "/socket,1,0"}
    left = fake.report("claude", env=terminal | {"TURNOUT_ACCOUNT": "spare"})["env"]
    assert fake.given("claude", env=left) == "spare"
    assert fake.given("claude", env=left | {"TMUX": "/other,2,0"}) == "work"


def test_a_pools_name_works_in_a_binding_and_a_default(fake):
    fake.ctl("pool", "team", "work", "spare")
    fake.ctl("default", "TEAM")
    assert fake.given("claude") == fake.given("codex") == "work"
    assert [each["name"] for each in fake.json("list")["accounts"] if each["default"]] == [
        "work"
    ] * 2
    fake.ctl("default", "team", "--unset")
    fake.ctl("bind", "team", "--strict")
    assert fake.given("claude", env={"TURNOUT_ACCOUNT": "spare"}) == "spare"
    assert "only pool team is allowed" in fake.refusal("claude", env={"TURNOUT_ACCOUNT": "main"})
    fake.ctl("pool", "team", "spare", "work")
    assert fake.given("codex") == "spare"
    assert "which is no" not in fake.run("ctl", "doctor").stdout
    assert "the binding of" in fake.ctl("pool", "team", "--delete", status=1)


def test_a_strictly_bound_pool_still_fails_over_within_itself(world, provider):
    world.ctl("pool", "team", "work", "spare", "--mode", "auto")
    world.ctl("bind", "team", "--strict")
    world.mock[provider].accounts["work"].after_tool = "limit"
    assert world.ask(provider, "RUN:true").stdout == "answered by spare\n"


def mismatches(world):
    told = json.loads(world.run("ctl", "doctor", "--json").stdout)["checks"]
    explained = [check for check in told if check["name"] == "mismatch"]
    assert len(explained) == len(world.events("mismatch")) and all(c["remedy"] for c in explained)
    return [check["detail"] for check in explained]


def test_a_key_that_turnout_could_not_see_is_reported_from_the_transcript(strict, provider):
    strict.read_limits()  # Only a probe tells that a Codex account holds a login, and no key.
    real = (strict.bin / provider).resolve()
    (strict.bin / provider).unlink()
    wrapper = f'#!/bin/sh\n[ -e key ] && export {KEY[provider]}={SECRET}\nexec {real} "$@"\n'
    (strict.bin / provider).write_text(wrapper)
    (strict.bin / provider).chmod(0o755)
    (strict.project / "key").touch()
    assert strict.answered_by(provider) == f"key:{SECRET}"
    eventually(lambda: strict.events("mismatch"), 20)
    (strict.project / "key").unlink()
    resume = ["--continue", "more"] if provider == "claude" else ["resume", "--last", "more"]
    assert strict.answered_by(provider, *resume) == "work"
    eventually(lambda: not strict.launches())
    (detail,) = mismatches(strict)
    assert "an API key paid" in detail and "not the login of work" in detail


def test_a_session_that_ran_past_the_shims_on_another_credential_is_reported(world, provider):
    past_the_shim = [world.bin / provider, *HEADLESS[provider][1:], "hello"]
    work = {VARIABLE[provider]: world.dir(provider, "work")}
    world.read_limits()
    world.run(*past_the_shim)  # Nothing is bound yet.
    world.ctl("bind", "work")
    world.run(*past_the_shim, env=work)
    world.run("ctl", "run", "spare", *past_the_shim)
    assert len(world.mock[provider].turns) >= 3 and mismatches(world) == []
    world.run(*past_the_shim)
    world.run(*past_the_shim, env=work | {KEY[provider]: SECRET})
    found = mismatches(world)
    assert len(found) == 2 and mismatches(world) == found
    assert "ran on main outside turnout's shims, where work is bound to ~/project" in found[0]
    assert "used an API key" in found[1]
