"""Embedding is shared among users, always ends, and keeps one user's trouble to that user."""

import threading
from itertools import count, islice

import pytest

from tests.support.embedders import Model, embedded, meaning, say, similar
from threadkeep import Embedder, Memory, ModelError, StoreError
from threadkeep._base.types import Address
from threadkeep._engine.derived.vectors import search
from threadkeep._models.embeddings import encoder, local
from threadkeep._models.embeddings.encoder import PROBE, Encoder
from threadkeep._recall.similar import MOST_SIMILAR


def opened(model):
    memory = Memory(":memory:", embedder=Embedder(model, timeout=30))
    assert memory.flush()
    return memory


def users_in_lane(memory, lane, how_many):
    vectors, names = memory._core.vectors, (f"用户{number}" for number in count())
    return list(islice((name for name in names if vectors._lane(Address(name)) is vectors._lanes[lane]), how_many))


class RateLimitError(Exception):
    pass


@pytest.mark.parametrize(("error", "times"), [(ConnectionError, 12), (RateLimitError, 12), (RuntimeError, 4)])
def test_a_passing_error_costs_no_message_its_vector(error, times):
    errors = [error] * times

    def flaky(texts):
        if "小狗" in texts and errors:
            raise errors.pop()
        return [meaning(text) for text in texts]

    with opened(flaky) as memory:
        ids = say(memory, "小狗")
        assert any(memory.flush() for _ in range(20))
        assert embedded(memory) == ids


def test_a_hung_call_is_given_up_and_made_again(monkeypatch):
    monkeypatch.setattr(encoder, "_LONGEST_DEADLINE", 1)
    model = Model(hold="小狗")
    with opened(model) as memory:
        ids = say(memory, "小狗")
        assert model.holding.wait(30)
        model.hold = None
        assert any(memory.flush() for _ in range(5))
        assert model.seen.count("小狗") >= 2
        assert embedded(memory) == ids
        model.release.set()


def test_waiting_users_share_a_call_and_each_gets_their_own_vectors():
    model, calls = Model(hold="等"), []
    with opened(lambda texts: calls.append(texts) or model(texts)) as memory:
        first, *others = users_in_lane(memory, 0, 11)
        say(memory, "等", user=first)
        assert model.holding.wait(30)
        ids = {user: say(memory, f"{user}问", f"{user}答", user=user) for user in others}
        model.release.set()
        assert memory.flush()
        assert [len(call) for call in calls if call != [PROBE]] == [1, 20]
        for user in others:
            assert embedded(memory, user) == ids[user]
            assert similar(memory, f"{user}答", user, 1) == {ids[user][1]: pytest.approx(1, abs=0.002)}


def test_several_calls_are_under_way_at_once():
    together = threading.Barrier(4)

    def model(texts):
        if "一起" in texts:
            together.wait(30)
        return [meaning(text) for text in texts]

    with opened(model) as memory:
        for lane in range(4):
            say(memory, "一起", user=users_in_lane(memory, lane, 1)[0])
        assert memory.flush()
        assert not together.broken


def test_a_user_whose_calls_always_fail_holds_up_nobody():
    def model(texts):
        if "坏" in texts:
            raise TimeoutError
        return [meaning(text) for text in texts]

    with opened(model) as memory:
        troubled, other = users_in_lane(memory, 0, 2)
        say(memory, "坏", user=troubled)
        assert not any(memory.flush() for _ in range(3))
        ids = say(memory, "好", user=other)
        assert memory.flush() is False
        assert embedded(memory, other) == ids


def test_a_failed_search_rests_its_user_alone_until_several_fail_in_a_row(monkeypatch):
    monkeypatch.setattr(search, "COOLDOWN_SECONDS", 3600)
    with opened(Model()) as memory:
        ids = say(memory, "你好")
        assert memory.flush()
        backend, failed = memory._core.vectors._backend, []
        working = backend.search

        def only_for_zhao(state, *rest):
            if state.address.owner_digest == Address("zhao").owner_digest:
                return working(state, *rest)
            failed.append(state)
            raise StoreError("too slow")

        def fail(*users):
            for user in users:
                with pytest.raises((ModelError, StoreError), match="too slow"):
                    similar(memory, "你好", user)

        monkeypatch.setattr(backend, "search", only_for_zhao)
        fail("big", "big")
        assert embedded(memory) == ids
        fail("big", "a", "b", "c", "zhao")
        assert len(failed) == 4


def test_a_search_waits_for_a_model_that_is_loading(monkeypatch, store):
    loaded = threading.Event()

    class Onnx:
        def query_embed(self, texts):
            return [meaning(text) for text in texts]

        passage_embed = query_embed

    monkeypatch.setattr(local, "_open", lambda repo: loaded.wait(30) and Onnx())
    loaded.set()
    with Memory(store, embedder="local:small") as memory:
        say(memory, "我养了一只小狗")
        assert memory.flush()
    loaded.clear()
    with Memory(store, embedder=Embedder("local:small", timeout=30)) as memory:
        threading.Timer(0.5, loaded.set).start()
        assert [hit.text for hit in memory.search("dog", user="zhao")] == ["我养了一只小狗"]


def test_a_search_within_a_session_is_not_crowded_out_by_other_sessions():
    def model(texts):
        return [[0, 0, 1] if text == PROBE else [1, 0.3 * ("小狗" in text), 0] for text in texts]

    with opened(model) as memory:
        say(memory, "我养了一只小狗")
        say(memory, *(f"第{number}条" for number in range(MOST_SIMILAR + 50)), session="other")
        assert memory.flush()
        assert [hit.text for hit in memory.search("dog", user="zhao", session="monday")] == ["我养了一只小狗"]


@pytest.mark.parametrize(
    ("model", "start"),
    [
        ("embeddinggemma:300m", "task: search result | query: "),
        ("Qwen/Qwen3-Embedding-0.6B", "Instruct: "),
        ("mxbai-embed-large", "Represent this sentence"),
        ("snowflake-arctic-embed:22m", "Represent this sentence"),
        ("snowflake-arctic-embed2", "query: "),
        ("Snowflake/snowflake-arctic-embed-l-v2.0", "query: "),
    ],
)
def test_a_query_gets_its_prefix_and_stored_vectors_stay_valid(scripted, model, start):
    served = Encoder(Embedder(f"openai:{model}", base_url=scripted.url, api_key="key"))
    served.query("宠物")
    served.source.close()
    [probe], [query] = (request.body["input"] for request in scripted.requests)
    assert probe == PROBE
    assert query.startswith(start)
    assert query.endswith("宠物")
