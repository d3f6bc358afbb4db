"""A companion that gets to know its user. Set the quickstart's three variables, and run it.

Needs `pip install "threadkeep[openai]"`, and leaves `companion.db` behind.
"""

import os

from threadkeep import Agent, Memory

MODEL = os.environ["MODEL_NAME"]
ANN = {"user": "ann", "space": "mira"}  # With a space for each character, no character knows what another was told.

with (
    Memory("companion.db", extractor=MODEL) as memory,
    Agent(MODEL, instructions="You are Mira, a warm friend. Be brief.", memory=memory) as mira,
):
    print(mira.run("I'm allergic to sesame, so lunch was a sad salad.", session="monday", **ANN))

    # A temporary chat reads no memory and leaves none.
    print(mira.run("Is a mole that itches dangerous?", session="night", temporary=True, **ANN))

    memory.flush()  # Learn now. A program that keeps running does this in the background.
    print(mira.run("I'm going to a Lebanese place tonight!", session="friday", **ANN))

    print(memory.profile(**ANN).picture)  # Show users what is known about them.
