"""enable, disable, env and completion, with the real shells."""

import os
import re
import sys

import pytest

from controld.ctl import parsing, scripts
from tests.rig.shell import SHELLS, add_to_rc, enable
from tests.rig.world import PROMPT, World

ODD_HOME = 'o\'dd "h$ome" `x` дом'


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
    bare.ctl("enable")
    once = snapshot(bare.home)
    assert (
        re.match(r"PATH=.*/turnout/shims:", bare.ctl("env", "--cron"))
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


@pytest.mark.parametrize("shell", SHELLS)
def test_enable_and_doctor_report_what_the_shell_does_in_a_bound_directory(fake, shell):
    fake.ctl("bind", "work")
    said = enable(fake, shell)
    assert f"a new {shell} runs the shim" in said
    assert f"a new {shell} in ~/project exports CODEX_HOME=~/.codex-work" in said
    assert said.splitlines()[-1].startswith("Next, open a new terminal") and "PATH=" not in said
    export = "set -gx CODEX_HOME " if shell == "fish" else "export CODEX_HOME="
    add_to_rc(fake, shell, f"{export}$HOME/.codex-spare")
    done = fake.run("ctl", "doctor")
    assert done.returncode == 1 and "CODEX_HOME is ~/.codex-spare, so SDKs" in done.stdout


def test_enable_claims_no_success_where_the_shell_never_reaches_its_block(fake):
    add_to_rc(fake, "bash", "return")
    said = fake.ctl("enable")  # The calling shell has the shims on its PATH.
    assert f"a new bash finds {fake.bin}/claude, not the shim" in said
    assert said.splitlines()[-1].startswith("Next, fix the fault")


@pytest.mark.needs("zsh")
def test_enable_finds_the_files_of_a_zsh_whose_zshenv_moves_them(fake):
    (fake.home / "zsh").mkdir()
    (fake.home / ".zshenv").write_text("ZDOTDIR=~/zsh\n")
    (fake.home / "zsh/.zshrc").write_text(f"PATH={fake.bin}:$PATH\n")
    said = enable(fake, "zsh")
    assert "~/zsh/.zshrc" in said and "FAULT" not in said and not (fake.home / ".zshrc").exists()


def test_doctor_gives_the_editors_line_only_where_it_is_needed(fake):
    assert "VS Code" not in fake.run("ctl", "doctor").stdout
    (fake.home / ".vscode/extensions/anthropic.claude-code-2.1.0").mkdir(parents=True)
    line = fake.ctl("env", "--editor").strip()
    assert line in fake.run("ctl", "doctor").stdout
    (fake.home / ".config/Code/User").mkdir(parents=True)
    (fake.home / ".config/Code/User/settings.json").write_text(f"{{{line}}}")
    assert "VS Code" not in fake.run("ctl", "doctor").stdout


def test_the_shims_name_a_python_that_outlives_a_homebrew_upgrade(tmp_path):
    python = tmp_path / "Cellar/python@3.13/3.13.1_1/bin/python3.13"
    python.parent.mkdir(parents=True)
    python.touch()
    assert scripts.lasting_path(str(python)) == str(python)
    (tmp_path / "opt").mkdir()
    (tmp_path / "opt/python@3.13").symlink_to(python.parent.parent)
    assert scripts.lasting_path(str(python)) == f"{tmp_path}/opt/python@3.13/bin/python3.13"
