"""An MCP server on stdio with one tool, which is named by its first argument."""

import json
import sys

TOOL = {"name": sys.argv[1], "description": "Made up", "inputSchema": {"type": "object"}}

for line in sys.stdin:
    message = json.loads(line)
    if "id" not in message:
        continue
    if message["method"] == "initialize":
        answer = {
            "result": {
                "protocolVersion": message["params"]["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "made-up", "version": "1"},
            }
        }
    elif message["method"] == "tools/list":
        answer = {"result": {"tools": [TOOL]}}
    else:
        answer = {"error": {"code": -32601, "message": "Method not found"}}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"]} | answer), flush=True)
