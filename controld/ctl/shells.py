"""The lines that put the shims first on PATH, and the shell files that load them."""

import contextlib
import errno
import os
import re
import shutil
import sys

from controld.ctl import shell_survey
from controld.store import files
from controld.store.records import Addition
from shim.shell import quoted

SHELLS = ("bash", "zsh", "fish")
BEGIN, END = b"# >>> turnout >>>\n", b"# <<< turnout <<<\n"
BLOCK = re.compile(rb"^# >>> turnout >>>\r?\n.*?^# <<< turnout <<<\r?\n?", re.DOTALL | re.MULTILINE)
# The dir is moved to the front, since path_helper and the user's lines put other dirs before it.
POSIX = """\
turnout_dir={dir}
turnout_path=":${{PATH}}:"
while [ "${{turnout_path#*":${{turnout_dir}}:"}}" != "${{turnout_path}}" ]; do
    turnout_path="${{turnout_path%%":${{turnout_dir}}:"*}}:${{turnout_path#*":${{turnout_dir}}:"}}"
done
export PATH="${{turnout_dir}}${{turnout_path%:}}"
unset turnout_dir turnout_path
"""
FISH = """\
while set -l turnout_index (contains -i -- {dir} $PATH)
    set -e PATH[$turnout_index]
end
set -gx PATH {dir} $PATH
"""


def own_shell() -> str:
    return os.path.basename(shell_survey.own_program())


def reload_command() -> str:
    return "ctl env | source" if own_shell() == "fish" else 'eval "$(ctl env)"'


def path_lines(shell: str, directory: str) -> str:
    return (FISH if shell == "fish" else POSIX).format(dir=quoted(shell, directory))


def crontab_line(directory: str) -> str:
    beside_ctl = os.path.dirname(os.path.abspath(sys.argv[0]))
    return "PATH=" + ":".join(
        dict.fromkeys([directory, beside_ctl, "/usr/local/bin", "/usr/bin", "/bin"])
    )


def script_of(shell: str, data: str) -> str:
    return f"{data}/env.{'fish' if shell == 'fish' else 'sh'}"


def loading(shell: str, data: str) -> bytes:
    script = quoted(shell, script_of(shell, data))
    line = (
        "if test -f {0}; source {0}; end\n"
        if shell == "fish"
        else "if [ -f {0} ]; then . {0}; fi\n"
    )
    return BEGIN + os.fsencode(line.format(script)) + END


def startup_files_of(shell: str, program: str, home: str) -> list[str]:
    """The files that a shell reads last, however it is started."""
    if shell == "bash":
        logins = [f"{home}/{name}" for name in (".bash_profile", ".bash_login", ".profile")]
        return [f"{home}/.bashrc", next(filter(os.path.exists, logins), logins[-1])]
    if shell == "zsh":
        # zsh reads .zshenv first, and that can move the other files.
        first = os.environ.get("ZDOTDIR") or home
        folder = shell_survey.zsh_folder(program) or first
        return [f"{first}/.zshenv", f"{folder}/.zshrc", f"{folder}/.zlogin"]
    folder = os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    return [f"{folder}/fish/config.fish"]


def startup_files(home: str) -> dict[str, str]:
    """Those files of every installed shell, each with the shell's name."""
    found: dict[str, str] = {}
    for shell in SHELLS:
        program = shell_survey.own_program() if shell == own_shell() else shutil.which(shell)
        if program:
            found |= dict.fromkeys(startup_files_of(shell, program, home), shell)
    return found


def save(path: str, data: bytes) -> None:
    if not os.path.exists(path):
        files.write(path, data, 0o644)
    elif not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    elif os.stat(path).st_nlink == 1:
        files.write(path, data)
    else:  # Replacing the file would break its hard links, so it is written in place.
        with open(path, "r+b") as file:
            file.write(data)
            file.truncate()


def addition(path: str) -> Addition:
    """What adding the block will change, besides the block."""
    before, created = files.read(path), []
    missing = os.path.realpath(path)
    while not os.path.exists(missing):
        created.append(missing)
        missing = os.path.dirname(missing)
    return Addition(created, newline=bool(before and not before.endswith(b"\n")))


def add_block(path: str, block: bytes) -> bool:
    """Puts the block at the very end of the file. Returns whether the file changed."""
    before = files.read(path) or b""
    rest = BLOCK.sub(b"", before)
    after = rest + (b"\n" if rest and not rest.endswith(b"\n") else b"") + block
    if after != before:
        save(path, after)
    return after != before


def remove_block(path: str, added: Addition) -> None:
    before = files.read(path) or b""
    if not (block := BLOCK.search(before)):
        return
    after = BLOCK.sub(b"", before)
    if added.newline and block.end() == len(before):
        after = after.removesuffix(b"\n")
    if after or not added.created:
        save(path, after)
        return
    os.unlink(added.created[0])
    with contextlib.suppress(OSError):
        for directory in added.created[1:]:
            os.rmdir(directory)
