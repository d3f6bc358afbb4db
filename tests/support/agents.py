"""Short ways to script tool calls, and the four ways to take a turn."""

import asyncio
import json

import pytest

from tests.support.scripted import Say

ZHAO = {"session": "monday", "user": "zhao"}


def call(name, id="c1", /, **arguments):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def calling(*calls, text=None, finish_reason="tool_calls"):
    return Say(text, {"tool_calls": list(calls)}, finish_reason)


async def _joined(pieces):
    return "".join([piece async for piece in pieces])


_WAYS = {
    "run": lambda agent, text: agent.run(text, **ZHAO),
    "stream": lambda agent, text: "".join(agent.stream(text, **ZHAO)),
    "arun": lambda agent, text: asyncio.run(agent.arun(text, **ZHAO)),
    "astream": lambda agent, text: asyncio.run(_joined(agent.astream(text, **ZHAO))),
}
each_way = pytest.mark.parametrize("ask", _WAYS.values(), ids=list(_WAYS))
