"""Start, stop or inspect controld.

The shims start it when they need it, so none of this is required.
install writes a systemd user unit or a launchd agent, and starts it. uninstall removes that."""

import argparse
import os
import signal
import time

from controld.ctl import connection, options, output, service
from controld.protocol import Reply
from controld.store import places as store
from controld.views.screen import place
from shim import Refusal, client, spawn

STOP_TIMEOUT = 15  # Seconds.


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["start", "stop", "status", "install", "uninstall"])
    options.with_json(parser)


def status() -> Reply:
    places, reply = connection.places(), connection.ask_running("status") or {}
    pid = reply.get("pid") if reply.get("running") else None
    return {
        "running": bool(pid),
        "pid": pid,
        "socket": f"{places['state']}/{client.SOCKET}",
        "shims": store.shims(places),
        "config": places["config"],
        "log": f"{places['state']}/{spawn.LOG}",
        "hung": None if pid else spawn.keeper(places),
    }


def render(reply: Reply) -> str:
    if reply["hung"]:
        state = f"not answering, pid {reply['hung']}. Run: ctl daemon stop"
    elif reply["running"]:
        state = f"running, pid {reply['pid']}"
    else:
        state = "not running. The next launch starts it"
    paths = [f"  {key:7}{place(reply[key])}" for key in ("socket", "shims", "config", "log")]
    return "\n".join([f"controld is {state}", *paths])


def stop() -> None:
    answered, deadline = connection.ask_running("stop"), time.monotonic() + STOP_TIMEOUT
    pid = spawn.keeper(connection.places())
    if pid and not answered:
        for number in signal.SIGTERM, signal.SIGCONT:
            os.kill(pid, number)
    while pid and spawn.keeper(connection.places()) == pid:
        if time.monotonic() > deadline:
            raise Refusal(f"controld does not stop. End it with: kill -9 {pid}")
        time.sleep(0.01)


def run(args: argparse.Namespace) -> None:
    if args.action == "stop":
        stop()
    elif args.action == "start":
        # Twice, since the first request may only retire a daemon of another release.
        if not any(connection.ask("status")["running"] for _ in range(2)):
            raise Refusal(
                f"controld does not start or answer. See `ctl doctor` and {status()['log']}"
            )
    elif args.action == "install":
        service.install()
        return
    elif args.action == "uninstall":
        service.uninstall()
        return
    reply = status()
    output.report(args, reply, render(reply))
