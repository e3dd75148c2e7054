"""Stream events as they happen, one JSON object a line.

The stream goes on across restarts of the daemon, with no event lost or repeated."""

import argparse
import collections
import json
import time
from collections.abc import Iterator

import shim.ask
from controld.ctl import connection, event_filters
from controld.text import epoch
from shim import Refusal, client

ATTEMPTS = 5
# After a break, the replay begins this many seconds before the last event, because events are not
# published in the exact order of their times.
OVERLAP = 5


class Position:
    """How far the stream has come."""

    def __init__(self, start: float) -> None:
        self.start = start
        self.newest = start
        self.recent: collections.deque[tuple[float, str]] = collections.deque()

    def replay_from(self) -> float:
        return max(self.start, self.newest - OVERLAP)

    def note(self, at: float, line: str) -> None:
        self.newest = max(self.newest, at)
        self.recent.append((at, line))
        while self.recent and self.recent[0][0] < self.newest - 2 * OVERLAP:
            self.recent.popleft()


def configure(parser: argparse.ArgumentParser) -> None:
    event_filters.configure(parser, "first replay this much of the history, such as 90m or 12h")
    parser.add_argument(
        "--json", action="store_true", help="changes nothing: events are always JSON"
    )


def subscribe(args: argparse.Namespace, start: float | None) -> Iterator[dict[str, object]]:
    """The daemon's replies, until the connection breaks."""
    filters = {
        "account": args.account,
        "directory": args.dir,
        "kinds": args.kind,
        "label": args.label,
        "subcommands": args.all,
    }
    request = client.request("events", client.caller() | filters | {"start": start})
    try:
        yield from map(client.checked, shim.ask.replies(connection.places(), request, endless=True))
    except (OSError, ValueError):
        return


def run(args: argparse.Namespace) -> None:
    position = Position(time.time() - (args.since or 0))
    start = None if args.since is None else position.start
    failures = 0
    while failures < ATTEMPTS:
        failures += 1
        printed = {line for _, line in position.recent}
        for reply in subscribe(args, start):
            failures = 0
            reply.pop("release", None)
            line = json.dumps(reply)
            if "kind" in reply and line not in printed:
                print(line, flush=True)
                position.note(epoch(reply["at"]) or 0, line)
        start = position.replay_from()
        time.sleep(0.2)
    raise Refusal("the daemon does not answer. See: ctl doctor")
