"""The shell hook, in real interactive shells."""

import json
import re
import signal

import pytest

from shim import marks
from tests.rig.shell import SHELLS, Shell, add_to_rc, enable
from tests.rig.terminal import eventually
from tests.rig.tmux import Tmux
from tests.rig.world import PROVIDERS, VARIABLE, World

CLAUDE, CODEX = VARIABLE["claude"], VARIABLE["codex"]
EXPORTED = re.compile("TURNOUT_|CLAUDE_|CODEX_(HOME|PATH)")


@pytest.fixture(params=SHELLS)
def name(request):
    return request.param


# For what the daemon decides, which is the same for every shell.
in_bash = pytest.mark.parametrize("name", ["bash"])


@pytest.fixture
def shell(fake, name):
    """In the home, with the project bound to work."""
    fake.ctl("bind", "work")
    enable(fake, name)
    return Shell(fake, name, cwd=fake.home)


def accounts(env):
    """For each provider, the account that a bundled CLI would run on."""
    return [env.get(VARIABLE[each], "-main").rpartition("-")[2] for each in PROVIDERS]


def exports(world, env):
    return {key for key in env.keys() - world.env.keys() if EXPORTED.match(key)}


def export(shell, variable, value):
    word = shell.quote(value)
    return f"set -gx {variable} {word}" if shell.name == "fish" else f"export {variable}={word}"


def shim_sees(shell, command="claude"):
    return json.loads(shell.run(command).splitlines()[-1])["env"]


def test_the_accounts_follow_a_cd_on_the_same_line(fake, shell):
    outside = shell.environment()
    assert accounts(outside) == ["main", "main"]
    assert outside["CLAUDE_CODE_EXECUTABLE"] == str(fake.shims / "claude")
    assert outside["CODEX_PATH"] == str(fake.shims / "codex")
    assert accounts(shell.environment("cd project")) == ["work", "work"]
    assert exports(fake, shell.environment("cd ..")) == exports(fake, outside)
    assert accounts(shell.environment("pushd project")) == ["work", "work"]
    assert accounts(shell.environment("popd")) == ["main", "main"]


def test_a_change_of_the_config_is_noticed_at_the_next_prompt(fake, shell):
    shell.run("cd project")
    shell.run("ctl bind codex:spare")
    assert accounts(shell.environment()) == ["work", "spare"]
    shell.run("ctl unbind; ctl default spare")
    assert accounts(shell.environment()) == ["spare", "spare"]
    shell.run("ctl bind work ~/project")  # With no binding, the hook had stopped asking at a cd.
    assert accounts(shell.environment()) == ["work", "work"]


def test_a_quiet_prompt_starts_no_process(fake, shell):
    script = fake.shims.parent / "shell-exports"
    asked = fake.root / "asked"
    script.write_text(script.read_text().replace("\nmain(", f"\nopen('{asked}', 'w')\nmain("))

    def asks(line):
        shell.run("true")
        asked.unlink(missing_ok=True)
        shell.run(line)
        shell.run("true")
        return asked.exists()

    eventually(lambda: not asks("true"))  # The config is watched closely for its first second.
    assert not asks("true") and asks("cd project")
    with fake.config.open("r+") as config:  # In place, as some editors save.
        text = config.read().replace('claude = "work"', 'claude = "main"')
        config.seek(0)
        config.write(text)
    shell.run("true")
    assert accounts(shell.environment()) == ["main", "work"]


def test_what_the_hook_set_is_never_taken_for_a_choice(fake, shell):
    shell.run("cd project")
    assert CLAUDE not in shim_sees(shell, "sh -c 'cd .. && claude'")
    assert accounts(shell.environment(f"{shell.name} -c 'cd ..'")) == ["work", "work"]
    inherited = shell.environment()
    assert fake.json("which", "claude", env=inherited)["origin"] == "directory"
    new = Shell(fake, shell.name, env=inherited, cwd=fake.home)
    assert accounts(new.environment()) == ["main", "main"]


@in_bash
def test_an_alias_with_the_hooks_own_value_counts_as_the_binding(fake, shell):
    """The two cannot be told apart, which is why the docs point to TURNOUT_ACCOUNT."""
    shell.run("cd project")
    for account, origin in ("work", "directory"), ("spare", "environment"):
        told = shell.run(f"env {CLAUDE}={fake.dir('claude', account)} ctl which claude --json")
        assert (json.loads(told)["account"], json.loads(told)["origin"]) == (account, origin)


def test_what_the_user_exported_is_left_alone(fake, shell):
    shell.run("cd project")
    shell.run(export(shell, CLAUDE, fake.dir("claude", "spare")))
    shell.run(export(shell, "CODEX_PATH", "/mine"))
    env = shell.environment("cd ..")
    assert accounts(env) == ["spare", "main"] and env["CODEX_PATH"] == "/mine"
    shell.run(export(shell, CLAUDE, fake.dir("claude", "work")))
    assert accounts(shell.environment()) == ["work", "main"]


def test_a_variable_that_is_set_only_around_a_cd_leaves_no_account_behind(fake, shell):
    spare = shell.quote(fake.dir("claude", "spare"))
    function = f"go() {{ local -x {CLAUDE}={spare}; cd ~; }}"
    if shell.name == "fish":
        function = f"function go; set -lx {CLAUDE} {spare}; cd ~; end"
    shell.run(f"{function}; cd project")
    shell.run("go")
    assert accounts(shell.environment()) == ["main", "main"]


@in_bash
def test_an_exported_cd_works_in_scripts(fake, name):
    add_to_rc(fake, name, 'cd() { builtin cd "$@" && echo theirs; }; export -f cd')
    enable(fake, name)
    shell = Shell(fake, name, cwd=fake.home)
    script = "export -f pushd; bash -c 'cd /usr && pushd /etc >/dev/null && pwd'"
    assert shell.run(script) == "theirs\n/etc\n"


@in_bash
def test_an_open_shell_finds_the_shim_again_after_a_time_without_it(fake, shell):
    for line in "ctl disable", "claude", "ctl enable":
        shell.run(line)
    assert "TURNOUT_LAUNCH" in shim_sees(shell)


def test_a_refusal_is_said_once_and_stops_a_bundled_cli(fake, shell):
    fake.ctl("bind", "claude:spare", "--strict", fake.root)
    (fake.root / "tmp/below").mkdir()
    shell.terminal.press(f"cd {fake.root}/tmp\r")
    assert shell.environment()[CODEX] == marks.BLOCKED
    assert "turnout" not in shell.run("cd below")
    assert shell.terminal.text.count("turnout: no Codex account is allowed here") == 1
    assert CODEX not in shim_sees(shell, "env TURNOUT_OFF=1 codex")
    fake.ctl("unbind", fake.root)
    assert accounts(shell.environment("cd ~")) == ["main", "main"]


@in_bash
def test_a_broken_config_leaves_no_account_behind(fake, shell):
    shell.run("cd project")
    sound = fake.config.read_text()
    fake.config.write_text("[[")
    assert shell.environment("cd ..")[CLAUDE] == marks.BLOCKED
    fake.config.write_text(sound)
    shell.run("true")
    assert accounts(shell.environment()) == ["main", "main"]


def test_a_key_that_a_bundled_cli_would_use_is_named(fake, shell):
    shell.run("cd project")
    shell.run(export(shell, "ANTHROPIC_API_KEY", "made-up"))
    shell.terminal.expect("would use ANTHROPIC_API_KEY here, and not work")
    assert shell.environment()["ANTHROPIC_API_KEY"] == "made-up"


@pytest.mark.parametrize("command", ["ctl disable", "ctl enable --no-shell-hook"])
def test_turning_it_off_takes_the_exports_back_in_an_open_shell(fake, shell, command):
    shell.run("cd project")
    shell.run(command)
    assert exports(fake, shell.environment()) == set()
    assert exports(fake, Shell(fake, shell.name).environment()) == set()


@in_bash
def test_with_one_account_it_exports_nothing(bare, name):
    bare.enable().stand_in().ctl("bind", "main")
    enable(bare, name)
    assert exports(bare, Shell(bare, name).environment()) == set()


def test_it_sets_nothing_in_a_script_a_launch_or_ctl_run(fake, shell):
    show = f"{shell.name} -ic 'cd ~/project; printenv {CLAUDE}'"
    assert fake.run(shell.name, "-lc", f"cd ~/project; printenv {CLAUDE}").stdout == ""
    assert shell.run(f"ctl run spare {show}").endswith("/.claude-spare\n")
    assert ".claude-" not in shell.run(f"ctl exec {show}")
    tool = fake.report(fake.shims / "claude", env={"TURNOUT_ACCOUNT": "spare"})["env"]
    assert accounts(Shell(fake, shell.name, env=tool).environment("cd ."))[0] == "spare"


@in_bash
def test_a_cd_does_not_hang_on_a_stopped_daemon(fake, shell):
    shell.run("true")
    (daemon,) = fake.daemons()
    daemon.send_signal(signal.SIGSTOP)
    assert accounts(shell.environment("cd project")) == ["work", "work"]


def test_odd_names_and_paths_stay_text(name):
    world = World(home='o\'dd "h$ome" `touch hit` @SHIMS@ \\ дом').stand_in()
    try:
        directory = world.home / "it's $(touch hit)\n;touch hit;\\"
        config_dir = world.home / "a'\"$(touch hit)\ntouch hit\\'"
        directory.mkdir()
        world.sign_in("claude", "main")
        world.mock["claude"].sign_in(config_dir, "odd")
        enable(world, name)
        world.ctl("add", "claude", "$(touch hit)'", "--dir", config_dir, "--no-login")
        world.ctl("bind", "$(", directory, "--strict")
        (world.project / "link").symlink_to(directory)
        shell = Shell(world, name)
        assert shell.environment("cd link")[CLAUDE] == str(config_dir)
        assert CLAUDE not in shell.environment("cd ~/project")
        assert not list(world.root.rglob("hit"))
    finally:
        world.close()


def test_the_shims_stay_first_whatever_a_later_hook_does(fake, name):
    enable(fake, name)
    push = f"set -gx PATH {fake.bin} $PATH" if name == "fish" else f"PATH={fake.bin}:$PATH"
    later = {
        "bash": f'push() {{ {push}; }}; PROMPT_COMMAND="${{PROMPT_COMMAND:-:}};push"',
        "zsh": f"push() {{ {push}; }}; precmd_functions+=(push); chpwd_functions+=(push)",
        "fish": f"function push --on-event fish_prompt --on-variable PWD; {push}; end",
    }
    add_to_rc(fake, name, later[name])
    shell = Shell(fake, name)
    for line in "true", "cd ..":
        path = shell.environment(line)["PATH"].split(":")
        assert path[:2] == [str(fake.shims), str(fake.bin)]


@pytest.mark.parametrize("when", ["before", "after"])
def test_bash_keeps_another_tools_cd_and_the_last_status(fake, when):
    fake.ctl("bind", "work")
    theirs = "cd() { builtin cd \"$@\" && echo theirs; }; PROMPT_COMMAND+=('seen=$?')"
    if when == "after":
        enable(fake, "bash")
    add_to_rc(fake, "bash", f"set -u; {theirs}")
    if when == "before":
        enable(fake, "bash")
    shell = Shell(fake, "bash", cwd=fake.home)
    assert shell.run(f"cd project; printenv {CLAUDE}") == f"theirs\n{fake.dir('claude', 'work')}\n"
    assert shell.run("cd nowhere 2>/dev/null; echo $?") == "1\n"
    shell.terminal.press("(exit 7)\r")
    assert shell.run("echo $? $seen") == "7 7\n"


@pytest.mark.needs("direnv")
def test_direnv_may_choose_an_account_and_leaves_none_behind(fake, name):
    fake.ctl("bind", "work")
    (fake.project / ".envrc").write_text(f"export {CLAUDE}={fake.dir('claude', 'spare')}\n")
    fake.run("direnv", "allow")
    hook = "direnv hook fish | source" if name == "fish" else f'eval "$(direnv hook {name})"'
    add_to_rc(fake, name, hook)
    enable(fake, name)
    shell = Shell(fake, name, cwd=fake.home)
    shell.run("cd project")
    assert accounts(shell.environment()) == ["spare", "work"]
    shell.run("cd ..")
    assert accounts(shell.environment()) == ["main", "main"]


@pytest.mark.needs("tmux")
@in_bash
@pytest.mark.parametrize("started_by", ["a shell", "a launch"])
def test_a_tmux_server_hands_no_old_account_to_a_new_session(fake, shell, started_by):
    if started_by == "a shell":
        fake.ctl("bind", "spare", fake.bin)
        env = shell.environment(f"cd {fake.bin}")
    else:
        env = fake.report(fake.shims / "claude", env={"TURNOUT_ACCOUNT": "spare"})["env"]
    assert accounts(env)[0] == "spare"
    fake.env = env | {"SHELL": "/bin/bash"}
    tmux = Tmux(fake)  # Its first pane has no hook, so only the shim can put things right.
    assert accounts(shim_sees(Shell(fake, "bash", tmux), fake.shims / "claude"))[0] == "work"
    tmux("new-window", "-c", fake.home, shell.name)
    pane = Shell(fake, shell.name, tmux)
    assert accounts(pane.environment()) == ["main", "main"]
    assert CLAUDE not in shim_sees(pane)
