"""A LangChain agent that remembers from one run to the next.

pip install "threadkeep[langchain]" langchain-openai
export OPENAI_API_KEY=… MODEL_NAME=…    # and OPENAI_BASE_URL for another server
python langchain_agent.py "我住在杭州"
python langchain_agent.py "我住在哪里？"
"""

import os
import sys
from datetime import date

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from threadkeep import Memory
from threadkeep.adapters.langchain import MemoryMiddleware
from threadkeep.adapters.langgraph import Checkpointer


def today() -> str:
    """Today's date."""
    return date.today().isoformat()


with Memory("memory.db") as memory:
    agent = create_agent(
        ChatOpenAI(model=os.environ["MODEL_NAME"]),
        tools=[today],
        middleware=[MemoryMiddleware(memory, budget=4000)],
        checkpointer=Checkpointer(memory),
    )
    question = {"role": "user", "content": " ".join(sys.argv[1:]) or "What do you know about me?"}
    state = agent.invoke({"messages": [question]}, {"configurable": {"thread_id": "agent", "user_id": "zhao"}})
    print(state["messages"][-1].text)
