"""Signals whose effect is checked, so that no test passes because its signal missed."""

import signal

import psutil

from .terminal import eventually


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def kill(process, number=signal.SIGKILL):
    """Signals a process that is alive, and waits until it has ended."""
    assert not has_ended(process), f"{process} had ended already"
    process.send_signal(number)
    eventually(lambda: has_ended(process), explain=lambda: f"{process} outlived signal {number}")


def suspend(process):
    process.suspend()
    eventually(lambda: process.status() == psutil.STATUS_STOPPED)
