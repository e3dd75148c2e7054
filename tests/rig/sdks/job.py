"""One turn through a Python SDK with its defaults. Usage: python job.py PROVIDER"""

import asyncio
import sys


async def claude():
    import claude_agent_sdk as sdk

    async for message in sdk.query(prompt="hello"):
        if isinstance(message, sdk.ResultMessage):
            print(message.result)


def codex():
    from openai_codex import Codex

    with Codex() as client:
        print(client.thread_start().run("hello").final_response)


if sys.argv[1] == "claude":
    asyncio.run(claude())
else:
    codex()
