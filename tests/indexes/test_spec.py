import pytest

from threadkeep._indexes.spec import parse
from threadkeep._open import open_index
from threadkeep.errors import InputError


def describe(spec):
    return str(parse(spec))


@pytest.mark.parametrize(
    ("spec", "described"),
    [
        ("milvus:http://zhao:sesame@DB.test", "milvus:http://db.test:19530"),
        ("milvus:https://db.test/?token=sesame&index=HNSW&release=true&timeout=3", "milvus:https://db.test:443"),
        ("milvus:http://[::1]:9?database=d&collection=c", "milvus:http://[::1]:9?collection=c&database=d"),
        ("chroma:http://sesame@db.test/base/?collection=threadkeep", "chroma:http://db.test:8000/base"),
    ],
)
def test_a_description_says_only_where_the_vectors_are(spec, described):
    assert describe(spec) == described == describe(described)


def test_a_relative_path_is_described_as_an_absolute_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert describe("milvus:./数据/../向量.db") == f"milvus:{tmp_path.resolve() / '向量.db'}"
    assert describe("chroma:向量") == f"chroma:{tmp_path.resolve() / '向量'}"


@pytest.mark.parametrize(
    ("spec", "advice"),
    [
        (None, "must start with milvus: or chroma:"),
        ("http://zhao:sesame@127.0.0.1", "must start with milvus: or chroma:"),
        ("milvus:", "ends in .db"),
        ("milvus://zhao:sesame@127.0.0.1", "ends in .db"),
        ("chroma:localhost:8000", "a folder or an http"),
        ("chroma:zhao:sesame@localhost", "a folder or an http"),
        ("chroma:vectors?token=sesame", "no server"),
        ("chroma:ftp://127.0.0.1", "cannot be read"),
        ("milvus:http://zhao:sesame/x@127.0.0.1", "percent-encode"),
        ("chroma:http://zhao:12/sesame@127.0.0.1", "percent-encode"),
        ("chroma:http://zhao:12?sesame@127.0.0.1", "percent-encode"),
        ("chroma:http://127.0.0.1?token=x&sesame", "unknown option"),
        ("chroma:http://127.0.0.1?collection=abc?token=sesame", "collection option"),
        ("chroma:http://127.0.0.1?token=sesame%0A", "Copy it again"),
        ("milvus:http://zhao:sesame@127.0.0.1?token=sesame", "both"),
        ("milvus:http://127.0.0.1/agents", "database=NAME"),
        ("milvus:v.db?colection=x", "unknown option 'colection'"),
        ("milvus:v.db?index=DISKANN", "auto, HNSW or IVF_FLAT"),
        ("milvus:v.db?timeout=0.0", "seconds above 0"),
        ("milvus:v.db?collection=1st", "no digit first"),
        ("milvus:v.db?collection=a记忆", "ASCII letters"),
        *[(f"chroma:v?collection={name}", "3 to 512") for name in ("长期记忆", "ab", "a..b", "abc-", "127.0.0.1")],
    ],
)
def test_a_bad_spec_gets_advice_that_quotes_no_credentials(spec, advice):
    with pytest.raises(InputError, match=advice) as raised:
        open_index(spec)
    assert "sesame" not in str(raised.value)
