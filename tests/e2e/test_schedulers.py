"""cron, systemd, launchd and the providers' SDKs."""

import plistlib
import re
import sys

import pytest

from controld.ctl import service
from tests.rig import cron
from tests.rig.terminal import eventually
from tests.rig.world import World

SDKS = {
    "claude": """
import anyio, claude_agent_sdk as sdk
async def main():
    options = sdk.ClaudeAgentOptions(cli_path=sys.argv[1])
    async for message in sdk.query(prompt="hello", options=options):
        print(getattr(message, "result", ""))
anyio.run(main)
""",
    "codex": """
from openai_codex import Codex, CodexConfig
with Codex(CodexConfig(codex_bin=sys.argv[1])) as codex:
    print(codex.thread_start().run("hello").final_response)
""",
}


@cron.needs_cron
def test_a_job_under_the_real_cron_with_no_daemon_running(world):
    world.ctl("pool", "team", "main", "work", "--mode", "auto")
    world.ctl("daemon", "stop")
    for mock in world.mock.values():
        mock.accounts["main"].after_tool = "limit"
    jobs = "claude -p --allowedTools=Bash 'RUN:echo a >> effect'"
    jobs += " && codex exec --skip-git-repo-check -s danger-full-access 'RUN:echo b >> effect'"
    out = cron.run_job(world, f"cd project && {jobs}; echo status $?")
    assert out == "answered by work\n" * 2 + "status 0\n"
    assert (world.project / "effect").read_text() == "a\nb\n"


@pytest.mark.needs("systemd-analyze")
def test_systemd_accepts_the_unit_in_an_odd_home():
    world = World(home='100% "o\'dd" $HOME')
    try:
        (world.bin / "systemctl").write_text(f'#!/bin/sh\necho "$*" >> {world.root}/asked\n')
        (world.bin / "systemctl").chmod(0o755)
        world.ctl("daemon", "install")
        unit = world.home / ".config/systemd/user/turnout.service"
        (plain := world.root / unit.name).write_bytes(unit.read_bytes())
        verified = world.run("systemd-analyze", "--user", "verify", plain)
        assert (
            (verified.returncode, verified.stderr) == (0, "")
            and "100%% " in plain.read_text()
            and "$$HOME" in plain.read_text()
        )
        world.ctl("daemon", "uninstall")
        assert not unit.exists() and re.search(
            r"(?s)enable turnout.*disable --now", (world.root / "asked").read_text()
        )
    finally:
        world.close()


def test_the_launchd_agents_command_runs_the_daemon(fake):
    places = {
        "home": str(fake.home),
        "config": str(fake.config),
        "state": str(fake.state),
        "data": str(fake.shims.parent),
    }
    path, content, *_ = service.definition(places | {"python": sys.executable}, "darwin")
    daemon = fake.start(*plistlib.loads(content)["ProgramArguments"])
    assert path.endswith("/Library/LaunchAgents/turnout.controld.plist")
    eventually(lambda: fake.json("daemon", "status")["pid"] == daemon.pid)


def test_the_providers_sdk_runs_a_turn_on_the_selected_account(world, provider):
    world.ctl("bind", "work")
    world.ctl("pool", "team", "work", "spare", "--mode", "auto")
    done = world.run(sys.executable, "-c", f"import sys\n{SDKS[provider]}", world.shims / provider)
    assert done.stdout.strip() == "answered by work", done
