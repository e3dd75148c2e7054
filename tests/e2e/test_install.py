"""Installing from a wheel and from a git URL, outside the checkout, and following the README."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rig.terminal import eventually
from tests.rig.world import PROMPT, PROVIDERS, REPOSITORY

TOOLS = Path(sys.executable).parent
OFFLINE = {"PIP_NO_INDEX": 1, "UV_PYTHON": sys._base_executable}
OFFLINE |= dict.fromkeys(["UV_FIND_LINKS", "PIP_FIND_LINKS"], TOOLS.parent / "wheels")


@pytest.fixture
def newcomer(bare):
    """A home with `main` and `work` signed in, the installers, a clone, and no turnout."""
    for name in "ctl", "controld":
        (bare.bin / name).unlink()
    for name in "uv", "pipx":
        (bare.bin / name).symlink_to(TOOLS / name)
    bare.env |= OFFLINE | {"PATH": f"{bare.home}/.local/bin:{bare.env['PATH']}"}
    (bare.root / "uv.toml").write_text("no-index = true\n")
    bare.env["UV_CONFIG_FILE"] = bare.root / "uv.toml"
    (clone := bare.root / "clone").mkdir()
    for name in "pyproject.toml", "README.md", "LICENSE", ".gitignore", "shim", "controld":
        (shutil.copytree if (REPOSITORY / name).is_dir() else shutil.copy)(
            REPOSITORY / name, clone / name
        )
    for provider in PROVIDERS:
        bare.sign_in(provider, "main")
    return bare


@pytest.mark.needs("git")
@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("installer", [["uv", "tool"], ["pipx"]], ids=["uv", "pipx"])
def test_an_installed_turnout_runs_the_main_job(newcomer, installer, source):
    world, clone = newcomer, newcomer.root / "clone"
    if installer == ["pipx"]:
        if Path("/").stat().st_uid:
            pytest.skip("in a user namespace, pipx trusts no directory")
        (world.bin / "uv").unlink()  # Or pipx would leave the work to it.
    if source == "wheel":
        subprocess.run(
            [TOOLS / "hatchling", "build", "-t", "wheel"],
            cwd=clone,
            check=True,
            capture_output=True,
        )
        (package,) = (clone / "dist").iterdir()
    else:
        world.run(
            "sh",
            "-ec",
            "git init; git add .; git -c user.name=x -c user.email=x@example.test commit -m x",
            cwd=clone,
        )
        package = f"git+file://{clone}"
    done = world.run(*installer, "install", package)
    assert done.returncode == 0, done
    shutil.rmtree(clone)
    assert sorted(path.name for path in (world.home / ".local/bin").iterdir()) == [
        "controld",
        "ctl",
        "turnout",
    ]
    world.enable("work").ctl("bind", "work")
    assert [world.answered_by(provider) for provider in PROVIDERS] == ["work", "work"]
    settings = world.dir("claude", "main") / "settings.json"
    settings.write_text('{"statusLine": {"type": "command", "command": "echo my own"}}')
    world.ctl("statusline", "--install")
    shell = world.shell()
    shell.enter('eval "$(ctl env)"; echo "[${CODEX_HOME##*/}]"')
    shell.expect(r"\[.codex-work\]")
    world.run(*installer, "uninstall", "turnout")
    shell.enter('cd ..; echo "[${CODEX_HOME-unset}]"')
    shell.expect(r"\[unset\]")
    assert world.answered_by("claude", env={"TURNOUT_OFF": "1"}) == "main"
    remedy = world.refusal("claude", status=127).partition("to get claude back: ")[2]
    assert world.run("bash", "-c", f"{remedy}claude -p hi").stdout == "answered by main\n"
    status_line = json.loads(settings.read_text())["statusLine"]["command"]
    assert world.run("sh", "-c", status_line).stdout == "my own\n"


def test_an_upgrade_with_a_launch_running(newcomer):
    world, clone = newcomer, newcomer.root / "clone"
    world.run("uv", "tool", "install", clone)
    world.enable("work").ctl("pool", "team", "main", "work")
    terminal = world.open("claude")
    world.say(terminal, "claude", "first words")
    before, (old,) = world.launch(lambda launch: launch["activity"] == "idle"), world.daemons()
    source = clone / "shim/__init__.py"
    source.write_text(re.sub(r'VERSION = ".*"', 'VERSION = "99.0.0"', source.read_text()))
    world.run("uv", "tool", "install", "--reinstall", clone)
    assert "99.0.0" in world.ctl("--version") and world.launch()["id"] == before["id"]
    eventually(lambda: old not in world.daemons())
    assert "now on work" in world.ctl("switch", "work"), world.describe()
    terminal.expect("now on work")


@pytest.mark.xdist_group("login")
@pytest.mark.parametrize(
    "shell", [pytest.param(name, marks=pytest.mark.needs(name)) for name in ("bash", "zsh", "fish")]
)
def test_the_readmes_commands(newcomer, shell):
    """Every `sh` block but the one that runs this suite, typed into the user's shell."""
    blocks = re.findall(r"```sh\n(.*?)```", (REPOSITORY / "README.md").read_text(), re.DOTALL)
    lines = [
        line.partition("  #")[0].strip()
        for block in blocks
        if "bin/check" not in block
        for line in block.splitlines()
    ]
    (newcomer.home / "src/acme").mkdir(parents=True)
    (newcomer.home / ".zshrc").touch()
    env = {"SHELL": shutil.which(shell), "PS1": PROMPT}
    terminal = newcomer.terminal(shell, env=env, cwd=newcomer.root / "clone", size=(400, 200))
    replies = {
        r"\[Y/n\] ?$": "n",
        r"\[y/N\] ?$": "n",
        r'or "none": ?$': "",
        r"Paste code here if prompted > ?$": "work#x",
    }
    for number, line in enumerate(lines):
        if shell == "fish":
            line = line.replace('eval "$(ctl env)"', "ctl env | source")
        terminal.press(f"{line}; echo step-{number}-{'$status' if shell == 'fish' else '$?'}\r")

        def finished(number=number):
            for question, reply in replies.items():
                asked = terminal.text
                if re.search(question, asked):
                    terminal.press(f"{reply}\r")
                    terminal.until(lambda asked=asked: terminal.text != asked)
            return re.search(rf"step-{number}-(\d+)", terminal.text)

        assert terminal.until(finished, 60)[1] == "0", terminal.text
    assert len(lines) > 5 and "answered by work" in terminal.text


def test_the_demo_runs():
    done = subprocess.run(
        [sys.executable, "-m", "tests.rig.demo"], cwd=REPOSITORY, capture_output=True, text=True
    )
    assert done.returncode == 0 and "turnout: switching to spare" in done.stdout, done
