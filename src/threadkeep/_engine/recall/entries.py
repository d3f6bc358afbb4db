"""Reading the entries that an index has found. The text comes from the log, so erased text cannot come back."""

import math
from collections.abc import Sequence

from threadkeep._base.filters import is_visible
from threadkeep._base.messages import searchable_text, speaker
from threadkeep._base.secrets import WITHHELD, with_masks
from threadkeep._base.types import Address, OwnerState, Row
from threadkeep._base.zones import said_at
from threadkeep._recall.index.documents import recallable, recalled_words
from threadkeep._records import Hit
from threadkeep._stores.store import Store

_MOST_CHANCE = 0.99


class Entries:
    """Reads one owner's entries, and leaves out any that may no longer be recalled, or not from `space`."""

    def __init__(self, store: Store, state: OwnerState, space: str | None) -> None:
        self.store, self.state, self._space = store, state, space

    def read(self, ids: list[int]) -> dict[int, tuple[Row, Address]]:
        """Each with its session, in the order of `ids`. Large media is not read."""
        if not ids:
            return {}
        with self.store.reading_on(self.state) as reader:
            found = reader.texts_by_id(ids)
            rows = [row for entry in ids if (row := found.get(entry)) and recallable(row)]
            places = reader.session_places(list({row.session_pk for row in rows}))
        user = self.state.address.user
        names = {
            key: Address(user, name)
            for key, (name, space) in places.items()
            if is_visible(space, from_space=self._space)
        }
        return {row.id: (row, names[row.session_pk]) for row in rows if row.session_pk in names}

    def texts(self, ids: list[int]) -> dict[int, str]:
        if not ids:
            return {}
        with self.store.reading_on(self.state) as reader:
            found = reader.texts_by_id(ids)
        return {entry: searchable_text(row.message) for entry in ids if (row := found.get(entry)) and recallable(row)}

    def summary_of(self, session_pk: int) -> str:
        """A session's summary, to show in another. Empty if it may carry the text of an unsearchable entry."""
        with self.store.reading_on(self.state._replace(session_pk=session_pk)) as reader:
            is_within_space = all(
                is_visible(space, from_space=self._space) for _, space in reader.session_places([session_pk]).values()
            )
            summaries = reader.summaries() if is_within_space else []
            return summaries[-1].text if summaries and not reader.has_unsearchable(summaries[-1].through) else ""


def to_hit(
    row: Row,
    session: Address,
    chance: float,
    reasons: dict[str, float],
    part: str | None = None,
    spans: Sequence[tuple[int, int]] = (),
) -> Hit:
    """`part` is what to quote of its text, if not all."""
    text, name = searchable_text(row.message), recalled_words(row).speaker
    if part is None and row.dismissed:
        part = recalled_words(row).text
        for start, end in row.dismissed:
            part = part[:start] + WITHHELD * (end - start) + part[end:]
        part = with_masks(part).strip()
    is_excerpt = part is not None and part != text.strip()
    return Hit(
        id=row.id,
        text=part if part is not None and is_excerpt else text,
        score=chance,
        session=session.session,
        at=said_at(row),  # It is put in UTC on its way to the caller.
        speaker=speaker({**row.message, "name": name} if name else row.message),
        reasons=reasons,
        excerpt=is_excerpt,
        metadata=row.metadata or {},
        user=session.user,
        spans=tuple(spans) if is_excerpt else (),
    )


def unranked(reason: str, chance: float) -> tuple[float, dict[str, float]]:
    """The score and reasons of a hit that the ranker did not choose. As for any other, they add up to its log-odds."""
    chance = min(chance, _MOST_CHANCE)
    return chance, {reason: round(math.log(chance / (1 - chance)), 3)}
