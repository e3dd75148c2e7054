"""The rig's mocks, with replies that depend only on the conversation, and a log for the oracle.

Like a model, they call a tool again if the conversation does not show that it ran. So a lost
turn also shows as an effect that happened twice.
"""

import dataclasses
import json
import re
import threading

from tests.rig.anthropic import Anthropic
from tests.rig.openai import OpenAI, model_entry
from tests.rig.proxy import Response

from .requests import read_claude, read_codex

CODEX_MODELS = ("mock-model", "mock-other")
EFFORTS = ("low", "medium", "high")
REPLY_ID = re.compile(rb'"id": ?"((?:msg|resp)_\d+)"')


@dataclasses.dataclass
class Plan:
    """How the mock treats one prompt."""

    tool: tuple | None = None  # This is the tool's name and its arguments.
    limit_at_once: str | None = None
    limit_after_tool: str | None = None
    gate: threading.Event | None = None  # The reply is held until this is set.


class Scripted:
    def __init__(self):
        super().__init__()
        self.log, self.gates, self.plans, self.local = [], [], {}, threading.local()
        self.for_all = Plan()
        self.billed = {}  # The account that paid for each reply, by the reply's id.

    def answer(self, request):
        """Keeps no request whole, because a long walk would fill the memory with them."""
        name = self.account_of(request)
        self.local.seen = seen = self.read(name, request) if request.body.get("tools") else None
        if seen:
            self.log.append(seen)
            for plan in [self.for_all, *self.plans_for(seen).values()]:
                if plan.limit_at_once:
                    self.accounts[name].mode, plan.limit_at_once = plan.limit_at_once, None
                if plan.gate:
                    self.gates.append(plan.gate)
                    plan.gate.wait()
        response = self.route(request, name, self.accounts[name])
        self.turns.clear()
        if response.status == 200 and isinstance(response.body, bytes):
            for reply in REPLY_ID.findall(response.body)[:1]:
                self.billed[reply.decode()] = name
        if seen:
            seen.refused = response.status != 200
        return response

    def plans_for(self, seen):
        numbers = {"turn": seen.waiting, "subagent": seen.waiting[-1:]}.get(seen.purpose, [])
        return {number: self.plans[number] for number in numbers if number in self.plans}

    def decide(self):
        """The tool to call and None, or None and the text of the answer."""
        seen = self.local.seen
        if seen is None or seen.purpose == "other":
            return None, "noted"
        if seen.purpose == "compaction":
            numbers = sorted({*seen.numbers("sum"), *seen.numbers("ask")})
            return None, f"<summary>So far: {' '.join(f'sum-{n}' for n in numbers)}</summary>"
        for number, plan in self.plans_for(seen).items():
            if plan.tool and number not in seen.numbers("call"):
                if plan.limit_after_tool:
                    self.accounts[seen.account].mode = plan.limit_after_tool
                    plan.limit_after_tool = None
                return plan.tool, None
        seen.answers = tuple(seen.waiting if seen.purpose == "turn" else seen.waiting[-1:])
        return None, " ".join(f"re-{number}" for number in seen.answers) or "noted"

    def open_gates(self):
        for gate in self.gates:
            gate.set()


def rewritten(response, change):
    """The same stream, after `change` has edited each event."""
    lines = response.body.decode().splitlines()
    events = [json.loads(line[6:]) for line in lines if line.startswith("data: ")]
    for event in events:
        change(event)
    return Response.stream(events, response.headers)


class ScriptedAnthropic(Scripted, Anthropic):
    read = staticmethod(read_claude)

    def script(self, turn, tool_answered):
        self.local.tool, text = self.decide()
        return self.local.tool and "replaced below", False, text

    def reply(self, turn, headers):
        response = super().reply(turn, headers)
        if not self.local.tool:
            return response
        name, arguments = self.local.tool

        def change(event):
            if event["type"] == "content_block_start":
                event["content_block"]["name"] = name
            elif event["type"] == "content_block_delta":
                event["delta"]["partial_json"] = json.dumps(arguments)

        return rewritten(response, change)


class ScriptedOpenAI(Scripted, OpenAI):
    read = staticmethod(read_codex)
    script = ScriptedAnthropic.script

    def route(self, request, name, account):
        if not request.path.endswith("codex/models"):
            return super().route(request, name, account)
        levels = [{"effort": effort, "description": effort} for effort in EFFORTS]
        entries = [model_entry(*pair) for pair in enumerate(CODEX_MODELS)]
        return Response(
            200, {"models": [entry | {"supported_reasoning_levels": levels} for entry in entries]}
        )

    def reply(self, turn, tool_answered, headers):
        def change(event):
            item = event.get("item", {})
            if item.get("type") == "function_call":
                name, arguments = self.local.tool
                namespace, _, item["name"] = name.rpartition(".")
                item["arguments"] = json.dumps(arguments)
                if namespace:
                    item["namespace"] = namespace
            elif item.get("type") == "message" and compacting:
                summary = item["content"][0]["text"]
                event["item"] = {"type": "compaction", "encrypted_content": summary}

        compacting = self.local.seen and self.local.seen.purpose == "compaction"
        return rewritten(super().reply(turn, tool_answered, headers), change)
