"""An agent that still knows John Doe after a restart. Run it twice, naming a model:

    python examples/agent.py ollama:qwen3:8b

The first run tells the agent about John and leaves `memory.db` behind. The second asks what he invested.
"""

import sys

from threadkeep import Agent

BEFORE = [
    "My name is John Doe and I like to invest in Bitcoin",
    "What is my favorite cryptocurrency?",
    "I've invested $5000 in Ethereum",
]
AFTER = ["How much have I invested in Ethereum?"]

if len(sys.argv) != 2:
    sys.exit(__doc__)

with Agent(sys.argv[1], instructions="You help people track their investments.", memory="file:./memory.db") as agent:
    for text in AFTER if agent.memory.sessions("john") else BEFORE:
        print(">", text)
        print(agent.run(text, session="investing", user="john"))
