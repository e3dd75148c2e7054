"""Stream events as they happen, one JSON object a line. The stream goes on across restarts of the daemon."""

import argparse
import json
import time

import shim.ask
from controld.ctl import connection
from shim import Refusal, client

ATTEMPTS = 5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--json", action="store_true", help="changes nothing: events are always JSON"
    )


def run(args: argparse.Namespace) -> None:
    failures = 0
    while (failures := failures + 1) <= ATTEMPTS:
        replies = shim.ask.replies(connection.places(), client.request("events", {}), endless=True)
        while True:
            try:
                event = client.checked(next(replies))
            except (OSError, ValueError):
                break
            failures = 0
            if event.pop("release", None) and "kind" in event:
                print(json.dumps(event), flush=True)
        time.sleep(0.2)
    raise Refusal("the daemon does not answer. See: ctl doctor")
