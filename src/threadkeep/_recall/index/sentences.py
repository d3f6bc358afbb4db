"""One owner's sentences in memory: their vectors and labels, and what follows from reading them in order."""

from collections.abc import Callable
from copy import copy
from functools import partial

import numpy as np

from threadkeep._recall.index.block import Array
from threadkeep._recall.index.corpus import NOBODY, Snapshot
from threadkeep._recall.index.documents import Trait
from threadkeep._recall.model.labels import PLACE, STATEMENTS, WORK
from threadkeep._recall.model.model import SentenceModel
from threadkeep._recall.model.reading import CERTAIN, Mark, Reading, record

# The probabilities from which a label counts.
LIKELY = 0.5
_PRIVATE, _CHANGE, _STATEMENT, _ROLEPLAY, _FORGET = 0.3, 0.08, 0.2, 0.4, 0.5
_POSSIBLE_WISH = 0.03
_BESIDE_A_CONFIDENCE = 0.3  # How much of its privacy a sentence lends to the others of its message.
_NAMED_TO_FORGET = 0.6  # The cosine from which a request to forget names an earlier statement.
_HINT, _MOST_HOLDERS = 0.37, 2  # What a rare word or privacy adds to that cosine, and in how many messages it is rare.
_SHORT_REPLY = 8  # In terms, as in "Sure, go ahead".
_MOST_TAKEN_BACK = 4  # How many of the user's messages a "forget that" can reach.
# A search by meaning scans the latest sentences, and the latest statements before those. Words find the rest.
_STEP, _SCANNED_STATEMENTS = 2048, 6144


class Sentences:
    """Parallel arrays, in the order of the documents. They only grow, so a slice of them stays valid.

    Attributes:
        own, statement: How likely each is its speaker's own, and a lasting statement as well.
        private: How likely each is a confidence, or gives one away.
        is_withdrawn: The user has dismissed it, or asked to have it forgotten.
        changes, wishes: The places of those that may end an earlier statement, and that may make or revoke a wish.
        scanned: The places of those whose vectors are in `matrix`.
    """

    def __init__(self, model: SentenceModel) -> None:
        self.model, self.size = model, 0
        self.records = np.zeros(0, record(model.size))
        self.entry, self.document = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self.own, self.statement, self.private = (np.zeros(0, np.float32) for _ in range(3))
        self.is_withdrawn = np.zeros(0, bool)
        self.changes = self.wishes = self.scanned = np.zeros(0, np.int64)
        self.matrix = np.zeros((0, model.size), np.float32)
        self._playing: set[int] = set()  # The episodes in which a role-play is under way.

    @property
    def bytes(self) -> int:
        return int(self.records.nbytes + self.matrix.nbytes + 29 * len(self.records))

    def label(self, name: str, places: Array | slice) -> Array:
        chances: Array = self.records["labels"][places, PLACE[name]] * np.float32(1 / CERTAIN)
        return chances

    def is_usable(self, places: Array) -> Array:
        """Whether each is its speaker's own, and not withdrawn."""
        found: Array = (self.own[places] >= LIKELY) & ~self.is_withdrawn[places]
        return found

    def vectors(self, places: Array) -> Array:
        vectors: Array = self.records["vector"][places] * self.records["scale"][places, None]
        return vectors

    def of(self, documents: Array) -> tuple[Array, Array]:
        """The place of each document's first sentence, and how many it has."""
        first = self.document[: self.size].searchsorted(documents)
        return first, self.document[: self.size].searchsorted(documents, "right") - first

    def within(self, snapshot: Snapshot) -> "Sentences":
        """Those of the snapshot's documents. It stays so however many are added here."""
        seen = copy(self)
        seen.size = int(self.document[: self.size].searchsorted(snapshot.size, "right"))
        return seen

    def add(self, entries: Array, records: Reading, columns: Snapshot) -> None:
        """Append sentences, each with its entry's id. Those of an entry that the snapshot lacks are left out."""
        documents = np.minimum(columns["id"].searchsorted(entries), len(columns["id"]) - 1)
        if not (is_known := columns["id"][documents] == entries).all():
            entries, records, documents = entries[is_known], records[is_known], documents[is_known]
        if not len(records):
            return
        new = slice(self.size, self.size + len(records))
        self._make_room(new.stop)
        self.records[new].view(np.uint8)[:] = np.ascontiguousarray(records).view(np.uint8)
        self.entry[new], self.document[new], self.size = entries, documents, new.stop
        by_user = columns["traits"][documents] & Trait.USER.value > 0
        is_named = columns["speaker"][documents] > 0  # Between two named speakers, either may tell of themselves.
        own = records["own"] / np.float32(CERTAIN)
        own[self._follows_lead_in(new, by_user, columns) | self._is_played(new, by_user, columns)] *= 0.1
        kinds = np.where(by_user | is_named, *(records["labels"][:, each].sum(1) for each in (STATEMENTS, WORK)))
        self.own[new], self.statement[new] = own, np.minimum(kinds / CERTAIN, 1) * own
        highest, before = self._by_message(lambda places: self.label("private", places), new, columns)
        # The assistant's reply often repeats what it answers, so it is a confidence too, or is dismissed too.
        is_reply = ~(by_user | is_named)
        self.private[new] = np.maximum.reduce(
            [self.label("private", new), _BESIDE_A_CONFIDENCE * highest, before * is_reply]
        )
        _, after_dismissed = self._by_message(partial(self._has, Mark.DISMISSED), new, columns)
        wish = (self.label("wish", new) + self.label("unwish", new)) * own * by_user
        is_change = self.label("change", new) * np.maximum(self.statement[new], wish) >= _CHANGE
        self.changes = np.append(self.changes, is_change.nonzero()[0] + new.start)
        self.wishes = np.append(self.wishes, (wish >= _POSSIBLE_WISH).nonzero()[0] + new.start)
        self.is_withdrawn[new] = self._has(Mark.DISMISSED, new) | (after_dismissed & is_reply)
        for place in (self.label("forget", new) * own * by_user >= _FORGET).nonzero()[0] + new.start:
            self._withdraw(int(place), columns)
        self._extend_scan(new)

    def _make_room(self, size: int) -> None:
        for name in (
            ("records", "entry", "document", "own", "statement", "private", "is_withdrawn")
            if size > len(self.records)
            else ()
        ):
            old = getattr(self, name)
            setattr(self, name, grown := np.zeros(size * 5 // 4, old.dtype))
            grown[: self.size] = old[: self.size]

    def _follows_lead_in(self, new: slice, by_user: Array, columns: Snapshot) -> Array:
        """Whether each is in the user's next message after one that only announced someone else's text."""
        earlier = columns["previous"][self.document[new]]
        is_reply = columns["traits"][earlier] & Trait.USER.value == 0
        was_asked_for = is_reply & (columns["length"][earlier] < _SHORT_REPLY)
        first, count = self.of(np.where(was_asked_for, columns["previous"][earlier], earlier * ~is_reply))
        leads_on = self.records["marks"][np.maximum(first + count - 1, 0)] & Mark.LEADS_ON.value > 0
        found: Array = by_user & (count > 0) & leads_on
        return found

    def _is_played(self, new: slice, by_user: Array, columns: Snapshot) -> Array:
        """A role-play lasts until the user steps out of it, or its episode ends."""
        episodes, is_played = columns["episode"][self.document[new]], np.zeros(len(by_user), bool)
        starts, ends = (self.label(name, new) * by_user for name in ("roleplay", "endplay"))
        for place in np.isin(episodes, [*self._playing, *episodes[starts >= _ROLEPLAY]]).nonzero()[0].tolist():
            if starts[place] >= _ROLEPLAY:
                self._playing.add(episodes[place])
            elif ends[place] >= LIKELY:
                self._playing.discard(episodes[place])
            is_played[place] = episodes[place] in self._playing
        return is_played

    def _has(self, mark: Mark, places: Array | slice) -> Array:
        found: Array = self.records["marks"][places] & mark.value > 0
        return found

    def _by_message(self, values: Callable[[slice], Array], new: slice, columns: Snapshot) -> tuple[Array, Array]:
        """For each new sentence, the highest value in its message, and in the message before."""
        documents, starts, inverse = np.unique(self.document[new], return_index=True, return_inverse=True)
        highest, earlier = np.maximum.reduceat(values(new), starts), columns["previous"][documents]
        before = highest[places := np.minimum(documents.searchsorted(earlier), len(documents) - 1)]
        before[earlier == NOBODY] = 0
        for n in ((documents[places] != earlier) & (earlier != NOBODY)).nonzero()[0].tolist():
            span = slice(*self.document[: new.start].searchsorted([earlier[n], earlier[n] + 1]))
            before[n] = values(span).max(initial=0)
        return highest[inverse], before[inverse]

    def _withdraw(self, place: int, columns: Snapshot) -> None:
        """Apply a request to forget: to what it names, or else to what the user has just told."""
        document, end, asked, has_told = self.document[place], place + 1, 0, False
        while document and asked < _MOST_TAKEN_BACK:
            span = slice(
                self.document[:end].searchsorted(document), self.document[:end].searchsorted(document, "right")
            )
            is_users = bool(columns["traits"][document] & Trait.USER.value)
            is_private = bool((self.private[span] >= _PRIVATE).any())
            if has_told and is_users and not is_private:
                break
            self.is_withdrawn[span] |= ~self._has(Mark.RESTORED, span)
            has_told |= is_users and (is_private or bool((self.statement[span][: place - span.start] >= LIKELY).any()))
            if is_users and (not asked or (asked == 1 and not has_told)):  # These may name an older subject.
                self._withdraw_named(span, columns)
            document, asked = columns["previous"][document], asked + is_users

    def _withdraw_named(self, naming: slice, columns: Snapshot) -> None:
        """The statements that some later sentences restate or point to, and the replies to those."""
        is_told = (self.statement[: naming.start] >= _STATEMENT) | (self.private[: naming.start] >= _PRIVATE)
        earlier = is_told.nonzero()[0][-_SCANNED_STATEMENTS:]
        if not len(earlier) or naming.start == naming.stop:
            return
        document = self.document.item(naming.start)
        terms = columns.terms_of(document)
        postings = columns.look_up(terms).postings(np.arange(len(terms)))
        is_before = postings.document < document
        is_rare = np.bincount(postings.term[is_before], minlength=len(terms)) <= _MOST_HOLDERS
        has_word = np.isin(self.document[earlier], postings.document[is_before & is_rare[postings.term]])
        cosines = (self.vectors(earlier) @ self.vectors(np.arange(naming.start, naming.stop)).T).max(1)
        likeness = cosines + _HINT * has_word + _HINT * (self.private[earlier] >= _PRIVATE)
        is_nearest = (likeness == likeness.max()) & (likeness >= _NAMED_TO_FORGET)
        named = earlier[is_nearest | (cosines >= _NAMED_TO_FORGET)]
        replies = columns.after(self.document[named])
        replies = replies[columns["traits"][replies] & Trait.REPLY.value > 0]
        named = np.append(named, np.isin(self.document[: naming.start], replies).nonzero()[0])
        self.is_withdrawn[named] |= ~self._has(Mark.RESTORED, named)

    def _extend_scan(self, new: slice) -> None:
        """The oldest sentences leave in steps, so that what is scanned does not depend on how they were added."""
        recent = max(new.stop // _STEP - 1, 0) * _STEP
        kept = len(self.scanned)
        if recent > max(new.start // _STEP - 1, 0) * _STEP:
            older = (self.statement[:recent] >= _STATEMENT).nonzero()[0][-_SCANNED_STATEMENTS:]
            self.scanned, kept = np.append(older, np.arange(recent, new.stop)), 0
        else:
            self.scanned = np.append(self.scanned, np.arange(new.start, new.stop))
        if not kept or len(self.scanned) > len(self.matrix):  # A new array, since snapshots share the old one.
            matrix = np.zeros((len(self.scanned) * 5 // 4, self.model.size), np.float32)
            matrix[:kept], self.matrix = self.matrix[:kept], matrix
        self.matrix[kept : len(self.scanned)] = self.vectors(self.scanned[kept:])
