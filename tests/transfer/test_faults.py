import io
import json
import random
import zipfile

import pytest

from tests.support.messages import assistant, exchanges, user
from tests.support.transfers import SAMPLES, everything, exported, fill, sample
from threadkeep import InputError, Memory
from threadkeep._transfer.readers import detect as recognising
from threadkeep._transfer.readers import json_stream as scanning
from threadkeep._transfer.readers import sources

ROUNDS = 100
GOOD = json.dumps({"messages": [user("你好"), assistant("Hi")]}, ensure_ascii=False)


def zipped(data, name="conversations.json", method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo(name), data, method)
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"", "the file is empty"),
        (f'{GOOD}\n{GOOD}\n{{"messages": [oops]}}\n{GOOD}'.encode(), "line 3, column 15: it is not valid JSON"),
        (f"[{GOOD},\n{GOOD[:-2]}".encode(), r"line 2, column \d+, in item 2 of the list: the file ends too soon"),
        (f"[{GOOD}".encode(), "ends too soon"),
        (f"\n{GOOD}".encode("gbk"), "line 2, byte 45: it is not UTF-8"),
        (f"[{GOOD},\n]".encode(), "line 2, column 1, .*a comma before it"),
        (f"```json\n{GOOD}\n```".encode(), "a Markdown fence"),
        (f"// 备注\n{GOOD}".encode(), "at '// 备注' .a comment"),
        (GOOD.encode("utf-16"), "not UTF-8"),
        (b"[" * 100_000, "nested more than 64 levels"),
        (b"[" + b"1" * 5000 + b"]", "thousands of digits"),
        (b'{"name": "left-pad"}', "no known format"),
        (b'[{"role": "user", "content": "a"}, 7]', r"conversation 1 \(line 1\): message 2: it is 7"),
        (b'[{"role": "user", "content": "a", "timestamp": "01/02/2024"}]', "timestamp is '01/02/2024'"),
        (b'{"threadkeep": 4, "user": "a"}\n', "Upgrade threadkeep"),
        (b'{"threadkeep": "1", "user": "a"}\n', "line 1: threadkeep is '1'"),
        (b'[{"threadkeep": 1, "user": "a"}]', "reformatted"),
        (zipped(GOOD)[:-30], "Cannot read"),
        (zipped(GOOD, "chat.html"), "holds no conversations.json"),
        (zipped(GOOD, method=zipfile.ZIP_BZIP2), "Unzip it"),
        (zipped(GOOD[:-1]), "conversations.json, line 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_names_the_place_and_imports_nothing(memory, write, data, said):
    with pytest.raises(InputError, match=said):
        memory.import_file(write(data))
    assert everything(memory) == {}


def test_a_path_that_is_no_file_is_an_input_error(memory, tmp_path):
    for path in (tmp_path, tmp_path / "absent.json", "nul\0", None):
        with pytest.raises(InputError):
            memory.import_file(path)


def test_a_conversation_with_a_fault_is_left_out_whole_and_the_rest_go_in(memory, write):
    bad = {"title": "坏的", "messages": [user("fine"), {"role": "wizard", "content": "?"}]}
    report = memory.import_file(write(f"{GOOD}\n{json.dumps(bad)}\n{{}}\n{GOOD}".encode()))
    assert (report.added, report.failed, len(everything(memory))) == (4, 2, 2)
    assert report.skipped[0].place == "conversation 2 '坏的' (line 2)"
    assert report.skipped[0].reason.startswith("message 2: message.role is 'wizard'")


def test_tool_schemas_that_cannot_be_read_are_reported(memory, write):
    report = memory.import_file(write({"tools": "[{oops", "messages": exchanges(1)}))
    assert (report.added, report.skipped[0].reason[:12]) == (2, "Tool schemas")


def test_an_empty_history_is_no_fault(memory, write):
    assert (memory.import_file(write([])).added, memory.import_file(write({"zhao": {}})).failed) == (0, 0)


def test_a_tree_that_loops_is_a_fault(memory, write):
    [looped] = sample("chatgpt.json")
    looped["mapping"]["a"]["parent"] = "g"
    with pytest.raises(InputError, match="its own ancestor"):
        memory.import_file(write([looped]))


@pytest.mark.parametrize("data", [exchanges(50), [{"messages": exchanges(50)}]], ids=["bare", "wrapped"])
def test_one_conversation_has_a_limit_and_the_file_has_none(memory, write, monkeypatch, data):
    monkeypatch.setattr(scanning, "_BLOCK", 100)
    for module in (scanning, recognising):
        monkeypatch.setattr(module, "MAX_CHARACTERS", 1000)
    with pytest.raises(InputError, match="longer than 1,000 characters"):
        memory.import_file(write(data))
    assert memory.import_file(write([exchanges(1, start=n) for n in range(50)])).added == 100


def test_an_archive_that_would_swell_is_refused_unread(memory, write, monkeypatch):
    monkeypatch.setattr(sources, "_ANY_EXPANSION_UP_TO", 1000)
    with pytest.raises(InputError, match="more than 200 times its size"):
        memory.import_file(write(zipped(" " * 10**6)))


ODD = [None, True, 0, -1, 1e300, float("nan"), 10**30, "", "坏", "\ud800", "tool", [], [[]], [None], {}, {"type": []}]
KEYS = "messages mapping chat_messages conversations role content type data from value id tool_calls time name".split()


def generated(chance, depth=4):
    if not depth or chance.random() < 0.2:
        return chance.choice([*ODD, "user", "ai", "human", "assistant"])
    if chance.random() < 0.35:
        return [generated(chance, depth - 1) for _ in range(chance.randint(1, 3))]
    return {key: generated(chance, depth - 1) for key in chance.sample(KEYS, chance.randint(1, 4))}


def slots(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


def mutated(chance, data):
    """`data` with some bytes changed, or with one of its values changed or removed."""
    if chance.random() < 0.25:
        data = zipped(data) if chance.random() < 0.5 else data
        start = chance.randrange(len(data))
        return data[:start] + chance.randbytes(chance.randint(0, 2)) + data[start + chance.choice([1, 2, 10**6]) :]
    try:
        values = [json.loads(data)]
    except ValueError:
        values = [json.loads(line) for line in data.splitlines()]
    holder, key = chance.choice(list(slots(values)))
    if chance.random() < 0.2:
        del holder[key]
    else:
        holder[key] = chance.choice(ODD) if chance.random() < 0.8 else generated(chance)
    return "".join(json.dumps(value) + "\n" for value in values).encode()


def check_import(path):
    """Returns the report, or None for a refusal."""
    with Memory(":memory:") as memory:
        try:
            report = memory.import_file(path)
        except InputError:
            assert (everything(memory), memory.users()) == ({}, [])
            return None
        stored = everything(memory)
        assert sum(len(memory.session(id, user).entries(superseded=True)) for user, id in stored) == report.added
        assert len(stored) == len(report.sessions)
        again = memory.import_file(path)
        assert (again.added, again.facts, everything(memory)) == (0, 0, stored)
        for format in ("jsonl", "finetune", "markdown"):
            try:
                exported(memory, everyone=True, format=format).decode()
            except InputError as error:
                if "nothing to export" not in str(error):
                    raise
        return report


@pytest.mark.parametrize("name", [*sorted(path.name for path in SAMPLES.iterdir()), "backup", "generated"])
def test_any_input_gives_a_report_or_an_input_error(memory, write, name):
    chance = random.Random(name)
    fill(memory)
    data = exported(memory, everyone=True) if name in ("backup", "generated") else (SAMPLES / name).read_bytes()
    for _ in range(ROUNDS):
        check_import(write(generated(chance) if name == "generated" else mutated(chance, data)))


def test_damage_anywhere_in_a_conversation_leaves_all_of_it_or_none(write):
    chance = random.Random(1)
    for _ in range(ROUNDS):
        talks = [{"messages": sample("openai.json")} for _ in range(3)]
        holder, key = chance.choice([slot for message in talks[1]["messages"] for slot in slots(message)])
        holder[key] = chance.choice(ODD)
        report = check_import(write(talks))
        assert (report.added, report.failed) in [(15, 0), (10, 1)]
