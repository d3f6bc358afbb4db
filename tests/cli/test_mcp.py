"""`threadkeep mcp`, through the SDK's own client."""

import asyncio
import json
import signal
import subprocess
import sys

import pytest
from mcp import Client, MCPError, StdioServerParameters

from tests.support.messages import assistant, user
from threadkeep import Memory


def test_a_client_searches_reads_remembers_and_forgets_for_one_user_only(tmp_path):
    store = str(tmp_path / "memory.db")
    command = ["-m", "threadkeep", "mcp", "--store", store, "--user", "赵六"]

    async def talk(memory, foreign):
        async with Client(StdioServerParameters(command=sys.executable, args=command, cwd=tmp_path)) as client:

            async def call(name, **arguments):
                result = await client.call_tool(name, arguments)
                return result.content[0].text if result.is_error else json.loads(result.content[0].text)

            tools = {tool.name: tool.annotations.read_only_hint for tool in (await client.list_tools()).tools}
            assert tools == {"search_memory": True, "read_memory": True, "remember": False, "forget_fact": False}

            [hit] = (await call("search_memory", query="猫"))["messages"]
            assert hit["text"] == "我的猫叫年糕\ufffd"
            assert "好名字" in str(await call("read_memory", id=hit["id"]))
            assert f"no message {foreign}" in await call("read_memory", id=foreign)
            assert "user" in await call("search_memory", query="猫", user="钱七")
            assert "query" in await call("search_memory")

            await call("remember", text="对花生过敏")
            assert [fact.text for fact in memory.facts(user="赵六")] == ["对花生过敏"]
            assert await call("forget_fact", text="对花生过敏") == {"forgotten": 1}
            with pytest.raises(MCPError, match="no tool"):
                await call("page")

    with Memory(store) as memory:
        memory.session("s", user="赵六").add([user("我的猫叫年糕\ud800"), assistant("好名字")])
        [foreign] = memory.session("s", user="钱七").add(user("我的猫叫汤圆"))
        asyncio.run(talk(memory, foreign))
        assert memory.facts(user="赵六") == []


def test_ctrl_c_ends_it_while_it_waits_for_input(tmp_path):
    command = [sys.executable, "-m", "threadkeep", "mcp", "--user", "赵六"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as server:
        server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        assert json.loads(server.stdout.readline())["id"] == 1
        server.send_signal(signal.SIGINT)
        assert server.wait(30) == -signal.SIGINT
