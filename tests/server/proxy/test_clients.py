"""What real chat clients do: they touch the history that they resend, and send other work under the chat's id."""

import logging
from itertools import count
from random import Random

import pytest

from tests.support.clients import PLAIN_DECORATIONS, Client
from tests.support.messages import assistant, calls, result, user
from tests.support.scripted import Fail, Say

PATH = "/v1/chat/completions"
MONDAY = "/users/zhao/sessions/monday"
TOPICS = [
    "周末去哪里爬山",
    "How long do eggs keep",
    "推荐一本小说",
    "Why is the sky blue",
    "怎么煮米饭",
    "What is a prime",
]


@pytest.fixture
def ask(proxy, scripted):
    numbers = count()
    scripted.default = lambda request: f"<think>想一想</think>这是第{next(numbers)}个回答。"

    def ask(messages, base=MONDAY, **options):
        response = proxy.post(base + PATH, json={"model": "m", "messages": messages}, **options)
        assert response.status_code == 200, response.text
        return response.json()["choices"][0]["message"]["content"]

    return ask


def talk(client, ask, questions, base=MONDAY):
    for question in questions:
        client.history += [question, ask(client.request(question), base)]
        if client.task:
            ask(client.task_request(), base)


@pytest.mark.parametrize("base", ["/users/{}/sessions/monday", "/users/{}"])
def test_whatever_a_client_does_to_its_history_it_is_one_conversation(ask, scripted, memory, base):
    for seed in range(15):
        client, name = Client.random(Random(seed)), f"user{seed}"
        talk(client, ask, ["我的储物柜密码是 4417。", *TOPICS], base.format(name))
        ask(sent := client.request("我的储物柜密码是多少？"), base.format(name))
        [info] = memory.sessions(name)
        assert (info.messages, len(memory.session(info.id, name).entries(superseded=True))) == (16, 16), seed
        assert "4417" in scripted.requests[-1].text
        assert all(message["content"] in scripted.requests[-1].text for message in sent if message["role"] == "user")


@pytest.mark.parametrize("base", ["/users/{}/sessions/monday", "/users/{}"])
def test_whatever_a_client_does_a_deletion_or_a_redaction_is_honoured(ask, scripted, memory, base):
    for seed in range(15):
        random, name = Random(seed), f"user{seed}"
        client, place = Client.random(random), random.randint(2, 3)
        client.exchanges_sent = None
        talk(client, ask, [*TOPICS[:place], "Write to ann@example.com about it.", *TOPICS[place:4]], base.format(name))
        redacted = ["Write to [REDACTED] about it.", client.history[2 * place + 1]]
        client.history[2 * place : 2 * place + 2] = random.choice([[], redacted])
        talk(client, ask, ["Who do I write to?"], base.format(name))
        [info] = memory.sessions(name)
        assert info.messages == len(client.history), seed
        assert "ann@" not in str(memory.search("write to ann example", user=name)) + scripted.requests[-1].text


def converse(ask, base, request, window):
    """Seven turns, of which the first has a code. `request` takes the last `window` messages, the question and n."""
    history = []
    for n, question in enumerate(["我的储物柜密码是 4417。", *TOPICS]):
        history += [user(question), assistant(ask(request(history[-window:], question, n), base))]


@pytest.mark.parametrize("base", [MONDAY, "/users/zhao"])
@pytest.mark.parametrize("window", [2, 99])
@pytest.mark.parametrize("decorate", PLAIN_DECORATIONS)
def test_plain_words_around_a_question_and_equal_replies_make_one_conversation(
    ask, scripted, memory, base, window, decorate
):
    scripted.default = "好的"
    converse(ask, base, lambda kept, question, n: [*kept, user(decorate(question, n))], window)
    assert [info.messages for info in memory.sessions("zhao")] == [14]
    assert "4417" in scripted.requests[-1].text


EXAMPLES = [user("早"), assistant("Morning"), user("晚安"), assistant("Good night")]
HABITS = {
    "examples first": lambda kept, question, n: [*EXAMPLES, *kept, user(question)],
    "a note last": lambda kept, question, n: [*kept, user(question), user(f"Stay in character. Turn {n}.")],
    "opens with a reply": lambda kept, question, n: [*kept[1:], user(question)],
    "a footer on replies": lambda kept, question, n: [
        *(assistant(f"{each['content']}\n用量：12") if each["role"] == "assistant" else each for each in kept),
        user(question),
    ],
}


@pytest.mark.parametrize("base", [MONDAY, "/users/zhao"])
@pytest.mark.parametrize("window", [2, 4])
@pytest.mark.parametrize("habit", HABITS)
def test_what_leaves_a_clients_window_stays_whatever_it_puts_around_the_window(
    ask, scripted, memory, base, window, habit
):
    converse(ask, base, HABITS[habit], window)
    assert len(memory.sessions("zhao")) == 1
    assert all(question in scripted.requests[-1].text for question in ["4417", *TOPICS])


@pytest.mark.parametrize("preset", [EXAMPLES, [assistant("你好，想聊什么？")]])
def test_chats_that_open_with_the_same_preset_do_not_replace_each_other(ask, memory, preset):
    chats = [[*preset, user(question)] for question in TOPICS[:3]]
    for _ in range(2):
        for history in chats:
            history += [assistant(ask(history, "/users/zhao")), user("继续")]
    stored = [memory.session(info.id, "zhao").messages() for info in reversed(memory.sessions("zhao"))]
    assert stored == [history[:-1] for history in chats]


@pytest.mark.parametrize("clock", ["[2026-03-02 09:{:02}] ", "Current time: 09:{:02}\n", "当前时间：9:{:02}\n"])
def test_a_clock_in_the_first_message_does_not_store_the_history_again_each_turn(ask, chat, clock):
    def request(kept, question, n):
        first, *rest = [*kept, user(question)]
        return [user(clock.format(n) + first["content"]), *rest]

    converse(ask, MONDAY, request, 99)
    assert len(chat.entries(superseded=True)) == 14


def test_a_time_that_the_user_corrects_is_an_edit(ask, chat):
    reply = assistant(ask([user("会议时间：9:00\n请记下")]))
    ask([corrected := user("会议时间：9:30\n请记下"), reply, user("几点开会？")])
    assert chat.messages()[0] == corrected


def test_chats_with_equal_replies_are_told_apart_by_their_questions(ask, scripted, memory):
    scripted.default = "OK"
    ask([user("Please book it")], "/users/zhao")
    ask([user("ok"), assistant("OK"), user("再见")], "/users/zhao")
    assert sorted(info.messages for info in memory.sessions("zhao")) == [2, 4]


def test_a_conversation_is_found_without_the_tool_steps_of_its_only_turn(ask, memory):
    answer = ask([user("天气？"), calls("a"), result("a", "晴")], "/users/zhao")
    ask([user("天气？"), assistant(answer), user("谢谢")], "/users/zhao")
    assert [info.messages for info in memory.sessions("zhao")] == [6]


@pytest.mark.parametrize(
    "stranger",
    [
        [user("Summarise this file.")],
        [user("ok")],
        [user("列出文件"), calls("a"), result("a")],
        [user("x"), assistant("y"), user("z")],
    ],
)
def test_a_request_that_is_no_part_of_the_conversation_never_rewinds_it(ask, scripted, chat, memory, stranger):
    history = [user("你好")]
    for question in ("ok", "再见"):
        history += [assistant(ask(history)), user(question)]
    ask(history)
    before = chat.messages()
    ask(stranger)
    assert [message["role"] for message in scripted.requests[-1].messages] == [each["role"] for each in stranger]
    assert chat.messages()[: len(before)] == before
    ask([*before, user("还有")])
    assert [message["content"] for message in scripted.requests[-1].messages[:-1:2]] == ["你好", "ok", "再见"]
    assert not any(entry.superseded for entry in chat.entries(superseded=True))


def test_lone_prompts_to_one_session_all_stay_and_each_has_a_window_of_its_own(ask, scripted, chat):
    for question in (questions := ["帮我订去北京的机票", "帮我订去上海的机票", "hi"]):
        ask([user(question)])
        assert len(scripted.requests[-1].messages) == 1
    assert [message["content"] for message in chat.messages()[::2]] == questions


def test_tool_steps_that_a_client_strips_stay(ask, scripted, chat):
    ask([user("天气？"), calls("a"), result("a", "晴"), assistant("晴天。"), user("好")])
    ask([user("天气？"), assistant("晴天。"), user("好"), assistant("这是第0个回答。"), user("谢谢")])
    assert len(chat.entries(superseded=True)) == len(chat.messages()) == 8


@pytest.mark.parametrize("header", ["X-Threadkeep-Task", "X-OpenAI-Subagent", "X-Claude-Code-Request-Class"])
def test_a_request_that_is_marked_as_a_task_passes_through(ask, memory, header):
    ask([user("起个标题")], headers={header: "title_generation"})
    assert memory.users() == []


@pytest.mark.parametrize("chat_id", ["temporary:9zLiZBLg", "local:9zLiZBLg"])
def test_a_temporary_chat_of_open_webui_is_not_remembered(ask, memory, chat_id):
    ask([user("这是个秘密")], headers={"X-OpenWebUI-Chat-Id": chat_id})
    assert memory.users() == []


def test_blank_and_unfilled_headers_count_as_absent(ask, chat):
    ask([user("你好")], headers={"X-Threadkeep-Task": "", "X-Threadkeep-Session": "{{CHAT_ID}}"})
    assert len(chat.messages()) == 2


@pytest.mark.parametrize(
    ("source", "naming"),
    [
        ("header:X-OpenWebUI-User-Id", lambda name: ({}, {"X-OpenWebUI-User-Id": name})),
        ("body:user", lambda name: ({"user": name}, {})),
        ("body:metadata.user_id", lambda name: ({"metadata": {"user_id": name}}, {})),
    ],
)
def test_a_server_can_be_told_where_a_client_names_its_user(serve, scripted, memory, source, naming):
    server = serve(upstream=scripted.url, user_from=source, session_from="header:X-Chat")

    def post(name, text):
        fields, headers = naming(name)
        return server.post(PATH, json={"messages": [user(text)]} | fields, headers=headers | {"X-Chat": "100%25"})

    post("alice", "My salary is 9000.")
    assert post("bob", "What is my salary?").headers["x-threadkeep-session"] == "100%2525"
    assert "9000" not in scripted.requests[1].text
    assert [post(name, "hi").status_code for name in ("", "{{USER_ID}}")] == [400, 400]
    assert [(info.user, info.id) for name in memory.users() for info in memory.sessions(name)] == [
        ("alice", "100%25"),
        ("bob", "100%25"),
    ]


def test_a_request_sets_its_own_budget_and_recall(ask, proxy, scripted):
    history = [user("我的猫叫团子"), *(each(f"number {n}") for n in range(99) for each in (assistant, user))]
    history += [assistant("好"), user("我的猫叫什么？")]
    for headers in ({}, {"X-Threadkeep-Budget": "300"}, {"X-Threadkeep-Recall": "0"}):
        ask(history, headers=headers)
    plain, smaller, quiet = scripted.requests
    assert len(smaller.messages) < len(plain.messages)
    assert ("团子" in plain.text, "团子" in quiet.text) == (True, False)
    refused = proxy.post(MONDAY + PATH, json={"messages": history}, headers={"X-Threadkeep-Budget": "-1"})
    assert "X-Threadkeep-Budget" in refused.json()["error"]["message"]


def test_a_desktop_app_is_let_in_and_a_web_page_is_not(serve, scripted):
    server, fetching = serve(upstream=scripted.url, token="t0ken"), {"Sec-Fetch-Site": "cross-site"}
    key = {"Authorization": "Bearer t0ken"}
    assert server.get("/v1/models", headers=fetching | key).status_code == 200
    assert server.get("/v1/models", headers=fetching | key | {"Origin": "https://example.com"}).status_code == 403
    assert server.get("/api/users", headers=fetching, auth=("", "t0ken")).status_code == 403


def test_a_model_that_reads_only_part_of_the_prompt_is_warned_of(ask, scripted, caplog):
    scripted.script(Say(prompt_tokens=600), Say(prompt_tokens=128))
    with caplog.at_level(logging.WARNING, "threadkeep"):
        for _ in range(2):
            ask([user("word " * 600)])
    assert ["read 128 of" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize(
    "message",
    [
        "The number of tokens to keep is greater than the context length",
        "The prompt is longer than the maximum model length of 4096",
        "The input is longer than the model's context length",
        "Your request exceeded model token limit: 8192",
        "Prompt too long",
        "Prompt exceeds max length",
        "invalid params, context window exceeds limit",
        "Please reduce the length of the messages or completion.",
        "Input is too long for requested model.",
        "prompt too long; exceeded max context length by 9 tokens",
        "exceeded max context length",
    ],
)
def test_each_servers_words_for_an_overflow_get_a_shorter_prompt(ask, scripted, message):
    scripted.script(Fail(400, message))
    ask([*(each(f"number {n}") for n in range(20) for each in (user, assistant)), user("好")])
    assert len(scripted.requests[1].messages) < len(scripted.requests[0].messages)


def test_routes_that_need_no_memory_pass_through(proxy, scripted, memory):
    assert proxy.post(f"{MONDAY}/v1/embeddings", json={"model": "e", "input": "你好"}).json()["data"][0]["embedding"]
    assert proxy.get("/v1/models/%2E%2E/admin").status_code == 404
    assert (len(scripted.requests), memory.users()) == (1, [])


def test_a_client_that_keeps_its_first_exchange_before_a_window_loses_nothing(ask, chat):
    history = []
    for question in [*TOPICS, *TOPICS]:
        history += [user(question), assistant(ask([*history[:2], *history[2:][-4:], user(question)]))]
    assert (len(chat.messages()), len(chat.entries(superseded=True))) == (24, 24)
