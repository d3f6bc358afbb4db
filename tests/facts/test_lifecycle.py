"""Repeats, changes, lapses, and what erasing or rewinding a source does, on every store."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from tests.support.extractors import Claims, claim, say, texts
from tests.support.messages import sent_text, user
from threadkeep import Extractor, Memory
from threadkeep._cli import cli

SCRIPT = {
    "live in Porto": claim("I live in Porto", "Live in Porto"),
    "home in Porto": claim("my home in Porto", "Home in Porto", repeats="Live in Porto"),
    "live in Oslo": claim("I live in Oslo", "Live in Oslo", replaces="Live in Porto"),
    "live in Rome": claim("I live in Rome", "Live in Rome", replaces="Live in Oslo"),
    "花生": claim("我对花生过敏", "对花生过敏", days=3),
    "虾": claim("我对虾过敏", "对虾过敏", repeats="对花生过敏"),
    "感冒": claim("我这几天感冒了", "这几天感冒", days=5),
    "nurse": claim("I work as a nurse", "Work as a nurse", replaces="对花生过敏"),
}


@pytest.fixture
def memory(store):
    with Memory(store, extractor=Claims(SCRIPT)) as opened:
        yield opened


def test_a_fact_shows_its_evidence_and_is_kept(memory, store):
    said = datetime(2025, 3, 1, tzinfo=UTC)
    [entry] = say(memory, "Hi. I live in Porto, by the sea. Any tips?", at=said)
    [fact] = memory.facts(user="ann")
    assert (fact.text, fact.sources, fact.at) == ("Live in Porto", [entry], said)
    assert fact.quote == "I live in Porto, by the sea."
    assert texts(memory, user="bob") == []
    with Memory(store, extractor=(model := Claims(SCRIPT))) as again:
        assert again.flush()
        assert (again.facts(user="ann"), model.requests) == ([fact], [])


def test_a_repeat_adds_a_source_and_the_fact_goes_with_the_last(memory):
    ids = say(memory, "I live in Porto.", "I live in Porto, you know.") + say(memory, "As I said I live in Porto.")
    assert [fact.sources for fact in memory.facts(user="ann")] == [ids]
    memory.forget(user="ann", message=ids[0])
    assert [(fact.sources, fact.quote) for fact in memory.facts(user="ann")] == [
        (ids[1:], "I live in Porto, you know.")
    ]
    memory.forget(user="ann", session="monday")
    assert memory.users() == []


def test_a_change_supersedes_until_it_is_taken_back(memory):
    porto, oslo = say(memory, "I live in Porto.", "I live in Oslo now.")
    say(memory, "I live in Rome these days.")
    assert texts(memory) == ["Live in Rome"]
    assert texts(memory, superseded=True) == ["Live in Porto", "Live in Oslo", "Live in Rome"]
    memory.forget(user="ann", message=oslo)
    assert texts(memory) == ["Live in Rome"]
    memory.session("monday", user="ann").rewind(oslo + 1)
    assert [(fact.sources, fact.superseded_at) for fact in memory.facts(user="ann", superseded=True)] == [
        ([porto], None)
    ]


def test_a_models_slips_do_not_end_a_fact_or_hide_another(memory):
    say(memory, "我对花生过敏。", at=datetime.now(UTC) - timedelta(30))
    say(memory, "I work as a nurse.", "我对虾过敏。")
    assert texts(memory) == ["对花生过敏", "Work as a nurse", "对虾过敏"]


def test_something_temporary_lapses(memory):
    say(memory, "我这几天感冒了。", at=datetime.now(UTC) - timedelta(30))
    assert (texts(memory), texts(memory, superseded=True)) == ([], ["这几天感冒"])
    say(memory, "我这几天感冒了。")
    assert texts(memory) == ["这几天感冒"]


def test_a_remembered_fact_is_never_overwritten_or_doubled(memory):
    fact = memory.remember("Live in Porto", user="ann")
    say(memory, "I live in Porto.", "I live in Oslo now.")
    assert memory.facts(user="ann")[0] == fact
    assert texts(memory) == ["Live in Porto", "Live in Oslo"]


def test_in_a_group_a_fact_belongs_to_its_speaker(memory):
    said = [("Ann", "I live in Porto."), ("Bob", "I live in Porto."), ("Cy", "I live in Oslo.")]
    say(memory, *({"role": "user", "name": name, "content": text} for name, text in said))
    assert [fact.speaker for fact in memory.facts(user="ann")] == ["Ann", "Bob", "Cy"]


def test_an_erased_fact_is_not_learned_again(memory):
    say(memory, "I live in Porto.")
    memory.forget(user="ann", fact=memory.facts(user="ann")[0].id)
    memory.reindex()
    say(memory, "Thanks.")
    assert texts(memory, superseded=True) == []


def test_facts_that_an_earlier_release_learned_keep_working(store, tmp_path):
    said = {1: "I'm allergic to sesame.", 2: "I live in York.", 3: "I moved to Leeds."}
    at = {"at": "2026-03-01T00:00:00+00:00"}

    def fact(source, text, ended=None, **details):
        learned = {"sources": [{"id": source, "quote": said[source]}], **details}
        line = {"type": "fact", "id": source + 3, "text": text, "key": None, "learned": learned, **at}
        return line | ({"superseded_at": ended} if ended else {})

    lines = [
        {"threadkeep": 2, "user": "ann"},
        *({"type": "message", "id": n, "session": "s", "message": user(text), **at} for n, text in said.items()),
        {"type": "extracted", "session": "s", "through": 3},
        fact(1, "Allergic to sesame", core=True, situations=["recipe"]),
        fact(2, "Lives in York", ended=at["at"]),
        fact(3, "Moved to Leeds", replaces=5),
    ]
    (tmp_path / "old.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    script = {"Oslo": claim("I live in Oslo", "Lives in Oslo", replaces=["Moved to Leeds", "Allergic to sesame"])}
    with Memory(store, extractor=(model := Claims(script))) as memory:
        memory.import_file(tmp_path / "old.jsonl")
        prompt = sent_text(memory.session("later", user="ann").context("Where do I live?", budget=4000).messages)
        assert "Health:\n- Allergic to sesame\n" in prompt
        assert "- Moved to Leeds\n" in prompt
        assert "York" not in prompt
        say(memory, "I live in Oslo.")
        assert texts(memory) == ["Allergic to sesame", "Lives in Oslo"]
        assert [len(asked["messages"]) for asked in model.requests] == [1]


def test_reading_afresh_does_not_bring_back_what_was_withdrawn(tmp_path, scripted):
    script = SCRIPT | {"Forget": claim("Forget where I live", replaces="Live in Porto", forget=True)}
    with Memory(tmp_path / "memory.db", extractor=Claims(script)) as memory:
        say(memory, "I live in Porto.", "I work as a nurse.", "我对花生过敏。", "Forget where I live.")
        memory.dismiss(user="ann", fact=memory.facts(user="ann", query="nurse")[0].id)
        scripted.default = lambda sent: Claims(SCRIPT)(sent.messages)
        arguments = ["learn", "--store", str(tmp_path / "memory.db"), "--extractor", "small", "--afresh", "--yes"]
        assert CliRunner().invoke(cli, arguments, env={"OPENAI_BASE_URL": scripted.url}).exit_code == 0
        assert (len(scripted.requests), texts(memory)) == (1, ["对花生过敏"])


@pytest.mark.parametrize(
    ("old", "new"), [("I live in Porto.", "I live in Oslo."), ("我养了一只猫。", "我的猫送人了。")]
)
def test_of_more_facts_than_fit_the_model_is_shown_those_that_a_message_could_change(old, new):
    notes = [f"I keep box {n} on shelf {n + 500}." for n in range(120)]
    script = {text: claim(text) for text in (old, *notes)} | {new: claim(new, replaces=old)}
    with Memory(":memory:", extractor=Extractor(model := Claims(script), input_tokens=2000)) as memory:
        say(memory, old, *notes)
        say(memory, new)
        assert len(model.requests[-1]["known"]) < len(notes)
        assert (old in texts(memory), new in texts(memory)) == (False, True)
