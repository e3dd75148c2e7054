"""One turn through an ACP adapter, as an editor asks for it. Usage: python editor.py PROVIDER"""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

ADAPTERS = {"claude": "claude-agent-acp", "codex": "codex-acp"}
program = Path(__file__).parent / "node_modules/.bin" / ADAPTERS[sys.argv[1]]
adapter = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
numbers = itertools.count()


def call(method, **params):
    request = {"jsonrpc": "2.0", "id": next(numbers), "method": method, "params": params}
    print(json.dumps(request), file=adapter.stdin, flush=True)
    for message in map(json.loads, adapter.stdout):
        update = message.get("params", {}).get("update", {})
        if update.get("sessionUpdate") == "agent_message_chunk":
            print(update["content"].get("text", ""))
        elif "method" not in message and message["id"] == request["id"]:
            return message["result"] if "result" in message else sys.exit(str(message["error"]))
    sys.exit("the adapter ended")


try:
    call("initialize", protocolVersion=1, clientCapabilities={})
    session = call("session/new", cwd=os.getcwd(), mcpServers=[])["sessionId"]
    call("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "hello"}])
finally:
    adapter.terminate()
    adapter.wait()
