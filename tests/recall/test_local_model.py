"""`embedder="local"`, with the real pretrained encoder."""

import pytest

from tests.support.messages import user
from tests.support.services import require
from tests.support.talk import ask, live, quotes, tell
from threadkeep import Memory


@pytest.fixture(autouse=True)
def packages():
    require("tokenizers")


def test_it_recalls_by_meaning_in_a_third_language_and_its_readings_are_stored(tmp_path):
    said, asked = "Je suis allergique aux noix.", "Quel dessert me conseilles-tu ?"
    with Memory(tmp_path / "m.db", embedder="local") as memory:
        live(memory, {"one": ["Quelle est la capitale du Chili ?"], "two": [said]})
        memory.flush()
        context = ask(memory, asked)
        assert (context.degraded, said in quotes(context)) == ([], True)
        memory.session("three", "zhao").add(user("Mon chat s'appelle Biscotte."))
        assert "Biscotte" in quotes(ask(memory, "Comment s'appelle mon chat ?", now=None))
    with Memory(tmp_path / "m.db", embedder="local") as memory:
        memory.flush()
        assert ask(memory, asked).degraded == []


def test_where_it_cannot_be_loaded_the_built_in_model_serves_and_the_cause_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("THREADKEEP_LOCAL_MODEL", str(tmp_path))
    with Memory(":memory:", embedder="local") as memory:
        tell(memory, "earlier", "I'm allergic to shellfish.")
        assert not memory.flush()
        context = ask(memory, "Recommend a restaurant")
    assert "shellfish" in quotes(context)
    assert "Recall used the built-in model" in context.degraded[0]
    assert "HF_ENDPOINT" in context.degraded[0]
