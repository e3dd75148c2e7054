"""The process that answers reports for the daemon: one JSON line in, and one out.

With --update it only brings the ledger up to date, at low priority, and exits.
"""

import contextlib
import json
import logging
import os
import sys
import time

from controld import protocol
from controld.accounts.registry import Registry
from controld.ledger import database, prices, report, update
from controld.protocol import Reply
from controld.text import obstacle
from controld.views.screen import Screen
from shim import Refusal, spawn

WIDEST = 400


class Question(report.Query):
    columns: int = 0  # With these, the report is drawn for a screen of that width.
    colour: bool = False
    zone: str | None = None  # The caller's TZ variable.


def answer(registry: Registry, question: Question) -> Reply:
    with database.opened(registry.places["state"]) as db:
        unreadable = update.update(db, registry.refresh())
        with db:
            db.execute("BEGIN")  # Every figure then comes from one state of the ledger.
            reply = report.answer(db, registry, question) | {"unreadable": unreadable}
    if question.columns:
        from controld.views import tokens  # Its libraries would slow every update.

        return {"text": tokens.draw(Screen(min(question.columns, WIDEST), question.colour), reply)}
    return reply


def take_zone(zone: str | None) -> None:
    os.environ.pop("TZ", None)
    if zone is not None:
        with contextlib.suppress(ValueError):
            os.environ["TZ"] = zone
    time.tzset()


def serve(registry: Registry) -> None:
    for line in sys.stdin.buffer:
        question = protocol.loads(line, Question)
        take_zone(question.zone)
        try:
            reply = answer(registry, question)
        except Refusal as refusal:
            reply = protocol.refused(refusal)
        except OSError as error:
            reply = protocol.refused(Refusal(obstacle(error)))
        sys.stdout.buffer.write(protocol.encode(reply))
        sys.stdout.flush()
        if prices.LIBRARY in sys.modules:  # Starting again gives back the memory that it took.
            os.execv(sys.executable, sys.orig_argv)


def update_once(registry: Registry) -> None:
    os.nice(10)
    try:
        with database.opened(registry.places["state"]) as db:
            update.update(db, registry.refresh())
    except (Refusal, OSError) as error:
        logging.warning("the ledger was not updated: %s", error)


def main(places: str, *options: str) -> None:
    registry = Registry(json.loads(places))
    log = logging.FileHandler(f"{registry.places['state']}/{spawn.LOG}", delay=True)
    logging.basicConfig(format="%(asctime)s %(message)s", handlers=[log])
    try:
        if "--update" in options:
            update_once(registry)
        else:
            serve(registry)
    except BrokenPipeError:  # The daemon has gone.
        os._exit(0)
    except Exception:
        logging.exception("the ledger's worker failed")


if __name__ == "__main__":
    main(*sys.argv[1:])
