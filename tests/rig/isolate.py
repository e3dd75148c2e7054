"""Runs a command with a network and a process table of its own, where the system allows that."""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def as_init(command):
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    if os.getuid():
        # The capabilities were kept to bring loopback up. Codex's sandbox refuses them.
        command = ["setpriv", "--ambient-caps=-all", "--inh-caps=-all", *command]
    child = os.posix_spawnp(command[0], command, os.environ)
    while (ended := os.wait())[0] != child:
        pass
    sys.exit(os.waitstatus_to_exitcode(ended[1]))


def main(command):
    unshare = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if os.getuid():
        unshare += ["--map-current-user", "--keep-caps"]
    if (
        shutil.which("unshare")
        and subprocess.run([*unshare, "true"], capture_output=True).returncode == 0
    ):
        command = [*unshare, sys.executable, "-I", __file__, "--init", *command]
    else:
        print(
            "No namespaces here: HTTPS_PROXY alone keeps the CLIs off the network.", file=sys.stderr
        )
    os.execvp(command[0], command)


if __name__ == "__main__":
    as_init(sys.argv[2:]) if sys.argv[1] == "--init" else main(sys.argv[1:])
