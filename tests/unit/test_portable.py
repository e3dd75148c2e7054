"""The paths that macOS takes, run here with Linux's own facilities hidden."""

import json
import os
import struct
import subprocess
import sys
import types

import psutil
import pytest

from controld import system
from controld.daemon.api import server
from controld.model import Account
from controld.providers import PROVIDERS
from tests.rig.world import World

# Runs a shim with no /proc, O_PATH or sigwaitinfo.
WITHOUT_LINUX = """
import _signal, builtins, posix, sys
real = builtins.open
def hiding(path, *args, **options):
    return real("/nowhere" if str(path).startswith("/proc") else path, *args, **options)
builtins.open = hiding
for module, name in (posix, "O_PATH"), (_signal, "sigwaitinfo"):
    vars(module).pop(name, None)
del sys.argv[0]
exec(real(sys.argv[0]).read())
"""


def shim(world):
    return [sys._base_executable, "-IS", "-c", WITHOUT_LINUX, world.shims / "claude"]


@pytest.mark.parametrize("locale", [{}, {"LC_CTYPE": "C.UTF-8"}])
def test_the_locale_is_left_as_it_was(fake, locale):
    fake.stand_in('#!/bin/sh\necho "$LC_CTYPE"\n')
    assert fake.run(*shim(fake), env={"LANG": None} | locale).stdout.strip() == locale.get(
        "LC_CTYPE", ""
    )


def test_the_waiting_parent_passes_a_signal_on(fake):
    process = fake.start(
        *shim(fake),
        "-p",
        "--output-format",
        "stream-json",
        env={"DO": "count", "TURNOUT_WAIT": "1h"},
    )
    assert json.loads(process.stdout.readline())["pid"] != process.pid
    process.terminate()
    assert (process.communicate()[1], process.returncode) == ("received [15]\n", 7)


def test_a_long_socket_path_and_a_stopped_daemon():
    world = World(home="h" * 150)
    try:
        world.enable("work").stand_in().ctl("bind", "work")
        for _ in range(2):
            assert world.report(*shim(world))["env"]["CLAUDE_CONFIG_DIR"].endswith("work")
            world.daemons()[0].suspend()
    finally:
        world.close()


def test_a_process_is_told_from_its_zombie(monkeypatch):
    monkeypatch.setattr(system, "sys", types.SimpleNamespace(platform="darwin"))
    with subprocess.Popen(["sleep", "60"]) as child:
        assert system.birth(child.pid) == system.birth(child.pid) >= system.birth(os.getpid())
        child.kill()
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        assert system.birth(child.pid) is None


def test_the_peers_uid_is_read_from_an_xucred(monkeypatch):
    monkeypatch.setattr(server, "sys", types.SimpleNamespace(platform="darwin"))
    options = {(0, 1, 76): struct.pack("IIh2x16I", 0, 501, 1, *[20] * 16)}
    assert server.peer(types.SimpleNamespace(getsockopt=lambda *key: options[key])) == (501, None)


def test_a_claude_login_in_the_keychain_is_not_taken_for_signed_out(monkeypatch, bare):
    profile, folder = PROVIDERS["claude"].profile, bare.dir("claude", "work")
    account = Account("claude", "work", *[str(folder)] * 3)
    monkeypatch.setattr(profile, "sys", types.SimpleNamespace(platform="darwin"))
    assert profile.signed_in(account) is None
    bare.sign_in("claude", "work")
    (folder / ".credentials.json").unlink()
    assert profile.signed_in(account) is True


def test_a_process_keeps_its_identity_when_the_clock_is_set(monkeypatch):
    monkeypatch.setattr(system, "sys", types.SimpleNamespace(platform="darwin"))
    before, created, booted = (
        system.birth(os.getpid()),
        psutil.Process().create_time(),
        psutil.boot_time(),
    )
    monkeypatch.setattr(psutil._pslinux, "boot_time", lambda: booted + 1)
    assert psutil.Process().create_time() != created
    assert system.birth(os.getpid()) == before


def test_a_start_time_that_differs_does_not_end_a_wrapped_launch(fake):
    process = fake.start("claude", "-p", env={"DO": "sleep", "TURNOUT_WAIT": "1h"})
    before = fake.launch()
    fake.ctl("daemon", "stop")
    (path,) = (fake.state / "receipts").iterdir()
    receipt = json.loads(path.read_text())
    path.write_text(json.dumps(receipt | {"birth": receipt["birth"] + 1}))
    assert fake.launch()["pid"] == before["pid"] and process.poll() is None
