"""DeepSeek's, LibreChat's and LlamaIndex's files."""

import json
import zipfile
from datetime import timedelta

import pytest

from tests.support.messages import assistant, result, system, user
from tests.support.transfers import NOON, SAMPLES, call, everything, only_session, reasons, sample
from threadkeep import InputError


@pytest.mark.parametrize("name", ["deepseek.json", "librechat.json"])
def test_citations_find_their_pages_when_numbers_were_saved_with_a_point(memory, write, name):
    memory.import_file(write(json.loads((SAMPLES / name).read_bytes(), parse_int=float)))
    assert memory.import_file(SAMPLES / name).added == 0


class TestDeepSeek:
    def test_the_newest_branch_keeps_its_search_reasoning_citations_and_files(self, memory):
        chat = only_session(memory, SAMPLES / "deepseek.json")
        assert chat.messages() == [
            user("龙井什么时候采？\n\n[file: 茶园.pdf]"),
            assistant("", tool_calls=[call("call_2_0", "search", "{}")]),
            result("call_2_0", "[采茶时节](https://example.com/tea)\n清明前最好。") | {"name": "search"},
            assistant("清明前([example.com](https://example.com/tea))。", reasoning_content="看搜索结果。"),
            user("[file: prices.png]\n\nHow much is a kilo?"),
            assistant("About 2,000 yuan."),
        ]
        assert [(entry.at - NOON).seconds for entry in chat.entries()] == [1, 1, 1, 1, 20, 20]
        assert (chat.id, chat.info().metadata) == ("tea", {"title": "龙井"})

    def test_a_later_export_supersedes_the_branch_that_was_edited(self, memory, write):
        [earlier] = sample("deepseek.json")
        del earlier["mapping"]["5"], earlier["mapping"]["6"]
        assert only_session(memory, write([earlier])).messages()[-1] == assistant("Of what?")
        assert memory.import_file(SAMPLES / "deepseek.json").added == 2
        assert [entry.superseded for entry in memory.session("tea").entries(superseded=True)].count(True) == 2

    def test_an_archive_of_sessions_gives_the_branch_that_each_names(self, memory, tmp_path):
        found = {"type": "TOOL_FIND", "pattern": "龙井"}
        replies = [[found, {"type": "RESPONSE", "content": "好"}, {"type": "TIP", "content": "仅供参考"}], []]
        messages = [
            {"id": 1, "parent_id": None, "role": "USER", "fragments": [{"type": "REQUEST", "content": "你好"}]},
            *({"id": n, "parent_id": 1, "role": "ASSISTANT", "fragments": each} for n, each in enumerate(replies, 2)),
        ]
        with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
            archive.writestr("manifest.json", '{"export_format_version": 3}')
            archive.writestr("chat_session_index.json", '[{"id": "s"}]')
            archive.writestr(
                "chat_sessions/s.json", json.dumps({"id": "s", "current_message_id": 2, "messages": messages})
            )
        report = memory.import_file(tmp_path / "export.zip")
        assert (report.format, report.failed) == ("deepseek", 0)
        assert memory.session("s").messages() == [
            user("你好"),
            assistant("", tool_calls=[call("call_2_0", "find", '{"pattern":"龙井"}')]),
            result("call_2_0", "") | {"name": "find"},
            assistant("好\n\n[tip: 仅供参考]"),
        ]


def nested(items, parent):
    return [
        item | {"children": nested(items, item["messageId"])} for item in items if item["parentMessageId"] == parent
    ]


class TestLibreChat:
    def test_the_newest_branch_keeps_its_steps_citations_files_and_quotations(self, memory):
        chat = only_session(memory, SAMPLES / "librechat.json")
        assert chat.messages() == [
            user("明天能跑步吗？\n\n[image: route.png]"),
            assistant(
                "", reasoning_content="先查天气。", tool_calls=[call("c1", "web_search", '{"query":"杭州天气"}')]
            ),
            result("c1", "晴") | {"name": "web_search"},
            assistant("明天晴。([example.com](https://example.com/sky))"),
            user("> 明天晴\n\nHow far?"),
            assistant("Five kilometres.", reasoning_content="A beginner."),
        ]
        assert chat.entries()[-1].at == NOON + timedelta(seconds=5)
        assert chat.info().metadata == {"title": "跑步", "instructions": "Be brief."}

    @pytest.mark.parametrize("form", ["messagesTree", "messages", "one branch"])
    def test_every_choice_in_the_export_dialogue_gives_the_same_conversation(self, memory, write, form):
        first, data = memory.import_file(SAMPLES / "librechat.json"), sample("librechat.json")
        items = data.pop("messages")
        del data["options"]
        if form == "one branch":
            data |= {"branches": False, "messages": [item for item in items if item["messageId"] != "x"]}
        else:
            data |= {"recursive": True, form: nested(items, items[0]["parentMessageId"])}
        again = memory.import_file(write(data))
        assert (again.added, again.present, again.sessions) == (0, first.added, ["run"])

    def test_a_long_recursive_export_is_read_or_says_which_option_to_change(self, memory, write):
        def chain(length):
            opened = '{"isCreatedByUser": true, "text": "好", "children": [' * length
            return write(f'{{"messagesTree": [{opened}{"]}" * length}]}}'.encode())

        assert memory.import_file(chain(200)).added == 200
        with pytest.raises(InputError, match="with Recursive off"):
            memory.import_file(chain(100_000))


class TestLlamaIndex:
    def test_each_key_is_a_session_with_its_blocks(self, memory):
        report = memory.import_file(SAMPLES / "llamaindex.json")
        image = {"type": "image_url", "image_url": {"url": "https://example.com/lake.png"}}
        assert everything(memory) == {
            (None, "周一"): [
                system("你是天气助手。"),
                user([{"type": "text", "text": "这里明天下雨吗？"}, image]),
                assistant(
                    "", reasoning_content="照片里是西湖。", tool_calls=[call("c1", "weather", '{"city":"杭州"}')]
                ),
                result("c1", "小雨"),
                assistant("明天有小雨。"),
            ],
            (None, "bees"): [
                user("Count my hives.\n[file: hives.txt]"),
                assistant("", tool_calls=[call("c2", "count", "{}")]),
                result("c2", "2") | {"name": "count"},
                assistant("Two."),
            ],
        }
        assert "A mark stands for each" in reasons(report)

    @pytest.mark.parametrize(
        "saved",
        [json.dumps, lambda store: {"token_limit": 3000, "chat_store": store, "chat_store_key": "u"}],
        ids=["as a string", "in a memory"],
    )
    def test_older_stores_and_memories_are_read(self, memory, write, saved):
        store = {"store": {"u": [user("你好", additional_kwargs={})]}, "class_name": "SimpleChatStore"}
        assert only_session(memory, write(saved(store))).messages() == [user("你好")]

    def test_a_store_that_has_grown_adds_its_tail(self, memory, write):
        earlier = sample("llamaindex.json")
        del earlier["store"]["bees"][1:]
        memory.import_file(write(earlier))
        report = memory.import_file(SAMPLES / "llamaindex.json")
        assert (report.added, report.sessions) == (3, ["周一", "bees"])

    def test_a_block_of_an_unknown_kind_keeps_its_text_or_gets_a_mark(self, memory, write):
        blocks = [{"block_type": "note", "text": "你好"}, {"block_type": "hologram"}]
        assert only_session(memory, write([{"role": "user", "blocks": blocks}])).messages() == [
            user("你好\n[hologram]")
        ]


class TestOpenWebUI:
    def chat(self):
        def item(parent, role, content, second, **fields):
            at = int(NOON.timestamp()) + second
            return {"parentId": parent, "role": role, "content": content, "timestamp": at, **fields}

        thought = '<details type="reasoning" done="true">\n<summary>Thought</summary>\n> 想一想\n</details>\n'
        items = {
            "a": item(None, "user", "哪种蕨耐寒？", 0, files=[{"type": "file", "name": "花园.pdf"}]),
            "b": item("a", "assistant", thought + "对开蕨。", 5, model="qwen3"),
            "c": item("a", "assistant", "A reply that was not chosen", 9),
        }
        chat = {"id": "", "title": "蕨", "history": {"messages": items, "currentId": "b"}, "messages": []}
        return {"id": "c1", "user_id": "x", "title": "蕨", "chat": chat, "created_at": int(NOON.timestamp())}

    def test_the_chosen_branch_keeps_its_dates_reasoning_files_and_model(self, memory, write):
        chat = only_session(memory, path := write([self.chat()]))
        assert chat.messages() == [
            user("哪种蕨耐寒？\n\n[file: 花园.pdf]"),
            assistant("对开蕨。", reasoning_content="想一想"),
        ]
        assert [(entry.at - NOON).seconds for entry in chat.entries()] == [0, 5]
        assert (chat.id, chat.info().metadata, chat.entries()[1].metadata) == (
            "c1",
            {"title": "蕨"},
            {"model": "qwen3"},
        )
        report = memory.import_file(path)
        assert (report.format, report.added) == ("open-webui", 0)

    def test_a_message_with_an_unknown_role_is_reported_and_does_not_cut_the_branch(self, memory, write):
        history = (chat := self.chat())["chat"]["history"]
        history["messages"]["c"] |= {"parentId": "d"}
        history["messages"]["d"], history["currentId"] = {"parentId": "b", "role": "narrator", "content": "…"}, "c"
        report = memory.import_file(write([chat]))
        assert (report.added, "unknown role" in reasons(report)) == (3, True)

    def test_a_chat_with_only_a_list_of_messages_is_read_in_order(self, memory, write):
        said = [user("Name a fern"), assistant("Hart's tongue.")]
        assert only_session(memory, write([{"id": "c1", "chat": {"messages": said}}])).messages() == said


@pytest.mark.parametrize("shape", ["list", "object", "lines"])
@pytest.mark.parametrize(
    ("format", "message"),
    [
        ("openai", user("你好")),
        ("openai", {"role": "assistant", "tool_calls": [call("c1", "search", "{}")]}),
        ("langchain", {"type": "human", "content": "你好"}),
        ("langchain", {"type": "human", "data": {"content": "你好"}}),
        ("sharegpt", {"from": "human", "value": "你好"}),
    ],
)
def test_messages_with_other_formats_keys_stay_what_they_are(memory, write, shape, format, message):
    extra = {"uuid": "a", "parentUuid": None, "sessionId": "s", "isCreatedByUser": True, "id": "1", "memory": "x"}
    extra |= {"fragments": [], "blocks": [], "mapping": {}, "chat_messages": [], "chat": {"messages": [{}]}}
    for n, keys in enumerate([extra, {key: extra[key] for key in ("id", "memory")}]):
        items = [message | keys] * 2
        lines = "\n".join(map(json.dumps, items)).encode()
        path = write({"list": items, "object": {"messages": items}, "lines": lines}[shape])
        report = memory.import_file(path, user=f"user {n}")
        assert (report.format, report.added) == (format, 2)
