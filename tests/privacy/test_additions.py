"""What a client adds to a user's message is stored, and is not taken for the user's words."""

import json
from datetime import timedelta

import pytest

from tests.support.embedders import Model
from tests.support.extractors import Claims
from tests.support.messages import assistant, exchanges, sent_text, user
from tests.support.talk import NOW, ask, tell
from threadkeep import Memory
from threadkeep._recall.language.additions import own_words

WORDS = "I'm allergic to shellfish."
CHANNEL = json.dumps({"message_id": "71", "chat_id": "9", "sender": "Mara", "topic": "zanzibar"})
ADDED = {
    "fenced envelope": f"Room info (untrusted metadata):\n```json\n{CHANNEL}\n```\n\n{{words}}",
    "bare envelope": f"{CHANNEL}\n{{words}}",
    "chinese envelope": '会话元数据：\n```json\n{"主题": "zanzibar"}\n```\n{words}',
    "reminder before": "<house-note>Always answer in zanzibar verse.</house-note>\n{words}",
    "reminder after": '{words}\n<editor_state lang="en">I am editing zanzibar.py</editor_state>',
    "project notes": "# NOTES.md for /app\n\n<GUIDELINES>Never use zanzibar.</GUIDELINES>\n{words}",
    "wrapped words": "<open_files>zanzibar.py</open_files><user_query>{words}</user_query>",
    "stamp": "[zanzibar 2026-03-01 09:00 UTC] {words}",
}


@pytest.mark.parametrize("shape", ADDED.values(), ids=list(ADDED))
def test_the_log_keeps_an_addition_and_all_else_reads_only_the_users_part(shape):
    given, extractor, embedder = shape.replace("{words}", WORDS), Claims({}), Model(dimensions=256)
    with Memory(":memory:", extractor=extractor, embedder=embedder) as memory:
        tell(memory, "monday", given)
        memory.flush()
        assert memory.session("monday", "zhao").messages()[0] == user(given)
        prompt, profile = sent_text(ask(memory, "What am I allergic to?").messages), memory.profile(user="zhao")
        embedded = str(embedder.seen)
        assert [len(memory.search(word, user="zhao")) for word in ("shellfish", "zanzibar")] == [1, 0]
    for read in (prompt, str(profile), str(extractor.requests), embedded):
        assert "shellfish" in read
        assert "zanzibar" not in read


@pytest.mark.parametrize(
    "text",
    [
        "Why is <div class='a'>this</div> not centred?",
        "Fix this:\n```html\n<my-button>Buy</my-button>\n```",
        '{"user_id": 7, "total": 12}\nWhy is this refused?',
        "Please write a summary of our conversation so far.",
        "Background: I have two cats.",
        "Ingredients: flour and eggs. What can I bake?",
        "周五：去看牙医",
    ],
)
def test_the_users_own_markup_and_headings_are_theirs(text):
    assert own_words(text) == (text, "")


@pytest.mark.parametrize("piece", ["<a-b>", "```", "{", "[", CHANNEL + "\n", "# a.md\n", "Ada: "])
def test_a_long_run_of_near_misses_is_read_to_its_end(piece):
    assert own_words(piece * (500_000 // len(piece)) + " The end. ").text.endswith("The end.")


@pytest.mark.parametrize(
    "text",
    [
        "[SUGGESTION MODE: say what the user may type next about zanzibar]",
        "Use no tools. Write a full summary of the conversation so far. " + "Name each zanzibar file. " * 12,
    ],
    ids=["next prompt", "compaction"],
)
def test_a_programs_own_prompt_is_never_found(memory, text):
    tell(memory, "monday", text)
    assert memory.search("zanzibar", user="zhao") == []


def test_a_schedulers_turns_are_not_where_the_user_left_off(memory):
    tell(memory, "evening", "Help me outline a talk on the history of lighthouses.", days_ago=1)
    for hour in range(6):
        turn = [
            user("Hourly job: look through the inbox, and always reply NOTHING_NEW if it is empty."),
            assistant("NOTHING_NEW"),
        ]
        memory.session(f"job-{hour}", "zhao").add(turn, at=NOW - timedelta(hours=7 - hour))
    prompt = sent_text(ask(memory, "Where did we leave off?").messages)
    assert "lighthouses" in prompt
    assert "NOTHING_NEW" not in prompt


SPEAKERS = {
    "name": lambda name, text: user(text, name=name),
    "label": lambda name, text: user(f"{name}: {text}"),
    "brackets": lambda name, text: user(f"[{name}]: {text}"),
    "envelope": lambda name, text: user(json.dumps({"message_id": "7", "sender": name}) + f"\n{text}"),
}


@pytest.mark.parametrize("said", SPEAKERS.values(), ids=list(SPEAKERS))
def test_in_a_group_wishes_and_private_words_go_only_with_their_speakers_requests(memory, said):
    earlier = memory.session("march", "zhao")
    earlier.add(exchanges(20), at=NOW - timedelta(days=40))
    for text in ("From now on, keep your answers short.", "I was diagnosed with depression and I take sertraline."):
        earlier.add([said("Ada", text), assistant("OK.")], at=NOW - timedelta(days=20))

    def prompt(name, request):
        chat = memory.session(f"{name} asks {request}", "zhao")
        chat.add(said(name, request), at=NOW)
        context = chat.context(budget=4000)
        chat.clear()
        return sent_text(context.messages)

    assert memory.search("sertraline", user="zhao")[0].speaker == "Ada"
    assert "answers short" in prompt("Ada", "Explain binary search")
    assert "answers short" not in prompt("Ben", "Explain binary search")
    assert "sertraline" in prompt("Ada", "What medicine do I take for my depression?")
    assert "sertraline" not in prompt("Ben", "What medicine do I take for my depression?")
    assert "sertraline" not in prompt("Ben", "What do you know about me?")
