"""Having an account's CLI make changes, over lines of JSON. It blocks, so use it in a thread."""

import json
import subprocess
import threading

from controld.accounts.commands import Command
from controld.providers import decoding
from controld.providers.interface import Errand

PATIENCE = 60  # Seconds.


def run(cli: Command, errand: Errand) -> str | None:
    """Returns what went wrong, if anything did."""
    with subprocess.Popen(
        [*cli.argv, *errand.args],
        env=cli.env,
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        assert process.stdin and process.stdout
        deadline = threading.Timer(PATIENCE, process.terminate)
        deadline.start()
        try:
            for request in errand.requests:
                process.stdin.write(f"{json.dumps(request)}\n".encode())
                process.stdin.flush()
                messages = map(decoding.parsed, process.stdout)
                replies = (each for each in messages if "method" not in each)
                reply = next((each for each in replies if each.get("id") == request["id"]), {})
                if "result" not in reply:
                    return decoding.text(reply, "error", "message") or "the CLI gave no answer"
            return None
        finally:
            process.communicate()  # It ends with its input, so a login being renewed is saved.
            deadline.cancel()
