"""Debian's cron, seeing none of the machine's own tables."""

import os

import pytest

from .terminal import eventually

START = """
for hidden in /run /etc/cron.d /var/spool/cron/crontabs; do mount -t tmpfs tmpfs $hidden; done
mount --bind /dev/null /etc/crontab
crontab "$1" && exec /usr/sbin/cron -f
"""


def needs_cron(test):
    as_root = pytest.mark.skipif(os.getuid() != 0, reason="cron runs as root")
    return pytest.mark.needs("cron", "unshare")(as_root(test))


def run_job(world, script, timeout=150):
    """Runs a script from the home, below the PATH line that turnout gives. Returns its stdout."""
    settings = world.proxy.env | {"HOME": world.home, "TMPDIR": world.env["TMPDIR"]}
    table = [f"{name}={value}" for name, value in settings.items()]
    table += [world.ctl("env", "--cron").strip(), "@reboot sh job >out 2>err; touch done", ""]
    (world.home / "job").write_text(script)
    (world.root / "table").write_text("\n".join(table))
    world.start("unshare", "--mount", "sh", "-ec", START, "sh", world.root / "table")
    eventually((world.home / "done").exists, timeout)
    return (world.home / "out").read_text()
