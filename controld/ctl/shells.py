"""The lines that put the shims first on PATH, and the shell files that load them."""

import contextlib
import errno
import os
import re
import shlex
import shutil
import sys

from controld.store import files
from controld.store.records import Addition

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
    return os.path.basename(os.environ.get("SHELL", "sh"))


def quoted(shell: str, word: str) -> str:
    return (
        "'" + word.replace("\\", "\\\\").replace("'", "\\'") + "'"
        if shell == "fish"
        else shlex.quote(word)
    )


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


def startup_files(home: str) -> dict[str, str]:
    """The files that each installed shell reads last, however it is started."""
    logins = [f"{home}/{name}" for name in (".bash_profile", ".bash_login", ".profile")]
    zsh, xdg = (
        os.environ.get("ZDOTDIR") or home,
        os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config",
    )
    known = {
        "bash": [f"{home}/.bashrc", next(filter(os.path.exists, logins), logins[-1])],
        "zsh": [f"{zsh}/.zshenv", f"{zsh}/.zshrc", f"{zsh}/.zlogin"],
        "fish": [f"{xdg}/fish/config.fish"],
    }
    installed = [shell for shell in SHELLS if shell == own_shell() or shutil.which(shell)]
    return {path: shell for shell in installed for path in known[shell]}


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
