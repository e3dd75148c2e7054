"""Finding the real CLI, and the refusals of a launch."""

import shutil

import pytest

from tests.rig.world import HEADLESS

# Another tool's shim: it runs the first claude on PATH that is not itself, which is ours.
FOREIGN = """#!/bin/sh
[ "$TURNOUT_OFF" ] || echo passed >> "$HOME/passes"
export CLAUDE_CONFIG_DIR=/its/own/idea
IFS=:
for dir in $PATH; do
    if [ -x "$dir/claude" ] && [ "$dir/claude" != "$0" ]; then
        {how} "$dir/claude" --added "$@"
        exit
    fi
done
"""


def foreign_shim(world, how):
    (folder := world.root / "foreign").mkdir()
    (folder / "claude").write_text(FOREIGN.format(how=how))
    (folder / "claude").chmod(0o755)
    return f"{world.shims}:{folder}:{world.env['PATH']}"


@pytest.mark.parametrize("how", ["exec", ""])
def test_another_tools_shim_is_passed_once_and_the_account_holds(fake, how):
    env = {"PATH": foreign_shim(fake, how), "TURNOUT_ACCOUNT": "work"}
    seen = fake.report("claude", "x", env=env)
    assert (seen["args"], seen["env"]["CLAUDE_CONFIG_DIR"]) == (
        ["--added", "x"],
        str(fake.dir("claude", "work")),
    )
    assert (fake.home / "passes").read_text() == "passed\n" and len(fake.events("launch")) == 1
    assert fake.report("claude", "x", env=env | {"TURNOUT_OFF": "1"})["args"] == ["--added", "x"]


@pytest.mark.parametrize("how", ["exec", ""])
@pytest.mark.parametrize("off", [None, "1"])
def test_shims_with_no_cli_behind_them_end(fake, how, off):
    (fake.bin / "claude").unlink()
    assert "only starts turnout's claude again" in fake.refusal(
        "claude", env={"PATH": foreign_shim(fake, how), "TURNOUT_OFF": off}, status=127
    )


def test_copies_and_links_of_our_own_shim_are_skipped(fake):
    for folder in "copy", "link":
        (fake.root / folder).mkdir()
    shutil.copy(fake.shims / "claude", fake.root / "copy")
    (fake.root / "link/claude").symlink_to(fake.shims / "claude")
    assert fake.report(
        "claude", "x", env={"PATH": f"{fake.root}/link:{fake.root}/copy:{fake.env['PATH']}"}
    )["args"] == ["x"]


def test_the_real_cli_may_start_itself_with_another_version_further_on(world):
    (older := world.root / "older").mkdir()
    (older / "claude").write_text("#!/bin/sh\necho older\n")
    (older / "claude").chmod(0o755)
    world.ask(
        "claude",
        "RUN:claude --version > seen",
        "--allowedTools",
        "Bash",
        env={"PATH": f"{world.env['PATH']}:{older}"},
    )
    assert "Claude Code" in (world.project / "seen").read_text()


def test_a_self_update_is_followed_at_once(fake):
    for version in "1", "2":
        (binary := fake.root / version).write_text(
            f"echo version {version}\n"
        )  # No #! line, as a shell allows.
        binary.chmod(0o755)
        (fake.bin / "claude").unlink()
        (fake.bin / "claude").symlink_to(binary)
        assert fake.run("claude").stdout == f"version {version}\n"


@pytest.mark.parametrize("daemon", ["start", "stop"])
def test_crons_bare_environment_finds_the_cli_and_its_node(world, provider, daemon):
    world.ctl("bind", "work")
    world.ctl("daemon", daemon)
    cron = dict.fromkeys(world.env) | world.proxy.env | {"HOME": world.home, "PATH": "/nowhere"}
    assert (
        world.run(world.shims / provider, *HEADLESS[provider][1:], "hi", env=cron).returncode == 0
    )
    assert world.mock[provider].turns[-1].account == "work"


def test_each_refusal_is_one_line_with_cause_and_remedy(fake):
    line = fake.refusal("claude", env={"TURNOUT_ACCOUNT": "wrok"})
    assert (
        line == 'turnout: no Claude account "wrok" (named by TURNOUT_ACCOUNT). '
        "Accounts: main, work, spare.\n"
    )
    assert "no length of time" in fake.refusal("claude", "-p", env={"TURNOUT_WAIT": "soon"})
    assert "TURNOUT_MODE" in fake.refusal("claude", "-p", env={"TURNOUT_MODE": "always"})
    shutil.rmtree(fake.dir("claude", "work"))
    assert "~/.claude-work, is missing" in fake.refusal("claude", env={"TURNOUT_ACCOUNT": "work"})
    (fake.bin / "codex").chmod(0o644)
    assert "chmod +x" in fake.refusal("codex", status=126)
    (fake.bin / "codex").unlink()
    assert "codex is not on PATH. Install it" in fake.refusal("codex", status=127)
    fake.config.write_text("version = 1\n\n[bindings\n")
    assert "line 3" in fake.refusal("claude")
    fake.config.write_text("")
    assert "is empty" in fake.refusal("claude")


def test_a_deleted_working_directory_keeps_its_binding_or_is_refused(fake):
    fake.ctl("bind", "work")
    script = "mkdir gone && cd gone && rmdir ../gone && {} claude"
    assert fake.report("bash", "-c", script.format(""))["env"]["CLAUDE_CONFIG_DIR"].endswith("work")
    assert "directory is gone" in fake.refusal("bash", "-c", script.format("env -u PWD"))


def test_the_editor_launcher_runs_the_binary_that_it_is_given(world):
    world.ctl("bind", "work")
    bundled = world.root / "extension/claude"
    bundled.parent.mkdir()
    (world.bin / "claude").rename(bundled)
    assert (
        world.run(world.shims.parent / "claude-editor", bundled, "-p", "hi").stdout
        == "answered by work\n"
    )
