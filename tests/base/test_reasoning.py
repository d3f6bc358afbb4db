"""Inline reasoning is kept in the log, and is treated everywhere else as `reasoning_content` is."""

import json

import pytest

from tests.support.messages import assistant, calls, result, user
from threadkeep._base.messages import searchable_text, text_of, with_reasoning_apart
from threadkeep._base.reasoning import split_reasoning
from threadkeep._base.tokens import log_tokens
from threadkeep._context.providers import PROVIDERS
from threadkeep._engine.history_sync.sync import fingerprint

FORMS = [
    *(f"<{tag}>{{}}</{tag}>{{}}" for tag in ("think", "thinking", "thought", "reasoning", "seed:think")),
    "\n<think>\n{}\n</think>\n\n{}",
    "◁think▷{}◁/think▷{}",
    "[THINK]{}[/THINK]{}",
    "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>{}<|return|>",
    "analysis{}assistantfinal{}",
    "{}</think>{}",
    "{}\n</think>\n\n{}",
    "<think></think><think>{}</think>{}",
]
INLINE = assistant("<think>Walnuts? Only a guess.</think>Noted: penicillin.")
APART = assistant("Noted: penicillin.", reasoning_content="Walnuts? Only a guess.")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("said", [("Walnuts? Only a guess.", "Noted: penicillin."), ("是核桃吗？", "记下了：青霉素。")])
def test_each_way_of_marking_it_is_understood(form, said):
    assert split_reasoning(form.format(*said)) == said


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("<think>Cut sho", ("Cut sho", "")),
        ("<think>Write `</think>` and ```</think>Done", ("Write `</think>` and ```", "Done")),
        ("One.\n<think>Hm</think>Two.", ("Hm", "One.\nTwo.")),
        ("<think>Hm</think>Use `<think>`.", ("Hm", "Use `<think>`.")),
    ],
)
def test_it_may_be_unclosed_or_come_later(text, parts):
    assert split_reasoning(text) == parts


@pytest.mark.parametrize(
    "text",
    [
        "It writes <think>some steps</think> first.",
        "<think> is a tag, and </think> ends it.",
        "<think>标签用来包住推理，以</think>结尾。",
        "Split the reply at </think> to get the answer.",
        "用</think>标签结束。",
        "`<think>a</think>` is the form.",
        "Like so:\n```xml\n<think>\na\n</think>\n```",
        "Like so:\n~~~\na.\n</think>\n",
        "Like so:\n\n    <think>a</think>",
        "analysis of the data follows",
    ],
)
def test_a_marker_that_is_spoken_of_is_text(text):
    assert split_reasoning(text) == ("", text)


def test_only_an_assistant_reasons():
    assert text_of(user(INLINE["content"])) == text_of(result("a", INLINE["content"])) == INLINE["content"]


def test_other_parts_and_other_reasoning_are_kept():
    refusal = {"type": "refusal", "refusal": "不行"}
    message = assistant([{"type": "text", "text": "<think>想</think>好"}, refusal], reasoning="先")
    assert with_reasoning_apart(message) == assistant([{"type": "text", "text": "好"}, refusal], reasoning="先\n\n想")


@pytest.mark.parametrize("derive", [searchable_text, fingerprint, log_tokens])
def test_what_derives_from_a_reply_ignores_it(derive):
    assert derive(INLINE) == derive(assistant("Noted: penicillin."))


def test_it_is_logged_but_not_recalled(past):
    past.talk(3, "I have an allergy", INLINE)
    assert past.memory.session("s0", user="u").messages()[1] == INLINE
    assert past.search("walnuts") == []
    assert "Noted: penicillin." in past.recalled("What did you note about penicillin and my allergy?")


@pytest.mark.parametrize("provider", [None, *PROVIDERS])
def test_each_provider_gets_it_as_it_gets_reasoning_content(memory, provider):
    tools = [{"type": "function", "function": {"name": "f"}}]
    prompts = []
    for name, reply in (("inline", INLINE), ("apart", APART)):
        session = memory.session(name)
        session.add([user("Hi"), reply, user("Check"), calls("a") | reply, result("a")])
        context = session.context(budget=1000, provider=provider, tools=tools)
        prompts.append((context.messages, context.tokens))
    assert prompts[0] == prompts[1]


def test_it_is_not_exported_for_fine_tuning(memory, tmp_path):
    memory.session("s", user="u").add([user("Hi"), INLINE])
    memory.export(tmp_path / "out.jsonl", user="u", format="finetune")
    assert json.loads((tmp_path / "out.jsonl").read_text())["messages"][1] == assistant("Noted: penicillin.")
