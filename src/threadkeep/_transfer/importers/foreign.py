"""Adding another program's conversations to a store: each in one transaction, and nothing twice.

A message's *prefix hash* covers it and all the messages before it, and is kept in its entry's key. So a repeated "ok"
has a hash of its own, and a hash in the store shows that the conversation was imported up to there.
An optional message, which only some exports give, has a hash but is no part of the hashes after it.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from threadkeep._base.messages import INSTRUCTION_ROLES, Message, searchable_text
from threadkeep._base.types import Address, OwnerState, Row, digest, now_micros
from threadkeep._engine.core import Core
from threadkeep._engine.session_log import count_tokens
from threadkeep._recall.index.documents import recalled_words
from threadkeep._stores.sql.reader import Reader
from threadkeep._transfer.importers.target import is_elsewhere, transaction
from threadkeep._transfer.readers.conversation import Conversation
from threadkeep._transfer.reports import Tally

_KEY_PREFIX = "import:"
_OPTIONAL = "?"  # Ends the hash of an optional message.
_DISTINCTIVE_TURNS, _DISTINCTIVE_CHARS = 2, 200
_MISSED = (
    "Messages that an earlier import lacked, from the middle of a session. To get them, forget it and import again."
)


class _StoredEntry(NamedTuple):
    """An entry that the target session already holds."""

    id: int
    at: int
    live: bool
    prefix_hash: str  # Empty for an entry that was not imported.
    origin: str  # A hash of the path of the file that it came from.


class _Diff(NamedTuple):
    """How a conversation in the file differs from a session in the store."""

    present: int  # How many of the file's first messages to skip.
    rewind: int | None = None  # The entry to rewind to first, if the file has another branch.
    outdated: int = 0  # How many of the skipped messages are on a branch older than the store's.
    missed: int = 0  # How many of them are optional, and were not there when the store got what follows them.


class ForeignImporter:
    """Imports the conversations of one file. `user` and `session` override what the file says."""

    def __init__(
        self, core: Core, tally: Tally, origin: str, user: str | None, session: str | None, space: str | None
    ) -> None:
        self._core, self._tally, self._user, self._session = core, tally, user, session
        self._space = self._given_space = space
        self._origin = digest(origin).hex()[:8]
        self._copies: Counter[str] = Counter()

    def add(self, found: Conversation, format: str, place: str) -> None:
        hashes, self._space = _prefix_hashes(found), self._given_space or found.space
        for row, prefix_hash in zip(found.rows, hashes, strict=True):
            row.key = f"{_KEY_PREFIX}{prefix_hash}" if found.stable_id else f"{_KEY_PREFIX}{prefix_hash}:{self._origin}"
        first = found.started or next((row.at for row in found.rows if row.at), None) or now_micros()
        for name in self._candidate_ids(found, hashes, format):
            address = Address(self._user or found.user, name)
            if found.is_agents_log:  # A hook has chosen the space, and the folder may have gone since.
                with self._core.store.reading(address) as reader:
                    self._space = reader.state.space if reader.state.session_pk else self._space
            is_taken = address in self._tally.sessions and not found.stable_id
            if is_taken or is_elsewhere(self._core, address, self._space):
                continue
            while True:
                with self._core.store.reading(address) as reader:
                    state = reader.state
                    rows = _not_recorded(found, reader) if found.is_agents_log and state.session_pk else None
                    stored = _stored_entries(reader, hashes) if rows is None else []
                diff = (
                    self._diff(found, hashes, stored, named=name == found.name)
                    if rows is None
                    else _Diff(len(hashes) - len(rows))
                )
                if diff is None or self._write(
                    state, diff, found.rows[diff.present :] if rows is None else rows, found.metadata, first
                ):
                    break
            if diff:
                self._tally.sessions[address] = None
                self._tally.present += diff.present - diff.outdated - diff.missed
                self._tally.messages += len(hashes) - diff.present
                self._tally.skip(place, "Messages on a branch that is older than the one in the store.", diff.outdated)
                self._tally.skip(place, _MISSED, diff.missed)
                return

    def _candidate_ids(self, found: Conversation, hashes: list[str], format: str) -> Iterator[str]:
        """Endless session ids to try, best first. Conversations that open alike get different ids from later hashes."""
        if name := self._session or found.name:
            yield name
        certain = [n for n in range(len(hashes)) if n not in found.optional] or [0]
        opening = next((n for n in certain if found.rows[n].message["role"] == "user"), certain[0])
        if found.stable_id:
            yield f"{format}-{digest(f'{found.started} {hashes[opening]}').hex()[:12]}"
        for prefix_hash in hashes[opening:]:
            yield f"{name or format}-{prefix_hash[:12]}"
        while True:
            self._copies[last := f"{name or format}-{hashes[-1][:12]}"] += 1
            yield f"{last}-{self._copies[last] + 1}"

    def _diff(self, found: Conversation, hashes: list[str], stored: list[_StoredEntry], *, named: bool) -> _Diff | None:
        """What to add to a session, or None if it holds another conversation."""
        if not stored:
            return _Diff(0)
        imported = [entry for entry in stored if entry.prefix_hash]
        live = {entry.prefix_hash: entry.id for entry in imported if entry.live}
        known = {entry.prefix_hash for entry in imported}
        last = next((n for n in reversed(range(len(hashes))) if n not in found.optional), -1)
        # A branch that was left may be taken up again; otherwise what the user rewound stays rewound.
        reached = live if found.stable_id and hashes[last] not in known else known
        shared = next((n for n in range(len(hashes), 0, -1) if hashes[n - 1] in reached), 0)

        def skipping(count: int) -> _Diff:
            return _Diff(count, missed=sum(n < count and hashes[n] not in known for n in found.optional))

        if found.stable_id and last < shared < len(hashes):  # All that is new is optional, so nothing is replaced.
            is_at_end = shared == 0 or (imported[-1].prefix_hash == hashes[shared - 1] and imported[-1].live)
            return skipping(shared if is_at_end else len(hashes))
        if found.stable_id and shared < len(hashes):
            fork = live[hashes[shared - 1]] if shared else 0
            replaced = [entry for entry in stored if entry.live and entry.id > fork]
            if shared not in found.optional and all(entry.prefix_hash.endswith(_OPTIONAL) for entry in replaced):
                return skipping(shared)  # This export only lacks them.
            file_ends_at = found.rows[-1].at  # Zero if it has no dates.
            if file_ends_at > 0 and any(entry.prefix_hash and entry.at > file_ends_at for entry in replaced):
                return skipping(shared)._replace(present=len(hashes), outdated=len(hashes) - shared)
            if replaced and all(entry.prefix_hash for entry in replaced):
                return skipping(shared)._replace(rewind=fork)
        if found.stable_id or self._session:
            return skipping(shared)
        whole_of_file = shared == len(hashes)
        whole_of_store = shared > 0 and hashes[shared - 1] == imported[-1].prefix_hash
        if not (whole_of_file or whole_of_store):
            return None
        same_file = any(entry.origin == self._origin for entry in imported)
        same = (whole_of_file and whole_of_store) or named or same_file or _is_distinctive(found.rows[:shared])
        return _Diff(shared) if same else None

    def _write(self, seen: OwnerState, diff: _Diff, rows: list[Row], metadata: dict[str, object], first: int) -> bool:
        """Add the rows. Returns False, and adds nothing, if the session has changed since `seen` was read."""
        if not rows:
            return True
        count_tokens(rows)
        for row in rows:
            row.at = row.at or first
        with transaction(self._core, seen.address, rewinds=diff.rewind is not None) as (writer, eraser):
            if _version(writer.state) != _version(seen):
                return False
            writer.state = writer.state.in_space(self._space)
            if eraser and diff.rewind is not None:
                eraser.rewind(diff.rewind)
            kept = info.metadata if (info := writer.info()) else {}
            if metadata.keys() - kept.keys() or (not info and first != rows[0].at):
                writer.describe(metadata | kept, first)
            writer.append(rows)
        return True


def _not_recorded(found: Conversation, reader: Reader) -> list[Row] | None:
    """The turns of a log that hooks did not record, and the last reply of any that they did. None if they have none."""
    stored = [row for row in reader.all_rows() if row.message]
    if all((row.key or "").startswith(_KEY_PREFIX) for row in stored):
        return None

    def said(row: Row) -> tuple[str, str]:  # A hook gets a message's blocks as one text.
        return row.message["role"], "".join(recalled_words(row).text.split())

    unmatched, new = Counter(map(said, stored)), list[Row]()
    starts = [n for n, row in enumerate(found.rows) if n == 0 or row.message["role"] == "user"]
    for turn in (found.rows[start:end] for start, end in pairwise([*starts, len(found.rows)])):
        missing = []
        for row in turn:
            unmatched[said(row)] -= 1
            if unmatched[said(row)] < 0:
                missing.append(row)
        ends_in_reply = turn[-1].message["role"] == "assistant" and not turn[-1].message.get("tool_calls")
        if missing and missing[0] is turn[0]:
            new += missing
        elif missing and missing[-1] is turn[-1] and ends_in_reply:
            new.append(turn[-1])
    return new


def _version(state: OwnerState) -> tuple[int, ...]:
    return (state.session_pk, state.messages, state.tokens, state.epoch) if state.session_pk else ()


def _prefix_hashes(found: Conversation) -> list[str]:
    hashes: list[str] = []
    certain = ""
    for n, message in enumerate(found.known_by):
        if n in found.optional:
            hashes.append(_next_hash(hashes[-1] if hashes else "", message) + _OPTIONAL)
        else:
            hashes.append(certain := _next_hash(certain, message))
    return hashes


def _next_hash(prefix_hash: str, message: Message) -> str:
    return hashlib.sha256((prefix_hash + json.dumps(message, sort_keys=True)).encode()).hexdigest()[:24]


def _stored_entries(reader: Reader, hashes: list[str]) -> list[_StoredEntry]:
    """The session's entries. Those that were added some other way, and match the file's opening, count as imported."""
    found: list[_StoredEntry] = []
    matched, previous = 0, ""
    rows = reader.all_rows() if reader.state.session_pk else ()
    for row in rows:
        prefix_hash = origin = ""
        may_be_opening = matched == len(found) and matched < len(hashes)  # All before it matched.
        if row.key and row.key.startswith(_KEY_PREFIX):
            prefix_hash, _, origin = row.key.removeprefix(_KEY_PREFIX).partition(":")
        elif may_be_opening and _next_hash(previous, row.stored) == hashes[matched]:
            prefix_hash = previous = hashes[matched]
            matched += 1
        found.append(_StoredEntry(row.id, row.at, not row.superseded, prefix_hash, origin))
    return found


def _is_distinctive(rows: list[Row]) -> bool:
    """Whether an opening is too long for two conversations to share by chance, as they might a greeting."""
    spoken = [row.message for row in rows if row.message["role"] not in INSTRUCTION_ROLES]
    turns = sum(message["role"] == "user" for message in spoken)
    return turns >= _DISTINCTIVE_TURNS or sum(len(searchable_text(message)) for message in spoken) >= _DISTINCTIVE_CHARS
