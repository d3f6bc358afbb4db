"""Finding what a step of a tool loop needs among its session's earlier entries."""

from collections.abc import Callable, Sequence

from threadkeep._base.messages import Message
from threadkeep._base.secrets import with_masks
from threadkeep._engine.derived.words.index import WordIndex
from threadkeep._engine.recall.entries import Entries, to_hit, unranked
from threadkeep._recall.candidates import word_matches
from threadkeep._recall.index.block import Array
from threadkeep._recall.index.corpus import NOBODY, Snapshot
from threadkeep._recall.index.documents import recalled_words
from threadkeep._recall.steps import best_line, candidates, cue_terms, relevance
from threadkeep._records import Hit


def recall_for_step(
    entries: Entries, words: WordIndex, step_id: int, step: Sequence[Message], passes: Callable[[Snapshot], Array]
) -> list[Hit]:
    """Excerpts, best first. Only entries before the step count, so a later search gives the same."""
    if not (cue := cue_terms(step)):
        return []
    snapshot = words.snapshot(entries.state, step_id, wait=False)
    matches = word_matches(snapshot, dict.fromkeys(cue, 1.0))
    allowed = (snapshot["session"] == entries.state.session_pk) & passes(snapshot)
    allowed[NOBODY] = False
    weights = dict(zip(matches.terms, matches.weights.tolist(), strict=True))
    hits = []
    for row, session in entries.read(snapshot["id"][candidates(matches, allowed)].tolist()).values():
        if row.dismissed:
            continue
        text = recalled_words(row).text
        outline = words.outline(entries.state, row.id, text)
        part = with_masks(best_line(entries.store.blanked(text, outline.secrets), outline, weights))
        if share := relevance(part, cue, matches):
            hits.append(to_hit(row, session, *unranked("step", share), part))
    return sorted(hits, key=lambda hit: (-hit.score, -hit.id))
