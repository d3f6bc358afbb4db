"""A coding agent that remembers a project's rules. Set the quickstart's three variables, and run it in a project.

Needs `pip install "threadkeep[openai]"`, and leaves `coding.db` behind. The model can read the folder's Python files.
For Claude Code or Codex, run `threadkeep connect` instead.
"""

import os
from pathlib import Path

from threadkeep import Agent

PROJECT = Path.cwd()
FILES = {path.name: path for path in PROJECT.glob("*.py")}


def read_file(name: str) -> str:
    """The text of one of the project's Python files."""
    return FILES[name].read_text("utf-8") if name in FILES else f"There are only these: {sorted(FILES)}"


with Agent(
    os.environ["MODEL_NAME"],
    instructions="You help with the code in this project.",
    memory="coding.db",
    tools=[read_file],
    memory_tools=True,  # The model can search old tasks, and read a result again after it has left the window.
    secrets="redact",  # Keys in files and messages are never stored.
    max_steps=30,
) as agent:
    for task, text in [
        ("review", "In this project, always write tests with pytest, never with unittest. Now review app.py."),
        ("tests", "Write tests for app.py."),
    ]:
        print(">", text)
        print(agent.run(text, session=f"{PROJECT}:{task}", user="dev", space=str(PROJECT)))
