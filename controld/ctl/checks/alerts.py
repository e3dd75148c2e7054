"""Whether alerts get out."""

import time
from collections.abc import Iterator

from controld.accounts.registry import Registry
from controld.ctl.checks import Check, from_message
from controld.rules import alerts
from controld.store import alert_failure
from controld.text import span


def check(registry: Registry) -> Iterator[Check]:
    if not registry.config.alerts:
        return
    command = registry.config.alerts.command
    objection = alerts.objection(command)
    failure = alert_failure.latest(registry.places["state"], command)
    if objection:
        yield from_message("fault", "alerts", objection)
    elif failure:
        detail = f"the last one, {span(time.time() - failure.at)} ago, failed: {failure.cause}"
        yield Check("fault", "alerts", detail, "Fix the command, then run: ctl alerts --test")
    else:
        yield Check("ok", "alerts", f"they go to {command[0]}")
