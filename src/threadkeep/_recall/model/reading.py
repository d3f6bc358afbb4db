"""A message's *reading*: one record for each of its sentences, with its vector and labels. Readings are stored."""

from collections.abc import Sequence
from enum import IntFlag
from functools import cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from threadkeep._recall.language import cues
from threadkeep._recall.language.additions import is_clients_summary, without_label
from threadkeep._recall.language.sentences import MOST_READ, Sentence, sentences
from threadkeep._recall.model.labels import LABELS, PLACE, STATEMENTS
from threadkeep._recall.model.model import Floats, SentenceModel, Text

Reading = NDArray[Any]
CERTAIN = 255
"""A probability is stored in a byte, in which this stands for 1."""

_MOST_OF_USER, _MOST_OF_ASSISTANT = 32, 12  # Sentences of one message.
_LIKELY, _LEADS_IN, _POSSIBLE = 0.5, 0.3, 0.2
_SURE_RULE = 0.9
_BORNE_OUT, _DOUBTED = (
    0.6,
    0.4,
)  # The least for a label that the words bear out, and the factor for one that they do not.
_WISH, _UNWISH, _FORGET, _TASK, _RULE = (PLACE[each] for each in ("wish", "unwish", "forget", "task", "rule"))
_ACTING = [_WISH, _UNWISH, _FORGET]
_PASTE, _DRAFT, _ROLEPLAY, _ENDPLAY, _FICTION = (
    PLACE[each] for each in ("paste", "draft", "roleplay", "endplay", "fiction")
)


class Mark(IntFlag):
    JOINED = 1  # As in `Sentence`, or it opens with a pronoun for someone in the sentence before.
    CLAUSE = 2
    LEADS_ON = 4  # It ends its message by announcing someone else's text, which is then the next message.
    BEFORE_MORE = 8  # The message goes on after it, unread.
    DISMISSED = 16
    RESTORED = 32


class Said(NamedTuple):
    """A message to read, the one before it, and the spans that its user has dismissed or restored."""

    text: str
    before: str = ""
    by_user: bool = True
    dismissed: Sequence[tuple[int, int]] = ()
    restored: Sequence[tuple[int, int]] = ()


@cache
def record(size: int) -> np.dtype[Any]:
    """Of one sentence. `own` is how likely it is its speaker's own, and not pasted, played or for this once."""
    return np.dtype(
        [
            ("start", "<u2"),
            ("end", "<u2"),
            ("own", "u1"),
            ("marks", "u1"),
            ("labels", "u1", (len(LABELS),)),
            ("scale", "<f4"),
            ("vector", "i1", (size,)),
        ]
    )


def read_messages(model: SentenceModel, messages: Sequence[Said]) -> list[Reading]:
    parts = [sentences(each.text, _MOST_OF_USER if each.by_user else _MOST_OF_ASSISTANT) for each in messages]
    texts = [text for message, spans in zip(messages, parts, strict=True) for text in _texts(message, spans)]
    records = np.zeros(len(texts), record(model.size))
    bounds = list(pairwise(accumulate(map(len, parts), initial=0)))
    if texts:
        vectors, labels = model.read(texts)
        _overrule(texts, labels)
        _fill(records, vectors, labels)
        chances = labels.tolist()
        found = [
            each
            for message, spans, (first, end) in zip(messages, parts, bounds, strict=True)
            for each in _places_and_marks(message, spans, chances[first:end])
        ]
        records["start"], records["end"], records["own"], records["marks"] = zip(*found, strict=True)
    return [records[first:end] for first, end in bounds]


def read_statements(model: SentenceModel, texts: Sequence[str]) -> Reading:
    """One record for each text, which is known to be a lasting statement of the user's own."""
    records = np.zeros(len(texts), record(model.size))
    if texts:
        vectors, labels = model.read([Text(text) for text in texts])
        kinds = labels[:, STATEMENTS] + 1e-6
        labels[:], labels[:, STATEMENTS] = 0, kinds / kinds.sum(1, keepdims=True)
        _fill(records, vectors, labels)
        records["own"], records["end"] = CERTAIN, 1
    return records


def _overrule(texts: Sequence[Text], labels: Floats) -> None:
    """A wish or a request to forget acts on every later prompt, so its words must bear the model out."""
    labels[[cues.surely_asks_to_forget(each.text) for each in texts], _FORGET] = _BORNE_OUT
    for place in (labels[:, _ACTING].sum(1) > _POSSIBLE).nonzero()[0].tolist():
        text, chances, before = texts[place].text, labels[place], labels[place, _ACTING].sum()
        if (wish := chances[_WISH] + chances[_UNWISH]) > 0:  # One that falls short may still revoke an earlier wish.
            chances[[_WISH, _UNWISH]] *= max(wish, _BORNE_OUT) / wish if wish >= cues.least_for_wish(text) else _DOUBTED
        is_forget = chances[_FORGET] > _POSSIBLE and cues.may_ask_to_forget(text)
        chances[_FORGET] = max(chances[_FORGET], _BORNE_OUT) * is_forget
        chances[_TASK] = max(chances[_TASK] + before - chances[_ACTING].sum(), 0)


def _fill(records: Reading, vectors: Floats, labels: Floats) -> None:
    records["scale"] = abs(vectors).max(1) / 127
    records["vector"] = (vectors / np.maximum(records["scale"], 1e-9)[:, None]).round()
    records["labels"] = (labels * CERTAIN).round()


def _texts(message: Said, spans: Sequence[Sentence]) -> list[Text]:
    earlier = sentences(tail := message.before[-300:], _MOST_OF_USER) if spans else []
    texts = [tail[earlier[-1].start : earlier[-1].end].strip() if earlier else ""]
    texts += [message.text[each.start : each.end].strip() for each in spans]
    if len(texts) > 1 and not without_label(f"{texts[1]} "):  # The first is only a speaker's label.
        texts[1] = ""
    return [Text(text, before, message.by_user) for before, text in pairwise(texts)]


def _places_and_marks(
    message: Said, spans: Sequence[Sentence], labels: Sequence[Sequence[float]]
) -> list[tuple[int, int, int, int]]:
    """The start, end, `own` and marks of each sentence. What follows a lead-in is as foreign as that is likely."""
    found, pasted, is_draft = [], 0.0, False
    is_summary = message.by_user and is_clients_summary(message.text)
    for number, (span, chances) in enumerate(zip(spans, labels, strict=True), 1):
        text, leads_in = message.text[span.start : span.end].strip(), chances[_PASTE] + chances[_ROLEPLAY]
        ends_line = text.endswith((":", "：")) or "\n" in message.text[span.end - 1 : span.end + 1]
        if ends_line and chances[_TASK] > _LIKELY and cues.asks_to_translate(text):
            leads_in += chances[_TASK]
        if pasted == _BORNE_OUT and chances[_RULE] > _SURE_RULE:  # A doubtful lead-in, to the user's own rules.
            pasted = 0
        foreign = max(pasted, leads_in + chances[_FICTION] * (not is_draft), span.is_quoted and not is_draft)
        if text.startswith("[") and text.endswith("]"):
            foreign = leads_in = 0
        if is_summary or (chances[_TASK] + chances[_WISH] + chances[_RULE] > _LIKELY and cues.is_for_this_once(text)):
            foreign = 1
        is_draft |= chances[_DRAFT] > _LIKELY
        if span.is_quoted or chances[_ENDPLAY] > _LIKELY:
            pasted = 0
        elif leads_in > _LEADS_IN and not is_draft:
            pasted = max(pasted, leads_in, _BORNE_OUT)
        marks = (
            Mark.JOINED.value * (span.is_joined or (number > 1 and cues.opens_with_pronoun(text)))
            + Mark.CLAUSE.value * span.is_clause
        )
        for mark, chosen in ((Mark.DISMISSED, message.dismissed), (Mark.RESTORED, message.restored)):
            marks += mark.value * any(start < span.end - 1 and span.start + 1 < end for start, end in chosen)
        if number == len(spans):
            marks += Mark.LEADS_ON.value * (
                min(chances[_PASTE], leads_in) > _LEADS_IN and not span.is_quoted and not span.is_joined
            )
            marks += Mark.BEFORE_MORE.value * (len(message.text) > min(span.end + 8, MOST_READ))
        found.append((span.start, span.end, round(CERTAIN * (1 - min(foreign, 1) * message.by_user)), marks))
    return found
