"""Each provider is sent what it requires, from a log that keeps everything."""

import pytest

from tests.support import legal
from tests.support.histories import TOOLS, png
from tests.support.messages import assistant, calls, exchanges, result, user
from threadkeep import InputError, Memory

THINKING = [{"type": "thinking", "thinking": "先查订单。", "signature": "c2ln"}]
LINK = {"type": "image_url", "image_url": {"url": "https://example.com/cat.png"}}
TWO_TURNS = [
    *(user("订单呢？"), calls("a", reasoning_content="old"), result("a"), assistant("已发货。")),
    *(user("And the other?"), calls("a", reasoning_content="new"), result("a")),
]


def sent(chat, provider, tools=None, **options):
    context = chat.context(provider=provider, tools=tools, **{"budget": 4000, "recall": 0} | options)
    legal.check(context, provider=provider, tools=tools)
    return context.messages


def reasoning(messages):
    return [(key, value) for message in messages for key, value in message.items() if key.startswith("reasoning")]


@pytest.mark.parametrize(
    ("provider", "tools", "expected"),
    [
        (None, TOOLS, [("reasoning_content", "new")]),
        ("qwen", TOOLS, [("reasoning_content", "new")]),
        ("ollama", TOOLS, [("reasoning", "new")]),
        ("deepseek", TOOLS, [("reasoning_content", text) for text in ("old", "", "new")]),
        ("deepseek", None, []),
        *((provider, TOOLS, []) for provider in ("openai", "gemini", "mistral", "gemma")),
    ],
)
def test_reasoning_survives_a_restart_and_goes_to_those_who_need_it(store, provider, tools, expected):
    with Memory(store) as memory:
        memory.session("s").add(TWO_TURNS)
    with Memory(store) as memory:
        assert reasoning(sent(memory.session("s"), provider, tools)) == expected


@pytest.mark.parametrize("provider", legal.PROVIDERS)
def test_a_message_that_only_calls_has_null_or_empty_content_by_provider(chat, provider):
    chat.add(TWO_TURNS)
    assert sent(chat, provider, TOOLS)[1]["content"] == (None if provider in ("openai", "anthropic", "gemini") else "")


@pytest.mark.parametrize("provider", legal.PROVIDERS)
def test_unknown_fields_go_to_all_but_the_strict(chat, provider):
    part = {"type": "text", "text": "你好"}
    message = user([part | {"cache_control": {"type": "ephemeral"}}], vendor={"deep": [1]})
    chat.add(message)
    assert sent(chat, provider) == [user([part]) if provider in ("openai", "mistral") else message]


def test_gemini_gets_its_signatures_back_and_a_stand_in_for_another_models_call(chat):
    signed = calls("a", "b")
    signed["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "c2ln"}}
    chat.add([user("查"), signed, result("a"), result("b"), calls("c"), result("c")])
    messages = sent(chat, "gemini")
    assert messages[1] == signed
    assert messages[4]["tool_calls"][0]["extra_content"] == {
        "google": {"thought_signature": "skip_thought_signature_validator"}
    }


@pytest.mark.parametrize("provider", ["openai", "anthropic", "mistral"])
def test_call_ids_are_made_legal_and_keep_their_new_names_as_the_prompt_grows(chat, provider):
    chat.add(TWO_TURNS)
    before = sent(chat, provider)
    chat.add([calls("a", "调用"), result("调用", "二"), result("a", "一")])
    after = sent(chat, provider)
    assert after[: len(before)] == before
    assert [call["id"] for call in after[-3]["tool_calls"]] == [after[-1]["tool_call_id"], after[-2]["tool_call_id"]]


def test_openai_gets_its_own_call_ids_back_and_short_ones_for_another_servers(chat):
    own, long = "call_" + "a" * 24, "chatcmpl-tool-" + "b" * 32
    chat.add([user("查"), calls(own, long), result(own), result(long)])
    assert [len(message["tool_call_id"]) for message in sent(chat, "openai")[2:]] == [len(own), 9]


@pytest.mark.parametrize(
    ("provider", "last"), [("openai", user("Hi", name="ann")), ("mistral", user("ann: Hi"))], ids=["openai", "mistral"]
)
def test_a_name_that_would_be_refused_opens_the_users_text(chat, provider, last):
    chat.add([user("你好", name="赵 六"), assistant("你好！", name="Help desk"), user("Hi", name="ann")])
    assert sent(chat, provider) == [user("赵 六: 你好"), assistant("你好！"), last]


@pytest.mark.parametrize("provider", ["anthropic", "mistral"])
def test_a_prompt_does_not_end_with_the_assistant_where_that_is_refused(chat, provider):
    chat.add(exchanges(2))
    assert sent(chat, provider)[-1] == user("[Continue.]")
    assert len(sent(chat, provider, max_messages=4)) == 3


@pytest.mark.parametrize("provider", ["mistral", "gemma"])
def test_strict_templates_get_one_plain_reply_a_turn(chat, provider):
    chat.add([user("查"), calls("a"), result("a"), user("Well?"), assistant("稍等。"), assistant("Done."), user("好")])
    contents = [message["content"] for message in sent(chat, provider, TOOLS)[3:]]
    assert contents == ["[No reply was given.]", "Well?", "稍等。\n\nDone.", "好"]


def test_gemma_without_tools_gets_calls_and_results_in_words(chat):
    chat.add([user("查"), calls("a", "b"), result("a", "一"), result("b", "二"), user("Well?"), assistant("好了。")])
    assert sent(chat, "gemma") == [
        user("查"),
        assistant("[Called look_up with {}]\n[Called look_up with {}]"),
        user("[Tool result]\n一\n\n[Tool result]\n二\n\nWell?"),
        assistant("好了。"),
    ]


def test_openais_cache_breakpoint_reaches_it_and_costs_nothing(chat):
    part = {"type": "text", "text": "你好"}
    chat.add(marked := user([part | {"prompt_cache_breakpoint": {"mode": "explicit"}}]))
    assert (sent(chat, "openai"), sent(chat, "mistral")) == ([marked], [user([part])])
    assert chat.context(budget=100, provider="openai").tokens == legal.size([user([part])])


@pytest.mark.parametrize(("marked_tools", "kept"), [(0, "3456"), (1, "456"), (4, "")])
def test_a_request_has_at_most_four_cache_controls_and_the_log_keeps_all(chat, marked_tools, kept):
    marker = {"cache_control": {"type": "ephemeral"}}
    for n in "123456":
        chat.add([user([{"type": "text", "text": n} | marker]), assistant("好")])
    messages = chat.context(budget=2000, tools=[TOOLS[0] | marker] * marked_tools).messages
    assert "".join(m["content"][0]["text"] for m in messages[::2] if "cache_control" in m["content"][0]) == kept
    assert str(chat.messages()).count("cache_control") == 6
    assert str(chat.context(budget=2000).messages).count("cache_control") == 4


def test_gemma_gets_the_system_text_in_its_first_user_message(chat):
    chat.add(user("你好"))
    assert sent(chat, "gemma", system="Be brief.") == [user("Be brief.\n\n你好")]


def test_ollama_gets_inline_images_and_the_address_of_a_linked_one(chat):
    chat.add(user([png(10, 10), LINK]))
    assert sent(chat, "ollama") == [
        user([png(10, 10), {"type": "text", "text": "[image: https://example.com/cat.png]"}])
    ]


def test_an_image_from_a_tool_becomes_a_note(chat):
    chat.add([user("截图"), calls("a"), result("a", [LINK])])
    assert sent(chat, "openai")[-1] == result("a", [{"type": "text", "text": "[image not shown]"}])


def test_anthropic_gets_no_blank_text(chat):
    chat.add([user(" "), assistant("?"), user([{"type": "text", "text": ""}, LINK])])
    assert sent(chat, "anthropic") == [user("(empty)"), assistant("?"), user([LINK])]


@pytest.mark.parametrize("recall", [0, None])
def test_anthropic_gets_thinking_back_exactly_while_all_before_it_is_unchanged(chat, recall):
    chat.add([*exchanges(200), user("请核对 151 plus 152")])
    made_after, seen = {}, set()
    for n in range(25):
        made_after[f"c{n}"] = sent(chat, "anthropic", budget=1500, recall=recall)
        chat.add([calls(f"c{n}", thinking_blocks=THINKING), result(f"c{n}", "结果 " * 8)])
        messages = sent(chat, "anthropic", budget=1500, recall=recall)
        for place, message in enumerate(messages):
            if "tool_calls" in message:
                unchanged = messages[:place] == made_after[message["tool_calls"][0]["id"]]
                assert message.get("thinking_blocks") == (THINKING if unchanged else None)
                seen.add(unchanged)
    assert seen == {True, False}


def test_an_unknown_provider_is_refused_with_the_choices(chat):
    with pytest.raises(InputError, match=r"'claude'.*anthropic"):
        chat.context(budget=100, provider="claude")
