"""Each way to start a real CLI, in a bound, a strictly bound and an unbound directory.

Every way runs with TURNOUT_FULL=1. Otherwise zsh and fish meet only mise, the hardest of the tools.
"""

import os
import shlex
import sys

import pytest

from tests.rig import cron
from tests.rig.shell import Shell, add_to_rc, enable
from tests.rig.tmux import Tmux
from tests.rig.world import HEADLESS, PROVIDERS, RIG

# The unbound one is last, so that it shows an account that was left behind.
ACCOUNTS = {"bound": "work", "strict": "spare", "unbound": "main"}
PROGRAMS = {
    "python-sdk": [sys.executable, RIG / "sdks/job.py"],
    "typescript-sdk": ["node", RIG / "sdks/job.mjs"],
    "acp-adapter": [sys.executable, RIG / "sdks/editor.py"],
}
FULL = pytest.mark.skipif(not os.environ.get("TURNOUT_FULL"), reason="needs TURNOUT_FULL=1")


@pytest.fixture
def home(world):
    for directory in ACCOUNTS:
        (world.home / directory).mkdir()
    world.ctl("bind", "work", "~/bound")
    world.ctl("bind", "spare", "~/strict", "--strict")
    return world


def plain(provider):
    return shlex.join([*HEADLESS[provider], "hello"])


def bundling(program, provider):
    return shlex.join(map(str, [*PROGRAMS[program], provider]))


def payers(world, provider):
    """The accounts that the mock has seen since the last call."""
    turns = world.mock[provider].turns
    seen = {turn.account for turn in turns}
    turns.clear()
    return seen


def check_each_directory(shell, provider, command):
    for directory, account in ACCOUNTS.items():
        said = shell.run(f"cd ~/{directory} && {command}")
        assert f"answered by {account}" in said and payers(shell.world, provider) == {account}, said


def push_real_clis_first(world, shell, tool):
    """As each tool does for a node that has the CLIs installed by npm."""
    if tool == "mise":
        (world.home / ".config/mise").mkdir(parents=True)
        config = f'[tools]\nnode = "path:{world.root}"\n[settings]\noffline = true\n'
        (world.home / ".config/mise/config.toml").write_text(config)
    if tool == "direnv":
        (world.home / ".envrc").write_text(f"PATH_add {world.bin}\n")
        world.run("direnv", "allow", world.home)
    if tool in ("mise", "direnv"):
        hook = f"mise activate {shell}" if tool == "mise" else f"direnv hook {shell}"
        add_to_rc(world, shell, f"{hook} | source" if shell == "fish" else f'eval "$({hook})"')
    if tool == "nvm":
        use = {
            "bash": f'cd() {{ builtin cd "$@" && PATH={world.bin}:$PATH; }}',
            "zsh": f"use() {{ PATH={world.bin}:$PATH; }}; chpwd_functions+=(use)",
            "fish": f"function use --on-variable PWD; set -gx PATH {world.bin} $PATH; end",
        }
        add_to_rc(world, shell, use[shell])


def shell_with_tool(shell, tool):
    marks = [pytest.mark.needs(shell, *({tool} & {"mise", "direnv"}))]
    if shell != "bash" and tool != "mise":
        marks.append(FULL)
    return pytest.param(shell, tool, marks=marks)


@pytest.mark.parametrize(
    ("name", "tool"),
    [
        shell_with_tool(shell, tool)
        for shell in ("bash", "zsh", "fish")
        for tool in ("plain", "mise", "direnv", "nvm")
    ],
)
def test_a_shell(home, name, tool):
    push_real_clis_first(home, name, tool)
    assert "FAULT" not in enable(home, name)
    shell = Shell(home, name, cwd=home.home)
    path = shell.environment("cd project")["PATH"].split(":")
    assert (path.count(str(home.bin)) > 1 or tool == "mise") == (tool != "plain")
    for provider in PROVIDERS:
        check_each_directory(shell, provider, plain(provider))
    # The exported dirs alone would give the right accounts. These show that the shims ran.
    assert [event["account"] for event in home.events("launch")] == [*ACCOUNTS.values()] * 2


def test_an_alias_that_goes_past_the_shim(home, provider):
    add_to_rc(home, "bash", f"alias {provider}={home.bin / provider}")
    assert "an alias goes past the shim" in enable(home, "bash")
    check_each_directory(Shell(home, "bash"), provider, plain(provider))


@pytest.mark.needs("tmux")
def test_a_tmux_pane_whose_server_began_in_a_bound_directory(home):
    enable(home, "bash")
    home.env = Shell(home, "bash").environment("cd ~/strict")
    tmux = Tmux(home)
    tmux("new-window", "bash")
    pane = Shell(home, "bash", tmux)
    for provider in PROVIDERS:
        check_each_directory(pane, provider, plain(provider))


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_that_bundles_the_cli(home, program, provider):
    enable(home, "bash")
    check_each_directory(Shell(home, "bash"), provider, bundling(program, provider))


def test_a_bundled_cli_does_not_start_where_a_launch_would_be_refused(home, provider):
    other = next(name for name in PROVIDERS if name != provider)
    home.ctl("bind", f"{other}:work", "--strict")
    enable(home, "bash")
    shell = Shell(home, "bash")
    shell.terminal.expect("account is allowed here")
    job = bundling("typescript-sdk", provider)
    error = {"claude": "Not logged in", "codex": "refused by turnout"}[provider]
    for command in job, f"ANTHROPIC_API_KEY=made-up CODEX_API_KEY=made-up ctl exec {job}":
        assert error in shell.run(command) and not payers(home, provider)


@cron.needs_cron
@pytest.mark.parametrize("program", ["shim", "typescript-sdk"])
def test_cron(home, program):
    commands = [
        plain(provider) if program == "shim" else f"ctl exec {bundling(program, provider)}"
        for provider in PROVIDERS
    ]
    script = [f"cd ~/{directory} && {command}" for command in commands for directory in ACCOUNTS]
    answers = [f"answered by {account}" for account in ACCOUNTS.values()]
    assert cron.run_job(home, "\n".join(script)).splitlines() == answers * 2
