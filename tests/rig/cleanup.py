"""Finds and removes what belongs to a throwaway home."""

import contextlib
import shutil

import psutil


def processes_of(root):
    """What was started in a world: only its processes have its root in HOME."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("HOME", "").startswith(f"{root}/"):
                found.append(process)
    return found


def remove_world(root):
    # A wrapped launch that sees its CLI die may start a daemon, so one pass is not enough.
    while processes := processes_of(root):
        for process in processes:
            with contextlib.suppress(psutil.Error):
                process.kill()
    shutil.rmtree(root, ignore_errors=True)
