"""What Milvus and Chroma must both survive."""

import socket
import subprocess
import sys
import traceback

import pytest

from tests.support.indexes import ZHAO, Server, require_index, unit_vectors
from tests.support.services import free_port
from threadkeep._open import open_index
from threadkeep.errors import InputError, MissingExtraError, StoreError

VECTORS = unit_vectors(2)
PROGRAM = """
import os, sys
import numpy as np
from threadkeep import StoreError
from threadkeep._open import open_index

before = dict(os.environ)
for spec in sys.argv[1:]:
    try:
        index = open_index(spec)
        index.upsert("a" * 64, [9], np.eye(1, 8, dtype=np.float32))
        print(sorted(index.ids("a" * 64)))
    except StoreError as error:
        print("in use" if "another process" in str(error) else "failed")
assert dict(os.environ) == before, set(os.environ) - set(before)
"""


@pytest.fixture(params=["milvus", "chroma"])
def kind(request):
    require_index(request.param)
    return request.param


@pytest.mark.parametrize("scope", ['x" || scope != "y', "foo\\", "赵" * 64, "a" * 64 + "\n", ""])
def test_only_a_digest_is_taken_for_a_scope(kind, scope, opened, tmp_path):
    index = opened(f"{kind}:{tmp_path}/vectors.db")
    for call in (
        lambda: index.upsert(scope, [1, 2], VECTORS),
        lambda: index.search(scope, VECTORS[0], 1),
        lambda: index.ids(scope),
        lambda: index.delete(scope, [1]),
    ):
        with pytest.raises(InputError, match="hexadecimal"):
            call()
    assert list(tmp_path.iterdir()) == []


def test_a_dropped_collection_is_empty_and_made_again_by_the_next_write(index_spec, opened):
    reader, writer, dropper = opened(index_spec), opened(index_spec), opened(index_spec)
    writer.upsert(ZHAO, [1, 2], VECTORS)
    assert reader.ids(ZHAO) == {1, 2}
    dropper.reset()
    assert reader.search(ZHAO, VECTORS[0], 5) == []
    writer.upsert(ZHAO, [3, 4], VECTORS)
    assert reader.ids(ZHAO) == {3, 4}


def test_a_reset_leaves_other_collections_alone(index_spec, opened):
    first, second = opened(index_spec), opened(index_spec + "_other")
    first.upsert(ZHAO, [1, 2], VECTORS)
    second.upsert(ZHAO, [3], unit_vectors(1, 16))
    second.reset()
    second.close()
    assert first.ids(ZHAO) == {1, 2}
    with pytest.raises(StoreError, match="closed"):
        second.ids(ZHAO)


def test_a_server_that_was_down_is_used_again_once_it_is_back(kind, opened, tmp_path):
    server = Server(kind, tmp_path)
    index = opened(f"{kind}:{server.url}")
    with pytest.raises(StoreError, match="Check that the server runs"):
        index.ids(ZHAO)
    with server:
        index.upsert(ZHAO, [1, 2], VECTORS)
    with pytest.raises(StoreError, match="Check that the server runs"):
        index.search(ZHAO, VECTORS[0], 1)
    with server:
        index.upsert(ZHAO, [3], unit_vectors(1, seed=1))
        assert index.ids(ZHAO) == {1, 2, 3}


def test_a_server_that_never_answers_times_out(kind, opened):
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(StoreError, match="failed"):
        opened(f"{kind}:http://127.0.0.1:{silent.getsockname()[1]}?timeout=0.2").ids(ZHAO)


@pytest.mark.parametrize("url", ["http://zhao:{}@127.0.0.1:{}", "http://127.0.0.1:{1}?token={0}"])
def test_credentials_stay_out_of_errors_logs_and_repr(kind, url, opened, caplog):
    caplog.set_level("DEBUG")
    secret = "open-sesame"
    index = opened(f"{kind}:" + url.format(secret, free_port()))
    with pytest.raises(StoreError) as raised:
        index.ids(ZHAO)
    assert secret not in "".join([*traceback.format_exception(raised.value), repr(index), caplog.text])


def test_a_path_that_cannot_be_a_folder_is_an_error_and_is_left_alone(kind, opened, tmp_path):
    path = tmp_path / "memory.db"
    path.write_text("别动")
    with pytest.raises(StoreError, match=r"memory\.db"):
        opened(f"{kind}:{path}").upsert(ZHAO, [1, 2], VECTORS)
    assert path.read_text() == "别动"


def test_a_second_process_is_refused_until_the_first_closes_and_prints_nothing(kind, opened, tmp_path):
    (tmp_path / ".env").write_text("API_KEY=private\nCHROMA_API_IMPL=no.such.Thing\n")
    held, freed = (opened(f"{kind}:{tmp_path}/{name}.db") for name in ("held", "freed"))
    held.upsert(ZHAO, [1, 2], VECTORS)
    freed.upsert(ZHAO, [1, 2], VECTORS)
    freed.close()
    specs = [f"{kind}:held.db", f"{kind}:freed.db", f"{kind}:http://127.0.0.1:{free_port()}"]
    result = subprocess.run(
        [sys.executable, "-c", PROGRAM, *specs], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert (result.stdout, result.stderr) == ("in use\n[1, 2, 9]\nfailed\n", "")
    assert opened(f"{kind}:{tmp_path}/freed.db").ids(ZHAO) == {1, 2, 9}


def test_a_missing_library_gives_the_install_command(kind, monkeypatch):
    monkeypatch.delitem(sys.modules, f"threadkeep._indexes.{kind}", raising=False)
    monkeypatch.setitem(sys.modules, {"milvus": "pymilvus", "chroma": "chromadb.api"}[kind], None)
    with pytest.raises(MissingExtraError, match=rf"threadkeep\[{kind}\]"):
        open_index(f"{kind}:vectors.db")
