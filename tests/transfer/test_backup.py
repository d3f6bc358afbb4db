import json
from datetime import timedelta
from itertools import product
from pathlib import Path

import pytest

from tests.support.messages import exchanges, user
from tests.support.stores import KINDS
from tests.support.transfers import NOON, everything, exported, fill
from threadkeep import InputError, Memory
from threadkeep._base.types import Address
from threadkeep._transfer.importers import backup as restoring


@pytest.fixture
def filled():
    with Memory(":memory:") as memory:
        fill(memory)
        yield memory


def contents(memory):
    """All of zhao's data but the ids, read without the export."""
    with memory._core.store.reading(Address("zhao", "周一")) as reader:
        rows = reader.owned(after=0, limit=100)
        places = {row.id: n for n, row in enumerate(rows)}
        kept = [(r.message, r.at, r.metadata, r.key, r.searchable, r.superseded, r.format, r.original) for r in rows]
        summaries = [(places[summary.through], summary.text) for summary in reader.summaries()]
        blobs = reader.blobs("checkpoint")
    facts = [(f.text, f.key, f.at, f.superseded_at) for f in memory.facts(user="zhao", superseded=True)]
    hits = [(hit.text, hit.session, hit.score) for hit in memory.search("猫", user="zhao", now=NOON)]
    assert all([kept, summaries, blobs, facts, hits])
    return kept, summaries, blobs, facts, hits, memory.sessions("zhao"), everything(memory)


@pytest.mark.parametrize(("first", "second"), list(product(KINDS, KINDS)))
def test_export_then_import_is_identical_between_stores(make_store, tmp_path, first, second):
    with Memory(make_store(first)) as source, Memory(make_store(second)) as target:
        fill(source)
        target.session("gone").add(exchanges(3))  # So that ids differ.
        target.session("gone").clear()
        source.export(path := tmp_path / "backup.jsonl", everyone=True)
        report = target.import_file(path)
        assert (report.format, report.added, report.facts, report.skipped) == ("threadkeep", 13, 4, [])
        assert contents(target) == contents(source)
        assert exported(target, everyone=True) == path.read_bytes()
        for memory in (source, target):
            again = memory.import_file(path)
            assert (again.added, again.facts, again.present, again.skipped) == (0, 0, 13, [])
            assert exported(memory, everyone=True) == path.read_bytes()


def test_an_owner_too_large_for_one_transaction_is_restored_the_same(memory, filled, write, monkeypatch):
    monkeypatch.setattr(restoring, "_MOST_BYTES", 1)
    memory.import_file(write(exported(filled, everyone=True)))
    assert contents(memory) == contents(filled)


def test_the_files_of_a_folder_store_import_with_their_rewinds(memory, tmp_path):
    with Memory(f"jsonl:{tmp_path}") as source:
        fill(source)
        source.session("周一", user="zhao").set_metadata({"topic": "pets"})
        files = list(Path(tmp_path).glob("*/*.jsonl"))
        assert any(b'"rewind"' in file.read_bytes() for file in files)
        for file in files * 2:
            memory.import_file(file)
        assert contents(memory) == contents(source)


def test_a_later_backup_brings_its_tail_its_rewinds_and_its_facts(memory, filled, write):
    earlier = write(exported(filled, everyone=True), "earlier.jsonl")
    memory.import_file(earlier)
    work = filled.session("work", user="zhao")
    work.rewind(work.entries()[1].id)
    work.add(user("ok"), at=NOON)
    filled.remember("住在成都", user="zhao", key="city")
    report = memory.import_file(write(exported(filled, everyone=True)))
    assert (report.added, report.facts, memory.import_file(earlier).added) == (1, 1, 0)
    assert contents(memory) == contents(filled)


def test_an_old_backup_does_not_override_what_the_store_has_learned(memory, filled, write):
    backup = write(exported(filled, user="zhao"))
    memory.remember("住在成都", user="zhao", key="city")
    memory.session("周一", user="zhao").add(user("mine"))
    report = memory.import_file(backup)
    assert [fact.text for fact in memory.facts(user="zhao")] == ["住在成都"]
    assert memory.session("周一", user="zhao").messages()[0] == user("mine")
    assert [each.reason[:9] for each in report.skipped] == ["Summaries"]


def test_a_backup_that_is_cut_short_gives_whole_owners_and_says_so(filled, write):
    data, whole = exported(filled, everyone=True), everything(filled)
    last = data.rindex(b"\n", 0, -1) + 1
    for end in (last, last + 9):
        with Memory(":memory:") as memory:
            report = memory.import_file(write(data[:end]))
            assert (report.failed, "cut short" in report.skipped[0].reason) == (1, True)
            assert everything(memory) == {key: value for key, value in whole.items() if key[0] != "zhao"}


def test_a_damaged_line_is_named_and_nothing_is_imported(memory, filled, write):
    lines = exported(filled, everyone=True).splitlines(keepends=True)
    lines[11] = b"{oops\n"
    with pytest.raises(InputError, match="line 12: it is not JSON"):
        memory.import_file(write(b"".join(lines)))
    assert everything(memory) == {}


def test_a_backup_can_go_to_another_user_but_not_several_users_to_one(memory, filled, write):
    with pytest.raises(InputError, match="backup of 3 users"):
        memory.import_file(write(exported(filled, everyone=True)), user="wang")
    memory.import_file(write(exported(filled, user="ann")), user="wang")
    memory.import_file(write(exported(filled)), user="wang", session="before login")
    assert set(everything(memory)) == {("wang", "周一"), ("wang", "before login")}


def test_no_user_means_the_anonymous_and_the_report_says_who_is_missing(filled, tmp_path):
    report = filled.export(path := tmp_path / "out.jsonl")
    assert {json.loads(line)["session"] for line in path.read_bytes().splitlines()} == {"guest"}
    assert [(each.count, "everyone=True" in each.reason) for each in report.skipped] == [(3, True)]


def test_a_session_filter_leaves_out_other_sessions_and_facts(filled):
    lines = [json.loads(line) for line in exported(filled, user="zhao", session="周一").splitlines()[1:]]
    assert {line.get("session") for line in lines} == {"周一"}
    assert [line["through"] for line in lines if line["type"] == "summary"] == [3]


def test_a_date_filter_leaks_nothing_of_other_dates_and_its_pieces_fit_together(memory, filled, write):
    split = NOON + timedelta(days=1)
    early = exported(filled, user="zhao", before=split)
    assert {json.loads(line).get("type") for line in early.splitlines()} == {None, "session", "message"}
    assert not any(text.encode() in early for text in ("团子", "Nothing yet", "北京"))
    memory.import_file(write(early))
    memory.import_file(write(exported(filled, user="zhao", after=split)))
    assert memory.session("周一", "zhao").messages() == filled.session("周一", "zhao").messages()


@pytest.mark.parametrize("kind", [*KINDS, "memory"])
def test_an_export_is_a_snapshot_whatever_others_do_meanwhile(make_store, kind):
    with Memory(":memory:" if kind == "memory" else make_store(kind)) as memory:
        chat = memory.session("long", user="zhao")
        ids = chat.add(exchanges(250))
        before = exported(memory, user="zhao")

        def interrupt(done, total):
            if 0 < done < total:
                memory.session("new", user="zhao").add(user("late"))
                chat.rewind(ids[100])

        assert exported(memory, user="zhao", progress=interrupt) == before != exported(memory, user="zhao")
