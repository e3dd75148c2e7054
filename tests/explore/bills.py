"""After a walk, `ctl report` must match what the mock billed for the replies that were recorded."""

import collections
import json

from .homes import Violation, within

TOKENS = {
    "claude": (1000, 500),
    "codex": (10, 5),
}  # Input and output of each of the mock's replies.


def recorded_replies(home):
    """The ids in every transcript, read without the product's own code."""
    found = set()
    for name in home.names:
        for path in home.dir(home.provider, name).rglob("*.jsonl*"):
            for line in path.read_bytes().split(b"\n")[:-1]:
                entry = json.loads(line) if b'"usage"' in line else {}
                if entry.get("type") == "assistant":
                    found.add(entry["message"]["id"])
                elif entry.get("type") == "token_usage_record":
                    found.add(entry["payload"]["response_id"])
    return found


def billed(home):
    payers = home.service.billed
    counts = collections.Counter(payers[each] for each in recorded_replies(home) if each in payers)
    return {name: [n, *(n * each for each in TOKENS[home.provider])] for name, n in counts.items()}


def reported(home):
    return {
        row["account"]: [row["requests"], row["input_tokens"], row["output_tokens"]]
        for row in home.json("report", "--by", "account")["rows"]
    }


def check(walk):
    if walk.setup.checkout:  # Another release may have no ctl report.
        return
    home = walk.subject
    # A CLI that is still running may write between the two readings.
    if not within(lambda: billed(home) == reported(home), 1):
        raise Violation("report", f"billed {billed(home)}, but reported {reported(home)}")
    walk.tally["requests billed rightly"] += sum(counts[0] for counts in billed(home).values())
