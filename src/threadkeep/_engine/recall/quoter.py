"""From picks to the quotes of a prompt, each with its text and its size."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import groupby

from threadkeep._base.secrets import WITHHELD, asks_for_password, with_masks
from threadkeep._base.tokens import Count, cl100k, estimate
from threadkeep._base.types import Row
from threadkeep._base.zones import day_shown
from threadkeep._context.clip import clip_text
from threadkeep._engine.derived.words.index import WordIndex
from threadkeep._engine.recall.entries import Entries, to_hit, unranked
from threadkeep._recall.choose import Chooser, Noted, Pick, Status, status_of
from threadkeep._recall.continuity import last_conversation
from threadkeep._recall.excerpt import GAP, Outline, excerpt
from threadkeep._recall.index.block import Array
from threadkeep._recall.index.documents import MOST_INDEXED, recalled_words, text_digest
from threadkeep._recall.language.additions import without_label
from threadkeep._recall.quote import DATE_TOKENS, Quotation, Quote, quoted, summary_line
from threadkeep._recall.request import Request
from threadkeep._records import Hit

_LABEL_TOKENS = 8
_BETWEEN_PIECES = re.compile(f" ?… ?|{WITHHELD}+")
_LONG_TEXT = 4000  # In characters. The secrets of a longer one are kept with its outline.


class Quoter:
    """Reads and sizes the quotes for one request."""

    def __init__(self, entries: Entries, request: Request, words: WordIndex, count: Count) -> None:
        self._entries, self._request, self._words, self._count = entries, request, words, count
        self._log_count = estimate if count is estimate else cl100k  # It is passed so that no tokenizer is loaded.
        self._hides_passwords = not asks_for_password(request.options.text)

    def standing(self, places: Array, reason: str, noted: Noted, room: int, repeats: Collection[int]) -> list[Quote]:
        """The newest of some sentences that fit, without those that a fact states or has retired."""
        request, sentences = self._request, self._request.sentences
        picks, quotes = dict[int, Pick](), dict[int, Quote]()
        for sentence in places.tolist()[::-1]:
            if not status_of(request, noted, sentence) & (Status.STATED | Status.RETIRED):
                pick = Pick(sentences.document.item(sentence), sentences.own.item(sentence), reason=reason)
                picks.setdefault(pick.document, pick).sentences.add(sentence)
        for hit in self._hits(list(picks.values()), None):
            digest, tokens = text_digest(hit.text), self._line_tokens(hit) + DATE_TOKENS * (reason != "standing_wish")
            if tokens <= room and digest not in repeats and len(quotes) < request.options.max_hits // 2:
                room -= quotes.setdefault(digest, Quote(hit, tokens)).tokens
        return list(quotes.values())

    def quotes(self, chooser: Chooser, room: int, most: int, repeats: Collection[int]) -> list[Quote]:
        hits = self._hits(chooser.picks(room, most, repeats), chooser)
        if self._count is not self._log_count and hits:
            # Picks are sized in the log's tokens, and the budget is in another tokenizer's. Scale the room to match.
            ratio = sum(cl100k(quoted(hit.speaker, hit.text)) + 1 for hit in hits) / sum(map(self._line_tokens, hits))
            hits = self._hits(chooser.picks(int(room * ratio), most, repeats), chooser)
        days = [day_shown(hit.at, self._request.options.now.tzinfo) for hit in hits]
        return [
            Quote(hit, self._line_tokens(hit) + DATE_TOKENS * (days.index(days[n]) == n)) for n, hit in enumerate(hits)
        ]

    def with_last_summary(self, quotation: Quotation, noted: Noted, room: int) -> Quotation:
        """With the summary of the last conversation's session, if that is another session and has one."""
        request, (documents, shares) = self._request, last_conversation(self._request)
        if not len(documents) or request.options.where:  # A summary has read what a filter leaves out.
            return quotation
        session_pk = int(request.snapshot["session"][documents[shares.argmax()]])
        sentences = request.sentences
        places = (request.snapshot["session"][sentences.document[: sentences.size]] == session_pk).nonzero()[0]
        # A summary may repeat what has since been withdrawn or replaced.
        is_unfit = session_pk == self._entries.state.session_pk or sentences.is_withdrawn[places].any()
        is_unfit |= any(status_of(request, noted, each) & Status.RETIRED for each in places.tolist())
        text = "" if is_unfit else self._entries.summary_of(session_pk)
        if not (text := clip_text(self._entries.store.masked(text), room, self._count)):
            return quotation
        line = summary_line(text, quotation.chinese)
        return replace(quotation, summary=line, summary_tokens=self._count(line))

    def _hits(self, picks: Sequence[Pick], chooser: Chooser | None) -> list[Hit]:
        ids = [self._request.snapshot["id"].item(pick.document) for pick in picks]
        found, hits = self._entries.read(ids), []
        for pick, entry in zip(picks, ids, strict=True):
            if entry not in found:
                continue
            row, session = found[entry]
            text, spans = self._text(pick, row)
            is_ranked = chooser and not pick.reason
            score = (
                (pick.chance, chooser.ranking.reasons(pick.place))
                if chooser and is_ranked
                else unranked(pick.reason, pick.chance)
            )
            hits += [to_hit(row, session, *score, text, spans)] if text else []
        return hits

    def _text(self, pick: Pick, row: Row) -> tuple[str, list[tuple[int, int]]]:
        """What is quoted, and where that is in the row's `recalled_words`."""
        whole = recalled_words(row).text
        is_long = (pick.is_whole and pick.excerpt) or len(whole) > _LONG_TEXT
        outline = self._words.outline(self._entries.state, row.id, whole) if is_long else None
        text = self._entries.store.blanked(
            whole[:MOST_INDEXED], outline.secrets if outline else None, passwords=self._hides_passwords
        )
        for start, end in self._runs(pick.barred):
            text = text[:start] + WITHHELD * (end - start) + text[end:]
        if not pick.is_whole:
            spans = self._runs(pick.sentences)
            part = GAP.join(text[start:end].strip() for start, end in spans)
        else:
            part = self._excerpt(text, outline, pick.excerpt, row.tokens) if pick.excerpt else text
            pieces = (
                [piece for piece in _BETWEEN_PIECES.split(part) if piece.strip()] if pick.excerpt or pick.barred else []
            )
            spans = [(start, start + len(piece)) for piece in pieces if (start := text.find(piece)) >= 0]
        is_labelled = row.message["role"] == "user" and not row.message.get("name") and text.startswith(part[:8])
        return with_masks(without_label(part) if is_labelled else part).strip(), spans

    def _excerpt(self, text: str, outline: Outline | None, tokens: int, whole: int) -> str:
        tokens, weights = tokens - _LABEL_TOKENS, self._request.weights
        part = excerpt(text, weights, len(text) * tokens // whole, outline)
        if (size := self._log_count(with_masks(part))) > tokens:  # This part is denser than the message as a whole.
            part = excerpt(text, weights, len(part) * tokens * 9 // (10 * size), outline)
        return part

    def _runs(self, sentences: Collection[int]) -> list[tuple[int, int]]:
        """The spans of text of the sentences, with those that follow one another as one."""
        records = self._request.sentences.records
        runs = (
            [place for _, place in run]
            for _, run in groupby(enumerate(sorted(sentences)), lambda each: each[1] - each[0])
        )
        return [(records["start"].item(run[0]), records["end"].item(run[-1])) for run in runs]

    def _line_tokens(self, hit: Hit) -> int:
        return self._count(quoted(hit.speaker, hit.text)) + 1
