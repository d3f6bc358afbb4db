"""An OpenAI Agents SDK agent that remembers across conversations. With OPENAI_API_KEY set, name a model:

    python examples/agents_sdk.py gpt-5-mini

Needs `pip install "threadkeep[openai-agents]"`, and leaves `memory.db` behind.
"""

import sys

from agents import Agent, Runner

from threadkeep import Memory
from threadkeep.adapters.openai_agents import MemorySession

if len(sys.argv) != 2:
    sys.exit(__doc__)

agent = Agent("Assistant", instructions="Be brief.", model=sys.argv[1])

with Memory("memory.db") as memory:
    for day, text in [("monday", "我的猫叫年糕。"), ("friday", "我的猫叫什么？")]:
        session = MemorySession(memory, day, user="zhao")
        result = Runner.run_sync(agent, text, session=session, run_config=session.run_config(budget=4000))
        print(">", text)
        print(result.final_output)
