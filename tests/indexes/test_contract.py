"""What every index promises, on each kind, embedded and served."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.indexes import ALICE, KINDS, ZHAO, new_spec, unit_vectors
from threadkeep._indexes.stored import nearest, pack, unpack
from threadkeep.errors import StoreError


@pytest.fixture(params=KINDS)
def connect(request, opened):
    """Each call opens the same index once more."""
    spec = new_spec(request.param, request)
    return lambda: opened(spec)


@pytest.fixture
def index(connect):
    return connect()


def test_an_index_never_written_to_is_empty(index):
    index.upsert(ZHAO, [], unit_vectors(0))
    index.delete(ZHAO, [1])
    index.reset()
    assert index.ids(ZHAO) == set()
    assert index.search(ZHAO, unit_vectors(1)[0], 5) == []


def test_scores_are_cosine_similarities_best_first(index):
    vectors = np.array([[-1, 0], [0.6, 0.8], [1, 0], [0, 1]], dtype=np.float32)
    index.upsert(ZHAO, [1, 2, 3, 2**62], vectors)
    ids, scores = zip(*index.search(ZHAO, vectors[2], 100_000), strict=True)
    assert ids == (3, 2, 2**62, 1)
    assert scores == pytest.approx([1, 0.6, 0, -1], abs=0.01)
    assert [entry for entry, _ in index.search(ZHAO, vectors[2], 2)] == [3, 2]
    assert index.search(ZHAO, vectors[2], 0) == []


def test_the_ranking_is_the_one_that_vectors_in_the_store_give(index):
    vectors, [query] = unit_vectors(40), unit_vectors(1, seed=1)
    index.upsert(ZHAO, range(1, 41), vectors)
    stored = nearest(
        [unpack([(entry, pack(row)) for entry, row in enumerate(vectors, 1)], len(query))], query, 10, None
    )
    assert index.search(ZHAO, query, 10) == [(entry, pytest.approx(score, abs=0.002)) for entry, score in stored]


def test_a_search_sees_each_write_at_once_from_any_client(index, connect):
    other = connect()
    for entry, vector in enumerate(unit_vectors(12)):
        index.upsert(ZHAO, [entry], vector[None])
        assert other.search(ZHAO, vector, 1)[0][0] == entry


def test_writing_an_id_again_replaces_its_vector(index):
    vectors = unit_vectors(3)
    index.upsert(ZHAO, [7], vectors[:1])
    index.upsert(ZHAO, [7, 7], vectors[1:])
    assert index.search(ZHAO, vectors[2], 5) == [(7, pytest.approx(1, abs=0.01))]


def test_the_same_id_in_two_scopes_is_two_rows(index):
    vectors = unit_vectors(4)
    index.upsert(ZHAO, [1, 2], vectors[:2])
    index.upsert(ALICE, [1, 3], vectors[2:])
    assert index.search(ZHAO, vectors[0], 1) == [(1, pytest.approx(1, abs=0.01))]
    assert {entry for entry, _ in index.search(ZHAO, vectors[3], 9)} == {1, 2}
    index.delete(ZHAO, [1, 2, 3])
    index.delete(ALICE, [])
    assert (index.ids(ZHAO), index.ids(ALICE)) == (set(), {1, 3})
    assert index.search(ZHAO, vectors[0], 9) == []
    assert index.search(ALICE, vectors[2], 1) == [(1, pytest.approx(1, abs=0.01))]


def test_writes_and_deletions_outlast_closing(index, connect):
    vectors = unit_vectors(3)
    index.upsert(ZHAO, [0, 1, 2], vectors)
    index.delete(ZHAO, [1])
    index.close()
    again = connect()
    assert again.ids(ZHAO) == {0, 2}
    assert again.search(ZHAO, vectors[2], 1)[0][0] == 2


def test_other_dimensions_are_refused_until_a_reset(index, connect):
    index.upsert(ZHAO, [1], unit_vectors(1))
    wide = unit_vectors(1, 16)
    other = connect()
    with pytest.raises(StoreError, match=r"8 dimensions, but the embedder gives 16.*threadkeep reindex"):
        other.upsert(ZHAO, [2], wide)
    with pytest.raises(StoreError, match=r"8 dimensions, but the embedder gives 16.*threadkeep reindex"):
        other.search(ZHAO, wide[0], 1)
    assert other.ids(ZHAO) == {1}
    index.reset()
    index.upsert(ZHAO, [2], wide)
    assert [entry for entry, _ in other.search(ZHAO, wide[0], 5)] == [2]


def test_a_scope_may_be_larger_than_any_batch_or_page_and_hides_no_small_one(index):
    count = 16_500
    index.upsert(ZHAO, range(count), unit_vectors(count, 2))
    index.upsert(ALICE, range(5), unit_vectors(5, 2, seed=1))
    assert index.ids(ZHAO) == set(range(count))
    assert {entry for entry, _ in index.search(ALICE, unit_vectors(1, 2)[0], 20)} == set(range(5))
    index.delete(ZHAO, range(100, 5_700))
    assert index.ids(ZHAO) == set(range(count)) - set(range(100, 5_700))


def test_threads_that_write_and_search_at_once_lose_nothing(connect):
    clients, vectors = [connect(), connect()], unit_vectors(24)

    def turn(entry):
        clients[entry % 2].upsert(ZHAO, [entry], vectors[entry : entry + 1])
        return clients[entry % 2].search(ZHAO, vectors[entry], 1)[0][0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(turn, range(24))) == list(range(24))
    for client in clients:
        client.close()
    assert connect().ids(ZHAO) == set(range(24))
