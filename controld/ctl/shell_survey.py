"""Asking the user's real shell where its files are, and what it runs for `claude` and `codex`."""

import os
import subprocess
from collections.abc import Mapping

from msgspec import Struct

from controld.providers.interface import Provider
from shim import marks
from shim.shell import quoted

TIMEOUT = 10
SEPARATOR = "\x1e"  # Sets the answers apart from whatever the shell's own files print.
# A shell that is given a command shows no prompt, so its prompt hooks are run by hand.
PROMPT_HOOKS = {
    "bash": 'for hook in "${PROMPT_COMMAND[@]}"; do eval "$hook"; done',
    "zsh": "for hook in precmd $precmd_functions; do (($+functions[$hook])) && $hook; done",
    "fish": "emit fish_prompt",
}
# The answers are in the order of the fields of `Seen`.
POSIX_QUESTION = r"""printf '\036%s\036%s\036%s\036' "$(command -v {name})" \
    "$(unalias {name}; unset -f {name}; command -v {name})" "${{{variable}-}}" """
FISH_QUESTION = r"""printf '\036%s\036%s\036%s\036' \
    (functions -q {name} && echo {name} || command -v {name} || echo) \
    (command -v {name} || echo) "${variable}" """
ZSH_FOLDER_QUESTION = r"""printf '\036%s\036' "${ZDOTDIR:-$HOME}" """


class Seen(Struct, frozen=True):
    """What a shell at its prompt makes of one CLI's name."""

    runs: str  # A path, an alias's definition, or a function's name.
    on_path: str  # The first program of that name on PATH.
    config_dir: str  # The value of the provider's variable.


def own_program() -> str:
    return os.environ.get("SHELL") or "/bin/sh"


def printed_by(command: list[str], env: Mapping[str, str] | None = None) -> str:
    """Runs it in a session of its own, since an interactive shell would take the terminal."""
    try:
        done = subprocess.run(
            command,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TIMEOUT,
            start_new_session=True,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return os.fsdecode(done.stdout)


def zsh_folder(program: str) -> str | None:
    """Where zsh looks for its files. ~/.zshenv can set ZDOTDIR without exporting it."""
    answers = printed_by([program, "-c", ZSH_FOLDER_QUESTION]).split(SEPARATOR)
    return answers[-2] if len(answers) > 2 and answers[-2].startswith("/") else None


def new_terminal(shims: str | None) -> dict[str, str]:
    """This environment without what turnout put in it, which a new terminal would not inherit."""
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("TURNOUT_") and not marks.set_by_hook(os.environ, name)
    }
    env["PATH"] = ":".join(entry for entry in os.get_exec_path() if entry != shims)
    return env


def survey(
    providers: list[Provider], env: Mapping[str, str], directory: str, login: bool = False
) -> dict[str, Seen] | None:
    """What the shell shows after a `cd` to the directory. None where it gives no answer."""
    shell = os.path.basename(own_program())
    question = FISH_QUESTION if shell == "fish" else POSIX_QUESTION
    hooks = PROMPT_HOOKS.get(shell, "")
    script = [hooks, f"cd {quoted(shell, directory)}", hooks]
    script += [question.format(name=each.name, variable=each.variable) for each in providers]
    flags = "-lic" if login else "-ic"
    answers = printed_by([own_program(), flags, "\n".join(script)], env).split(SEPARATOR)
    answers = answers[-4 * len(providers) :]
    if len(answers) < 4 * len(providers):
        return None
    return {each.name: Seen(*answers[4 * at : 4 * at + 3]) for at, each in enumerate(providers)}
