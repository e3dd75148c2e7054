"""Other account switchers, which `bin/bench` installs, with two accounts and the same stand-in."""

from tests.rig.world import REPOSITORY

from .homes import STAND_IN
from .timing import command, fresh_world, medians, ratio

INSTALLED = REPOSITORY / ".peers"
TOKEN = "cswap add-token sk-ant-oat01-made-up-{0} --email {0}@example.test"
# Its set-up, a launch and its list.
PEERS = {
    "multi-claude": (
        "multi-claude add work; multi-claude add spare; multi-claude route . work",
        "claude-auto -p",
        "multi-claude list",
    ),
    "claude-profile": ("true", "claude-profile default -p", "claude-profile list"),
    "codex-switch": (
        "codex-switch init --instance-count 2 --real-codex-path $(command -v codex)",
        "codex exec",
        "codex-switch list",
    ),
    "cswap": (
        f"{TOKEN.format('work')}; {TOKEN.format('spare')}",
        "cswap run 1 -- -p",
        "cswap list",
    ),
    "ccs": ("ccs auth create work; ccs auth create spare", "ccs work -p", "ccs auth list"),
}


def run():
    print("peers: two accounts, each in a home of its own")
    for name, (setup, launch, listing) in PEERS.items():
        with fresh_world() as ours, fresh_world() as theirs:
            ours.enable("work").stand_in(STAND_IN).ctl("bind", "work", theirs.project)
            theirs.stand_in(
                STAND_IN.replace("*) [", "*) echo 77 remaining; [")
            )  # codex-switch reads that.
            path = f"{theirs.env['PATH']}:{INSTALLED}/bin:{INSTALLED}/node_modules/.bin"
            if theirs.run("sh", "-c", f"command -v {name}", env={"PATH": path}).returncode:
                print(f"  {name} is not installed")
                continue
            prepared = theirs.run("sh", "-ec", setup, env={"PATH": path})
            assert prepared.returncode == 0, prepared
            env = {"PATH": f"{theirs.home}/.local/bin:{theirs.home}/.codex-switch/bin:{path}"}
            cases = {
                "our launch": command(ours, "claude", "-p"),
                "our list": command(ours, "ctl", "list"),
                "launch": command(theirs, *launch.split(), env=env),
                "list": command(theirs, *listing.split(), env=env),
            }
            took = medians(cases, 20)
            for what in "launch", "list":
                ratio(
                    f"{name} {what}, to turnout's {took[f'our {what}']:.1f} ms",
                    took[what],
                    took[f"our {what}"],
                )
