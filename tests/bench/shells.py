"""What the shell hook adds to a prompt and to a `cd`, beside the hooks of mise and direnv."""

import shutil

from controld.ctl.shell_survey import PROMPT_HOOKS
from tests.rig.terminal import eventually

from .timing import FLOOR, amount, command, fresh_world, medians, ratio

LOADERS = {
    "turnout": "ctl env --shell {}",
    "mise": "mise activate {}",
    "direnv": "direnv hook {}",
}
BOUNDS = {"prompt": 0.3, "cd": 1.3}
CHANGES = 10


def repeating(world, shell, loader, body, times):
    """A shell that loads the hook, runs the body that often, and exits."""
    if shell == "fish":
        script = f"source {loader}; for i in (seq {times}); {body}; end; true"
    else:
        script = f". {loader}; for i in $(seq {times}); do {body}; done; true"
    no_files = {"bash": "--norc", "zsh": "-f", "fish": "-N"}[shell]
    return command(world, "setsid", "-w", shell, no_files, "-ic", script)


def measure(world, shell, tool):
    loader = world.root / "loader"
    loader.write_text(world.run(*LOADERS[tool].format(shell).split()).stdout)
    prompt = PROMPT_HOOKS[shell]
    if shell != "bash":  # These also have hooks that run before a command.
        before = "emit fish_preexec" if shell == "fish" else prompt.replace("precmd", "preexec")
        prompt = f"{prompt}; {before}"
    prompts = 500 if tool == "turnout" else 20
    there_and_back = f"cd ..; {prompt}; cd project; {prompt}"
    took = medians(
        {
            "floor": command(world, *FLOOR),
            "start": repeating(world, shell, loader, prompt, 1),
            "prompts": repeating(world, shell, loader, prompt, 1 + prompts),
            "changes": repeating(world, shell, loader, there_and_back, CHANGES),
        },
        rounds=5,
        warm_up=1,
    )
    bounds = BOUNDS if tool == "turnout" else {}
    each_prompt = (took["prompts"] - took["start"]) / prompts
    each_cd = (took["changes"] - took["start"]) / (2 * CHANGES)
    amount(f"{shell}, {tool}: a prompt", each_prompt, "ms", bounds.get("prompt"))
    ratio(f"{shell}, {tool}: a cd and its prompt", each_cd, took["floor"], bounds.get("cd"))


def run():
    print("The shell hook")
    with fresh_world() as world:
        world.enable("work").stand_in().ctl("bind", "work")
        (world.project / ".envrc").write_text("export PROJECT=1\n")
        (world.project / "mise.toml").write_text('[env]\nPROJECT = "1"\n')
        tools = [tool for tool in LOADERS if tool == "turnout" or shutil.which(tool)]
        world.run("sh", "-c", "direnv allow; mise trust")

        def settled():
            return "stamps/" in world.run(world.shims.parent / "shell-exports", "sh", "").stdout

        eventually(settled)
        for shell in filter(shutil.which, PROMPT_HOOKS):
            for tool in tools:
                measure(world, shell, tool)
