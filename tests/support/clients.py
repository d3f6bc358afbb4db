"""A chat client that does to its history what real ones do, in a random mix."""

import json
import re
from dataclasses import dataclass, field

from tests.support.messages import assistant, user

# Each takes a question and the turn's number.
DECORATIONS = [
    lambda text, n: text,
    lambda text, n: f"[2026-03-02 09:{n:02}] {text}",
    lambda text, n: f"{text}\n\nCurrent time: 09:{n:02}",
    lambda text, n: f"{text}（现在是 9:{n:02}）",
    lambda text, n: f"<system-reminder>File {n} is open.</system-reminder>\n{text}",
    lambda text, n: f"### Task:\nUse the context.\n<context>第{n}份资料</context>\n<user_query>\n{text}\n</user_query>",
]
# Nothing tells these from words that the user wrote and then took out, so the client's later version replaces them.
PLAIN_DECORATIONS = [
    lambda text, n: f"{text} /no_think",
    lambda text, n: f"Zhao: {text}",
    lambda text, n: f"Today is March {n + 1}.\n{text}\n\nAnswer briefly.",
    lambda text, n: f"已知信息：第{n}份资料。根据已知信息回答问题。问题是：{text}",
    lambda text, n: json.dumps({"turn": n, "message": text}),
]
# What a client leaves of `<think>…</think>ANSWER`.
REPLY_EDITS = [
    lambda text: text,
    lambda text: re.sub("<think>.*</think>", "", text),
    lambda text: f"  {text}\n",
    lambda text: [{"type": "text", "text": text}],
]
# Each takes the transcript of the last exchange.
TASKS = [
    lambda talk: f"### Task:\nGenerate a title.\n### Chat History:\n<chat_history>\n{talk}\n</chat_history>",
    lambda talk: f"给这段对话起个标题：{talk!r}",
]


@dataclass
class Client:
    """`history` has what the user sees."""

    decorate: object
    edit_reply: object
    exchanges_sent: int | None
    note_depth: int | None  # How many messages from the end it puts a note of its own.
    task: object
    history: list = field(default_factory=list)

    @classmethod
    def random(cls, random):
        return cls(
            decorate=random.choice(DECORATIONS),
            edit_reply=random.choice(REPLY_EDITS),
            exchanges_sent=random.choice([None, None, 1, 3]),
            note_depth=random.choice([None, None, 3, 99]),
            task=random.choice([None, *TASKS]),
        )

    def request(self, question):
        kept = self.history[-2 * self.exchanges_sent :] if self.exchanges_sent else self.history
        messages = [assistant(self.edit_reply(text)) if n % 2 else user(text) for n, text in enumerate(kept)]
        messages.append(user(self.decorate(question, len(self.history))))
        if self.note_depth and kept:
            messages.insert(max(len(messages) - self.note_depth, 0), user(f"[Author's note {len(self.history)}]"))
        return messages

    def task_request(self):
        return [user(self.task("USER: {}\nASSISTANT: {}".format(*self.history[-2:])))]


SUMMARY = "The conversation so far was summarised to save room: several things were discussed."
# Each takes a history of whole turns, and gives what the client goes on with.
COMPACTIONS = [
    lambda history: [],
    lambda history: [user(SUMMARY)],
    lambda history: [user(SUMMARY), *last_turn(history)],
    lambda history: [*(message for message in history if message["role"] == "user"), user(SUMMARY)],
    lambda history: [each | {"content": "[cleared]"} if each["role"] == "tool" else each for each in history],
]


def last_turn(history):
    return history[max(n for n, message in enumerate(history) if message["role"] == "user") :]
