"""A hand-built graph that remembers from one run to the next.

pip install "threadkeep[langgraph]" langchain-openai
export OPENAI_API_KEY=… MODEL_NAME=…    # and OPENAI_BASE_URL for another server
python langgraph_graph.py "我住在杭州"
python langgraph_graph.py "我住在哪里？"
"""

import os
import sys

from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph

from threadkeep import Memory
from threadkeep.adapters.langgraph import Checkpointer, with_memory

with Memory("memory.db") as memory:
    model = with_memory(ChatOpenAI(model=os.environ["MODEL_NAME"]), memory, budget=4000, system="Be brief.")

    def answer(state: MessagesState) -> dict:
        return {"messages": [model.invoke(state["messages"])]}

    builder = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer")
    graph = builder.compile(checkpointer=Checkpointer(memory))
    question = {"role": "user", "content": " ".join(sys.argv[1:]) or "What do you know about me?"}
    state = graph.invoke({"messages": [question]}, {"configurable": {"thread_id": "graph", "user_id": "zhao"}})
    print(state["messages"][-1].text)
