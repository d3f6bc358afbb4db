"""A turn's work follows the prompt, not the history. Work is counted, never timed."""

import random
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import numpy as np
import psutil
import pytest

from threadkeep import Memory
from threadkeep._base import tokens
from threadkeep._base.types import Address
from threadkeep._engine.derived.words.index import WordIndex
from threadkeep._recall import excerpt
from threadkeep._recall.index.corpus import Snapshot
from threadkeep._stores.sql import reader, terms
from threadkeep.errors import InputError

PHOTO = {"type": "image_url", "image_url": {"url": "data:image/jpeg;base64," + "QUJD" * 150_000}}


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def with_photo(text):
    return user([{"type": "text", "text": text}, PHOTO])


@pytest.fixture
def sizes_read(monkeypatch):
    sizes, from_columns = [], reader.from_columns

    def counted(columns):
        row = from_columns(columns)
        sizes.append(row.size)
        return row

    monkeypatch.setattr(reader, "from_columns", counted)
    return sizes


@pytest.mark.parametrize(
    ("caption", "question"), [("My garden plan", "Which garden plan?"), ("花园的图纸", "我的花园的图纸是哪张？")]
)
def test_a_caption_is_indexed_and_quoted_without_reading_its_photo(memory, sizes_read, caption, question):
    memory.session("old", user="u").add([with_photo(f"{caption} {n}") for n in range(3)])
    hits = memory.session("new", user="u").context(question, budget=4000).recalled
    assert {hit.text for hit in hits} == {f"{caption} {n}" for n in range(3)}
    assert 0 < sum(sizes_read) < 10_000


def test_the_tail_reads_few_more_photos_than_the_prompt_holds(memory, sizes_read):
    chat = memory.session("s", user="u")
    chat.add([message for n in range(30) for message in (with_photo(f"Plan {n}"), assistant("Nice."))])
    sizes_read.clear()
    context = chat.context("And now?", budget=4000)
    assert PHOTO in context.messages[-3]["content"]
    assert sum(size > 100_000 for size in sizes_read) <= 8


def test_the_tail_reads_on_through_pages_of_photos_that_fit(memory):
    chat = memory.session("s", user="u")
    ids = chat.add([message for n in range(6) for message in (with_photo(f"Plan {n}"), assistant("Nice."))])
    assert chat.context("And now?", budget=100_000).window == ids


def test_the_copy_of_a_caption_goes_with_its_message(tmp_path):
    def copies():
        with closing(sqlite3.connect(tmp_path / "m.db")) as db:
            return db.execute("select count(*) from tk_texts").fetchone()[0]

    with Memory(tmp_path / "m.db") as memory:
        chat = memory.session("s", user="u")
        chat.add([with_photo("one"), with_photo("two")])
        assert copies() == 2
        chat.pop()
        assert copies() == 1
        memory.forget(user="u")
        assert copies() == 0


@pytest.mark.skipif(not psutil.LINUX, reason="Only Linux counts the bytes that a process reads from the page cache")
@pytest.mark.parametrize("kind", ["sqlite", "jsonl"])
def test_a_turn_does_not_page_through_old_photos(make_store, kind):
    """SQLite reads through a row to reach a later column, which no count of the rows returned would show."""
    at = datetime.fromisoformat("2025-03-01T09:00+08:00")
    with Memory(make_store(kind)) as memory:
        memory.session("old", user="u").add([with_photo(f"花园的图纸 {n}") for n in range(30)], at=at)
        chat = memory.session("new", user="u")
        chat.context("花园图纸？", budget=4000)
        before = psutil.Process().io_counters().read_chars
        chat.add(user("我的花园图纸放在哪里了？"))
        assert chat.context(budget=4000).recalled
        assert psutil.Process().io_counters().read_chars - before < len(PHOTO["image_url"]["url"])


def record_calls(monkeypatch, holder, name):
    calls, real = [], getattr(holder, name)
    monkeypatch.setattr(holder, name, lambda *arguments: calls.append(arguments) or real(*arguments))
    return calls


@pytest.mark.parametrize(
    ("filler", "line", "question"),
    [
        ("Clause {} is void. ", "The deposit is 900 euros.", "How much is my deposit?"),
        ("第{}条作废。", "押金是九百元。", "我的押金是多少？"),
    ],
)
def test_a_long_document_is_analysed_for_excerpts_once(memory, monkeypatch, filler, line, question):
    clauses = "".join(filler.format(n) for n in range(1000))
    memory.session("old", user="u").add(user(f"{clauses}{line} {clauses}"))
    chat, analysed = memory.session("new", user="u"), record_calls(monkeypatch, excerpt, "terms")
    [first] = chat.context(question, budget=2000).recalled
    assert first.excerpt
    assert line in first.text
    assert analysed
    analysed.clear()
    chat.add([user("Hello"), assistant("Hello")])
    assert first.text in [hit.text for hit in chat.context(question, budget=2000).recalled]
    assert not analysed


@pytest.mark.parametrize("others", [0, 100], ids=["waiting", "in a block"])
def test_the_turn_that_first_quotes_a_pasted_document_does_not_analyse_it(memory, monkeypatch, others):
    clauses = "".join(f"第{n}条作废。" for n in range(1000))
    memory.session("old", user="u").add([user(f"{clauses}押金是九百元。{clauses}"), *[assistant("好")] * others])
    assert memory.search("giraffe", user="u") == []
    analysed = record_calls(monkeypatch, excerpt, "terms")
    [hit, *_] = memory.session("new", user="u").context("我的押金是多少？", budget=2000).recalled
    assert "押金是九百元" in hit.text
    assert not analysed


def test_a_rewind_or_a_pop_does_not_load_the_index_again(memory, monkeypatch):
    memory.session("old", user="u").add([user(f"note {n}") for n in range(200)])
    chat = memory.session("s", user="u")
    question, _, _ = chat.add([user("Name a fruit"), assistant("香蕉"), assistant("mango")])
    assert memory.search("mango", user="u")
    loads = record_calls(monkeypatch, terms, "load")
    chat.pop()
    assert not memory.search("mango", user="u")
    assert memory.search("香蕉", user="u")
    chat.rewind(question)
    assert not memory.search("香蕉", user="u")
    assert not loads


def snapshot_of(words, store):
    with store.reading(Address("u")) as reading:
        state = reading.state
    words.snapshot(state)
    with words._cache.holding(state.address) as loaded:
        corpus = loaded.corpus
        return Snapshot(corpus, state.newest + 1), list(corpus.columns)


def contents(snapshot, columns):
    held = [np.sort(snapshot.terms_of(n)).tolist() for n in range(1, snapshot.size + 1)]
    return {name: snapshot[name].tolist() for name in columns}, held, snapshot.speakers, snapshot.episodes


@pytest.mark.parametrize("seed", range(3))
def test_an_index_kept_through_removals_equals_one_loaded_afresh(memory, seed):
    chance, core, ids = random.Random(seed), memory._core, {name: [] for name in "abc"}
    at = datetime(2025, 1, 1, tzinfo=UTC)
    for _ in range(25):
        name = chance.choice("abc")
        chat, at = memory.session(name, user="u"), at + timedelta(minutes=chance.choice([1, 1, 90]))
        said = [user(f"w{chance.randrange(60)} 茶") | {"name": f"n{chance.randrange(40)}"} for _ in range(30)]
        ids[name] += chat.add(said[: chance.choice([2, 3, 30])], at=at)
        earlier, columns = snapshot_of(core.words, core.store)
        as_it_was = contents(earlier, columns)
        if chance.random() < 0.5:
            earlier = None
        if chance.random() < 0.5:
            chat.pop()
            ids[name].pop()
        else:
            del ids[name][chance.randrange(len(ids[name])) + 1 :]
            chat.rewind(ids[name][-1])
        kept = contents(*snapshot_of(core.words, core.store))
        assert kept == contents(*snapshot_of(WordIndex(core.store), core.store))
        assert earlier is None or contents(earlier, columns) == as_it_was


def test_a_million_spaces_reach_the_tokenizer_in_short_pieces(memory, monkeypatch):
    encode, lengths = tokens._cl100k(), []
    monkeypatch.setattr(tokens, "_cl100k", lambda: lambda text: lengths.append(len(text)) or encode(text))
    chat = memory.session("s", user="u")
    chat.add(user("a" + " " * 10**6 + "b"))
    assert chat.context(budget=4000).tokens <= 4000
    assert max(lengths) <= 2**15
    assert sum(lengths) < 3 * 10**6


@pytest.mark.parametrize("sentence", ["It's 3.14, isn't it?\n", "今天天气很好，我们去公园。", '{"a_b":[1,22]},'])
def test_counting_in_pieces_is_exact(sentence):
    text = sentence * 5000
    assert tokens.cl100k(text) == len(tokens._cl100k()(text))


def test_a_named_tokenizer_gets_no_more_than_it_accepts_and_its_failure_is_explained(monkeypatch):
    def limited(text):
        if len(text.encode()) > 200_000 or "\0" in text:
            raise RuntimeError("refused")
        return len(text)

    monkeypatch.setattr(tokens, "_counter_by_name", lambda name: limited)
    count = tokens.counter("o200k_base")
    assert count("字" * 440_000) == 440_000
    with pytest.raises(InputError, match=r"'o200k_base' could not count .*refused"):
        count("\0")


def test_another_user_takes_a_turn_while_a_long_message_is_being_counted(store):
    counting, answered = threading.Event(), threading.Event()

    def count(text):
        if "很长" in text:
            counting.set()
            assert answered.wait(60)
        return len(text)

    with Memory(store, tokenizer=count) as memory, ThreadPoolExecutor() as pool:
        memory.session("s", user="zhao").add(user("很长的文章"))
        slow = pool.submit(memory.session("s", user="zhao").context, budget=1000)
        assert counting.wait(60)
        other = memory.session("s", user="li")
        other.add(user("你好"))
        assert other.context(budget=1000).messages == [user("你好")]
        answered.set()
        assert slow.result().messages == [user("很长的文章")]
