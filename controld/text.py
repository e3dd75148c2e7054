"""How names, places and times are written for people.

Every report imports this module, so `re` and `datetime` are loaded only where they are used.
"""

import os
import time

from shim import Refusal

TYPE_CHECKING = False  # Importing typing would slow every report.
if TYPE_CHECKING:
    from datetime import tzinfo

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def tilde(path: str) -> str:
    home = os.path.expanduser("~").rstrip("/")
    return "~" + path[len(home) :] if home and (path + "/").startswith(home + "/") else path


def obstacle(error: OSError) -> str:
    where = (
        tilde(os.fsdecode(error.filename)) if isinstance(error.filename, str | bytes) else "failed"
    )
    return f"{where}: {error.strerror}. Fix that, and try again."


def clock(moment: float, now: float, zone: "tzinfo | None" = None) -> str:
    """A time of day, with as much of the date as its distance needs. No zone is this process's."""
    from datetime import datetime

    distance = abs(moment - now)
    if distance < 20 * 3600:
        form = "%H:%M"
    elif distance < 6 * 86400:
        form = "%a %H:%M"
    else:
        form = "%d %b %H:%M"
    return datetime.fromtimestamp(moment, zone).strftime(form)


def span(seconds: float) -> str:
    minutes = int(max(seconds, 0)) // 60
    if not minutes:
        return f"{max(int(seconds), 0)}s"
    if minutes < 60:
        return f"{minutes}m"
    return (
        f"{minutes // 60}h {minutes % 60:02}m"
        if minutes < 1440
        else f"{minutes // 1440}d {minutes // 60 % 24}h"
    )


def duration(text: str, where: str) -> float:
    """Seconds, from `90s`, `45m` or `1h30m`."""
    import re

    part = r"([0-9]{1,9}(?:\.[0-9]+)?) *([smhdw]) *"
    text = text.strip().lower()
    if text != "0" and not re.fullmatch(f"({part})+", text):
        raise Refusal(
            f'{where} is "{text}", which is no length of time. Write it like 90s, 45m, 6h or 2d.'
        )
    return sum(float(number) * UNITS[unit] for number, unit in re.findall(part, text))


def rfc3339(moment: float | None) -> str | None:
    if moment is None:
        return None
    milliseconds = int(moment % 1 * 1000)
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(moment)) + (
        f".{milliseconds:03}Z" if milliseconds else "Z"
    )


def epoch(text: object) -> float | None:
    from datetime import datetime

    try:
        return datetime.fromisoformat(text).timestamp() if isinstance(text, str) else None
    except (ValueError, OverflowError):
        return None
