"""What a corpus says depends on its messages alone, not on the blocks that they came in."""

from datetime import UTC, datetime
from itertools import islice, pairwise
from random import Random

import numpy as np
import pytest

from benchmarks.talk import talk
from threadkeep._base.types import END, Row
from threadkeep._recall.candidates import Candidates
from threadkeep._recall.index import block as blocks
from threadkeep._recall.index.corpus import Corpus, Snapshot
from threadkeep._recall.index.documents import analyse
from threadkeep._recall.index.sentences import Sentences
from threadkeep._recall.model.model import builtin_model
from threadkeep._recall.rank import rank
from threadkeep._recall.request import RecallOptions, understand

COLUMNS = ("id", "session", "at", "length", "speaker", "previous", "episode", "place", "total_length", "new_terms")
NOW = datetime(2025, 1, 1, tzinfo=UTC)


def some_rows(chance):
    """Sessions that interleave, pause and run long, with speakers who join late and texts that have no terms."""
    rows, entry, at, session = [], 0, 0, 1
    restless = chance.choice([0.002, 0.05, 0.5])
    for n, message in enumerate(islice(talk(chance.randrange(99)), chance.randint(1, 300))):
        entry += chance.randint(1, 3)
        at += 10**6 * (3600 if chance.random() < restless else 5)
        session = chance.randint(1, 3) if chance.random() < restless else session
        message |= chance.choice([{}, {}, {}, {"content": "?!"}, {"name": f"guest{n // 40}"}])
        rows.append(Row(message, at, id=entry, session_pk=session, tokens=30))
    return rows


def block_of(rows):
    return blocks.from_documents([analyse(row) for row in rows])


def corpus_of(parts):
    corpus = Corpus()
    for part in parts:
        corpus.add(part)
    return corpus


def split(items, chance):
    cuts = sorted(chance.choices(range(len(items) + 1), k=chance.choice([1, 5, 80])))
    return [items[first:end] for first, end in pairwise([0, *cuts, len(items)])]


def told(snapshot, questions):
    """All that can be read from a snapshot."""
    documents = np.arange(1, snapshot.size + 1)
    held = [snapshot.terms_of(n).tolist() for n in documents.tolist()]
    terms = np.array(sorted({0, 2**32 - 1}.union(*held)), np.uint32)
    lookup = snapshot.look_up(terms)
    unread = Sentences(builtin_model())
    requests = [understand(RecallOptions(text=text, now=NOW, max_hits=5), snapshot, unread) for text in questions]
    rankings = [rank(Candidates(each)) for each in requests]
    return {
        **{name: snapshot[name].tolist() for name in COLUMNS},
        "totals": (snapshot.size, snapshot.mean_length, snapshot.speakers),
        "after": snapshot.after(documents).tolist(),
        "sittings": [snapshot.members(n + 1).tolist() for n in range(snapshot.episodes)],
        "terms": held,
        "frequencies": lookup.frequencies.tolist(),
        "postings": sorted(zip(*(part.tolist() for part in lookup.postings(np.arange(len(terms)))), strict=True)),
        "rankings": [(each.candidates.column("id").tolist(), each.chances.tolist()) for each in rankings],
    }


@pytest.mark.parametrize("seed", range(24))
def test_a_snapshot_is_the_same_however_its_blocks_were_split_merged_pruned_or_added_to(seed):
    chance = Random(seed)
    rows = some_rows(chance)
    erased = [row.id for row in rows if chance.random() < seed % 3 * 0.3]
    before = chance.choice([END, chance.choice(rows).id])
    questions = [row.message["content"] for row in chance.choices(rows, k=3)]

    merged = [blocks.merge(group) for group in split([block_of(part) for part in split(rows, chance)], chance) if group]
    pruned = [blocks.prune(block, erased) for block in merged]
    plain = block_of([row for row in rows if row.id < before and row.id not in erased])

    assert told(Snapshot(corpus_of(pruned), before), questions) == told(Snapshot(corpus_of([plain]), END), questions)


def test_a_pruned_block_is_byte_for_byte_one_that_never_had_the_entry():
    rows = [
        Row({"role": "user", "content": text}, 0, id=n, tokens=9)
        for n, text in enumerate(["我养了一只猫", "my passport is 猫X123", "a cat"], 1)
    ]
    assert blocks.prune(block_of(rows), [2]).to_bytes() == block_of(rows[::2]).to_bytes()


@pytest.mark.parametrize("length", [0, 3, 16, -1])
def test_a_block_that_was_cut_short_is_refused(length):
    with pytest.raises(ValueError, match="checksum"):
        blocks.from_bytes(block_of(some_rows(Random(0))).to_bytes()[:length])
