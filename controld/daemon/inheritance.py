"""Shedding the limits that the daemon inherits from whichever launch happened to start it."""

import contextlib
import os
import resource

# Each of these can make a probe's CLI fail, and then it would fail for every account.
LIMITS = {
    resource.RLIMIT_AS: "ulimit -v",
    resource.RLIMIT_DATA: "ulimit -d",
    resource.RLIMIT_CPU: "ulimit -t",
    resource.RLIMIT_FSIZE: "ulimit -f",
}
UNLIMITED = resource.RLIM_INFINITY
OPEN_FILES = 4096


def lift(kind: int) -> bool:
    """Raises a limit as far as the system allows. Returns whether it is gone."""
    hard = resource.getrlimit(kind)[1]
    for limit in UNLIMITED, hard:  # Only root may go past the hard limit.
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(kind, (limit, limit))
            return limit == UNLIMITED
    return False


def allow_enough_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < OPEN_FILES:
        wanted = OPEN_FILES if hard == UNLIMITED else min(OPEN_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def shed() -> str | None:
    """Returns a message about what could not be shed, if there is anything."""
    with contextlib.suppress(OSError):  # Only root may undo `nice`.
        os.setpriority(os.PRIO_PROCESS, 0, min(0, os.getpriority(os.PRIO_PROCESS, 0)))
    allow_enough_files()
    lift(resource.RLIMIT_NPROC)
    kept = [name for kind, name in LIMITS.items() if not lift(kind)]
    if not kept:
        return None
    return (
        f"the daemon was started under {' and '.join(kept)}, which it cannot lift, so its probes "
        "may fail. In a shell without that limit, run: ctl daemon stop; ctl daemon start"
    )
