"""enable, disable, env and completion, with the real shells."""

import os
import re
import sys

import pytest

from controld.ctl import parsing
from tests.rig.world import PROMPT, World

ODD_HOME = 'o\'dd "h$ome" `x` дом'
SHELLS = [pytest.param(shell, marks=pytest.mark.needs(shell)) for shell in ("bash", "zsh", "fish")]


@pytest.fixture
def odd():
    world = World(home=ODD_HOME)
    yield world.stand_in()
    world.close()


def snapshot(home):
    paths = [
        path
        for path in home.rglob("*")
        if not re.search(r"/(\.local|\.config/turnout)|/\.config$", str(path))
    ]
    return {
        path: (path.is_symlink(), path.lstat().st_mode, path.is_file() and path.read_bytes())
        for path in paths
    }


def test_enable_repeats_and_disable_leaves_the_files_as_they_were(bare):
    (dotfiles := bare.home / "dotfiles").mkdir()
    (dotfiles / "bashrc").write_bytes(b"# caf\xe9\r\nalias l=ls")
    (bare.home / ".bashrc").symlink_to("dotfiles/bashrc")
    (bare.home / ".bash_profile").write_text("")
    os.link(bare.home / ".bash_profile", dotfiles / "profile")
    before = snapshot(bare.home)
    said = bare.ctl("enable")
    once = snapshot(bare.home)
    assert (
        re.search(r"^PATH=.*/turnout/shims:", said, re.MULTILINE)
        and b"turnout" in (dotfiles / "profile").read_bytes()
    )
    bare.ctl("enable")
    assert snapshot(bare.home) == once != before
    bare.ctl("disable", "codex")
    assert snapshot(bare.home) == once and os.listdir(bare.home / ".local/share/turnout/shims") == [
        "claude"
    ]
    for _ in range(2):
        bare.ctl("disable")
        assert snapshot(bare.home) == before and not (bare.home / ".local/share/turnout").exists()


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize("flags", ["-ic", "-lc", "-lic", "-c"])
def test_the_shims_come_first_and_once(odd, shell, flags):
    shims = odd.home / ".local/share/turnout/shims"
    pushed = f"set -gx PATH {odd.bin} $PATH\n" if shell == "fish" else f"PATH={odd.bin}:$PATH\n"
    for name in {
        "bash": [".bashrc", ".profile"],
        "zsh": [".zprofile", ".zshrc"],
        "fish": [".config/fish/config.fish"],
    }[shell]:
        (odd.home / name).parent.mkdir(parents=True, exist_ok=True)
        (odd.home / name).write_text(pushed)
    odd.ctl("enable")
    # `bash -c` reads no file, so it has what its parent had.
    inherited = (
        f"{shims}:{odd.env['PATH']}"
        if (shell, flags) == ("bash", "-c")
        else f"{odd.env['PATH']}:{shims}:{shims}"
    )
    path = (
        odd.run(
            shell,
            flags,
            f"{shell} {flags} 'printenv PATH'",
            env={"PATH": inherited},
            start_new_session=True,
        )
        .stdout.split("\n")[-2]
        .split(":")
    )
    assert path[0] == str(shims) and path.count(str(shims)) == 1 and "" not in path


@pytest.mark.parametrize("shell", SHELLS)
def test_env_and_a_launch_in_an_odd_home(odd, shell):
    odd.ctl("enable", "--no-modify-path")
    odd.ctl("add", "claude", "wörk $x", "--no-login")
    odd.ctl("bind", "WÖ")
    loading = "ctl env | source" if shell == "fish" else 'eval "$(ctl env)"'
    assert (
        odd.report(shell, "-c", f"{loading}; claude")["env"]["CLAUDE_CONFIG_DIR"]
        == f"{odd.home}/.claude-wörk $x"
    )


@pytest.mark.parametrize("shell", SHELLS)
def test_completion_offers_names_and_runs_none(fake, shell):
    fake.ctl("add", "claude", "z $(touch hit)", "--no-login")
    setup = {
        "bash": 'eval "$(ctl completion bash)"',
        "zsh": 'autoload -U compinit; compinit -u; eval "$(ctl completion zsh)"',
        "fish": "ctl completion fish | source",
    }[shell]
    terminal = fake.terminal(
        *{"bash": ["bash", "--norc"], "zsh": ["zsh", "-f"], "fish": ["fish", "-N"]}[shell],
        env={"PS1": PROMPT},
    )
    terminal.enter(f"{setup}; echo rea''dy")
    terminal.expect("ready")
    terminal.press("ctl defa\t")
    terminal.expect("ctl default")
    terminal.press("z\t")
    terminal.expect("hit")
    terminal.press("\r")
    terminal.expect(re.escape("claude: z $(touch hit)"))
    assert not (fake.project / "hit").exists()


def test_every_command_has_help_and_a_wrong_call_is_status_2(bare):
    commands = re.findall(r"^    (\w+)", bare.ctl("--help"), re.MULTILINE)
    assert commands == list(parsing.COMMANDS)
    for command in commands:
        assert bare.ctl(command, "--help").startswith(f"usage: ctl {command}")
    assert 'did you mean "list"' in bare.ctl("lsit", status=2)
    assert bare.ctl("bind", "--nonsense", status=2).startswith("turnout: ")


def test_help_and_completion_use_the_name_that_was_called(bare):
    turnout = f"{os.path.dirname(sys.executable)}/turnout"
    for call in ["--help"], ["env", "--help"], ["completion", "bash"], ["lsit"]:
        done = bare.run(turnout, *call)
        said = done.stdout + done.stderr
        assert "turnout " in said and not re.search(r"\bctl (env|completion|--help|shows)", said)
