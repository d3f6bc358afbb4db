"""A support bot with a knowledge base. Set the quickstart's three variables, and run it.

Needs `pip install "threadkeep[openai]"`, and leaves `support.db` behind.
"""

import os

from threadkeep import Agent, Memory

ARTICLES = {
    "returns": "You can return a kettle within 30 days. A refund takes five working days.",
    "descaling": "To descale a kettle, boil water with two spoons of citric acid, and rinse it twice.",
    "warranty": "The warranty lasts two years, and covers a broken lid or switch.",
}

with (
    Memory("support.db") as memory,
    Agent(os.environ["MODEL_NAME"], instructions="You answer the customers of a kettle shop.", memory=memory) as bot,
):
    # The knowledge base is a user. Its facts go with every question, and its messages with those that they match.
    memory.remember("Support is open from 9 to 17, Monday to Friday.", user="shop", key="hours")
    for name, text in ARTICLES.items():
        article = memory.session(name, user="shop")
        article.clear()  # Replace the last version.
        article.add({"role": "user", "content": text})

    for customer, ticket, question in [
        ("li", "ticket-1", "My order number is 58213. How do I descale my kettle?"),
        ("li", "ticket-2", "What was my order number, and how long does the warranty last?"),
        ("bo", "ticket-3", "What was my order number?"),  # No customer sees another's history.
    ]:
        print(f"{customer}> {question}")
        print(bot.run(question, user=customer, session=ticket, shared=["shop"]))
