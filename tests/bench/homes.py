"""Homes of a given size, with a stand-in for both CLIs."""

import dataclasses
import json
import subprocess
import time
import uuid

from controld.model import Event
from controld.protocol import dumps
from controld.store.history import History
from tests.rig.terminal import eventually

WINDOWS = {
    name: {"utilization": 23, "resets_at": "2099-01-01T00:00:00Z"}
    for name in ("five_hour", "seven_day")
}
CLAUDE_USAGE = {"subscription_type": "max", "rate_limits": WINDOWS | {"limits": []}}
CLAUDE_REPLY = {"response": {"subtype": "success", "request_id": "1", "response": CLAUDE_USAGE}}
CODEX_LIMITS = {
    "rateLimits": {"primary": {"usedPercent": 23, "windowDurationMins": 300, "resetsAt": 4e9}}
}
CODEX_RESULT = CODEX_LIMITS | {"account": {"type": "chatgpt"}}
# It answers turnout's probes and the peers' questions. With HOLD it stays until its input ends.
STAND_IN = f"""#!/bin/sh
case "$*" in
*--safe-mode*) echo '{json.dumps(CLAUDE_REPLY)}' ;;
*app-server*) while read -r line; do
    case $line in *'"id":'*) id=${{line#*'"id":'}}
        echo '{{"id":'"${{id%%,*}}"',"result":{json.dumps(CODEX_RESULT)}}}' ;; esac
    done ;;
--version) echo 2.1.358 ;;
"auth status"*) echo '{{"loggedIn":true,"authMethod":"claude.ai","email":"work@example.test"}}' ;;
"login status") echo Logged in using ChatGPT ;;
*) [ -z "$HOLD" ] || read -r line ;;
esac
"""


@dataclasses.dataclass
class Size:
    accounts: int
    bindings: int
    launches: int
    sessions: int = 0
    events: int = 0
    profile_bytes: int = 0

    def __str__(self):
        return ", ".join(
            f"{count:,} {what.replace('_', ' ')}" for what, count in vars(self).items() if count
        )


SIZES = {
    "usual": Size(3, 10, 5, 1000, 10_000),
    "x10": Size(30, 100, 50, 10_000, 100_000),
    "x100": Size(300, 1000, 500, 100_000, 1_000_000),
    "heavy": Size(50, 1000, 200, profile_bytes=10_000_000),
}


def write_session(world, account, cwd, number, length=0):
    """A Claude transcript. Its middle is a hole, which takes no room on disk."""
    folder = (
        world.dir("claude", account)
        / "projects"
        / "".join(c if c.isalnum() else "-" for c in str(cwd))
    )
    folder.mkdir(parents=True, exist_ok=True)
    prompt = {
        "type": "user",
        "cwd": str(cwd),
        "entrypoint": "cli",
        "message": {"content": f"task {number}"},
    }
    answer = {
        "type": "assistant",
        "message": {"content": [{"type": "text", "text": "word " * 200}]},
    }
    with (path := folder / f"{uuid.uuid4()}.jsonl").open("w") as file:
        file.write(json.dumps(prompt) + "\n")
        if length:
            file.seek(length)
        file.write("\n" + json.dumps(answer) + "\n")
    return path


def write_rollout(world, account, cwd, number):
    """A Codex transcript, ten to a day. Like a real one, it begins with the instructions."""
    session, began = str(uuid.uuid4()), time.gmtime(time.time() - number // 10 % 3650 * 86400)
    folder = world.dir("codex", account) / time.strftime("sessions/%Y/%m/%d", began)
    folder.mkdir(parents=True, exist_ok=True)
    about = {
        "id": session,
        "cwd": str(cwd),
        "source": "cli",
        "base_instructions": {"text": "word " * 3000},
    }
    prompt = {
        "type": "message",
        "role": "user",
        "content": [{"type": "input_text", "text": f"task {number}"}],
    }
    lines = {"type": "session_meta", "payload": about}, {"type": "response_item", "payload": prompt}
    path = folder / f"rollout-{time.strftime('%Y-%m-%dT%H-%M-%S', began)}-{session}.jsonl"
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def furnish(world, size):
    """The project is bound to `work`. `pooled` is bound to `spare`, which is in a large pool."""
    names = ["work", "spare", *(f"more{number}" for number in range(size.accounts - 3))]
    world.enable(*names, providers=["claude"]).stand_in(STAND_IN)
    for name in "main", "work":
        world.sign_in("codex", name)
    world.ctl("add", "codex", "work", "--no-login")
    folders = [world.home / "src" / f"project{number}" for number in range(size.bindings - 2)]
    for folder in *folders, world.home / "pooled":
        folder.mkdir(parents=True)
    lines = [
        f'"{folder}" = {{ claude = "{names[number % len(names)]}" }}'
        for number, folder in enumerate(folders)
    ]
    lines += ['"~/project" = { claude = "work" }', '"~/pooled" = { claude = "spare" }']
    with world.config.open("a") as config:
        config.write(
            "\n".join(
                [
                    "[bindings]",
                    *lines,
                    "[pools.team]",
                    f"claude = {[*names[1:], 'main']}",
                    'mode = "auto"\n',
                ]
            )
        )
    for name in names if size.profile_bytes else []:
        profile = json.loads((path := world.dir("claude", name) / ".claude.json").read_text())
        project = {"hasTrustDialogAccepted": True, "history": [{"display": "word " * 40}] * 50}
        profile["projects"] |= {
            f"/src/{number}": project for number in range(size.profile_bytes // 10_900)
        }
        path.write_text(json.dumps(profile))
    places = [world.project, world.home / "pooled", *folders]
    for number in range(size.sessions // 4):
        write_rollout(
            world, ["main", "work"][number % 2], places[number // 2 % len(places)], number
        )
    for number in range(size.sessions - size.sessions // 4):
        write_session(
            world, names[number % len(names)], places[number // len(names) % len(places)], number
        )
    history, now = History(str(world.state)), time.time()
    events = (
        Event(now - number * 5, "launch", "0123456789", "claude", "work", None, "default", "/src")
        for number in range(size.events)
    )
    with history.database.connection() as db, db:
        db.execute("BEGIN")
        rows = ((event.at, dumps(event)) for event in events)
        db.executemany("INSERT INTO events VALUES (?, NULL, ?)", rows)
    history.database.close()
    world.config.touch()  # Or all those sessions would count as run under it, and be audited.
    world.ctl("usage", "--refresh")
    held = [
        world.start(
            "claude", env={"HOLD": "1"}, stdin=subprocess.PIPE, stdout=None, stderr=None
        ).stdin
        for _ in range(size.launches)
    ]
    eventually(
        lambda: sum(launch["confirmed"] for launch in world.launches()) == size.launches, 120
    )
    (records := world.dir("claude", "work") / "sessions").mkdir()
    for launch in world.launches():  # Each holds a session, as an idle Claude does.
        record = {
            "sessionId": write_session(world, "work", world.project, 0).stem,
            "status": "idle",
        }
        (records / f"{launch['pid']}.json").write_text(
            json.dumps(record | {"startedAt": time.time() * 1000})
        )
    time.sleep(2)
    return held
