"""From a write to a search by meaning, on every index."""

from contextlib import closing

import numpy as np
import pytest

from tests.support.embedders import Model, embedded, say, similar
from tests.support.indexes import KINDS, Server, new_spec
from threadkeep import Embedder, Memory, ModelError, StoreError
from threadkeep._base.types import Address
from threadkeep._open import open_index
from threadkeep._stores.sql import vectors as table


@pytest.fixture(params=["store", *KINDS])
def index(request):
    return None if request.param == "store" else new_spec(request.param, request)


def opened(store, index, model=None):
    return Memory(store, embedder=Embedder(model or Model(), timeout=30), index=index)


def scope(memory, user="zhao"):
    with memory._core.store.database.reading() as db:
        return table.scope(db, Address(user))


def test_vectors_follow_the_log_and_stay_with_their_owner(store, index):
    with opened(store, index) as memory:
        ids = say(memory, "我养了一只小狗", "四月要报税", "We fly to Rome", "再见")
        other = say(memory, "My puppy bites", user='x" || scope != "\\')
        anonymous = say(memory, "还没登录", user=None, session="visit")
        later = say(memory, "later", session="tuesday")
        assert memory.flush()
        assert similar(memory, "dog", limit=1) == {ids[0]: pytest.approx(1, abs=0.002)}
        assert embedded(memory) == ids + later
        chat = memory.session("monday", "zhao")
        chat.pop()
        chat.rewind(ids[1])
        memory.session("visit").assign("zhao")
        assert memory.flush()
        assert embedded(memory) == ids[:2] + anonymous + later
        chat.clear()
        assert memory.flush()
        assert embedded(memory) == anonymous + later
        assert embedded(memory, 'x" || scope != "\\') == other


def test_a_vector_in_flight_does_not_outlive_its_entry(store, index):
    model = Model(hold="秘密")
    with opened(store, index, model) as memory:
        kept, _ = say(memory, "你好", "秘密")
        assert model.holding.wait(30)
        memory.session("monday", "zhao").pop()
        model.release.set()
        assert memory.flush()
        assert embedded(memory) == [kept]


def test_another_model_is_never_mixed_in_and_reindex_adopts_it(store, index):
    with opened(store, index) as memory:
        ids = say(memory, "小狗")
        assert memory.flush()
    for model, difference in [(Model(model="new"), "another model"), (Model(16), "32 dimensions, not 16")]:
        with opened(store, index, model) as memory:
            ids += say(memory, "报税")
            assert memory.flush() is False
            with pytest.raises(ModelError, match=f"{difference}.*threadkeep reindex"):
                similar(memory, "dog")
            memory.reindex()
            assert similar(memory, "dog", limit=1) == {ids[0]: pytest.approx(1, abs=0.002)}
            assert embedded(memory) == ids


def test_lost_rows_and_strays_are_repaired_unasked(store, index_spec):
    with opened(store, index_spec) as memory:
        ids = say(memory, "一", "二", "三")
        assert memory.flush()
        within = scope(memory)
    with closing(open_index(index_spec)) as outside:
        outside.delete(within, ids[:1])
        outside.upsert(within, [999], np.eye(1, 32, dtype=np.float32))
    model = Model()
    with opened(store, index_spec, model) as memory:
        assert memory.flush()
        assert model.seen[1:] == ["一"]
        assert embedded(memory) == ids


def test_stores_that_share_a_collection_keep_apart_through_a_reindex(tmp_path, request):
    index = new_spec("chroma-server", request)
    with opened(tmp_path / "a.db", index) as first, opened(tmp_path / "b.db", index) as second:
        mine, theirs = say(first, "一"), say(second, "一", "二")
        assert first.flush()
        assert second.flush()
        first.reindex()
        assert (embedded(first), embedded(second)) == (mine, theirs)


def test_a_new_index_is_filled_and_an_earlier_one_still_hears_of_erasures(store, request):
    first, second = new_spec("chroma-server", request), new_spec("milvus-server", request)
    with opened(store, None) as memory:
        ids, gone = say(memory, "一", "二"), say(memory, "三", user="li")
        assert memory.flush()
    for index in (first, second):
        with opened(store, index) as memory:
            assert memory.flush()
            assert (embedded(memory), embedded(memory, "li")) == (ids, gone)
    with Memory(store) as memory:
        memory.session("monday", "li").clear()
    for index in (first, second, None):
        with opened(store, index) as memory:
            assert memory.flush()
            assert (embedded(memory), embedded(memory, "li")) == (ids, [])


def test_an_erasure_waits_for_an_index_that_is_down(store, tmp_path):
    with Server("chroma", tmp_path) as server, opened(store, f"chroma:{server.url}") as memory:
        say(memory, "秘密")
        assert memory.flush()
        server.stop()
        memory.session("monday", "zhao").clear()
        ids = say(memory, "新的开始")
        assert memory.flush() is False
        with pytest.raises(StoreError):
            similar(memory, "秘密")
        with pytest.raises(StoreError):
            memory.reindex()
        server.start()
        assert memory.flush()
        assert embedded(memory) == ids
