"""A streaming LangChain chain whose history is on disk and within a budget. With OPENAI_API_KEY set, name a model:

    python examples/langchain_history.py gpt-5-mini

Needs `pip install "threadkeep[langchain]" langchain-openai`, and leaves `memory.db` behind.
"""

import sys

from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_openai import ChatOpenAI

from threadkeep import Memory
from threadkeep.adapters.langchain import ChatMessageHistory

if len(sys.argv) != 2:
    sys.exit(__doc__)

prompt = ChatPromptTemplate([("system", "Be brief."), ("placeholder", "{history}"), ("human", "{input}")])

with Memory("memory.db") as memory:
    chain = RunnableWithMessageHistory(
        prompt | ChatOpenAI(model=sys.argv[1]),
        lambda session_id: ChatMessageHistory(memory, session_id, user="zhao", budget=3000),
        input_messages_key="input",
        history_messages_key="history",
    )
    for text in ["我的猫叫年糕。", "我的猫叫什么？"]:
        print(">", text)
        for chunk in chain.stream({"input": text}, {"configurable": {"session_id": "monday"}}):
            print(chunk.text, end="", flush=True)
        print()
