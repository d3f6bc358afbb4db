"""The private value types that pass between a store and the rest of the package."""

import hashlib
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from types import MappingProxyType
from typing import Any, NamedTuple

from threadkeep._base import blocks, checks
from threadkeep._base.checks import short_repr
from threadkeep._base.json import to_bytes
from threadkeep._base.messages import Message
from threadkeep._base.secrets import redacted
from threadkeep.errors import InputError

END = 2**63 - 1
"""Greater than every entry id."""

_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def now_micros() -> int:
    return time.time_ns() // 1000


def to_micros(moment: datetime) -> int:
    return (moment - _UNIX_EPOCH) // _MICROSECOND


def from_micros(micros: int) -> datetime:
    return _UNIX_EPOCH + micros * _MICROSECOND


def to_iso(micros: int) -> str:
    return from_micros(micros).isoformat()


def from_iso(value: Any) -> int:
    try:
        moment = datetime.fromisoformat(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"the time {short_repr(value)} is not in ISO 8601 form") from error
    return to_micros(checks.moment(moment, "the time"))


def utc_offset_of(moment: datetime | None) -> int | None:
    """In seconds east of UTC. None for a time that names no zone."""
    offset = None if moment is None else moment.utcoffset()
    return None if offset is None else int(offset.total_seconds())


def digest(text: str) -> bytes:
    """A fixed-size stand-in for an id of any length and content."""
    return hashlib.sha256(to_bytes(text)).digest()


class Address(NamedTuple):
    """A session, or with an empty `session` a whole user.

    Its *owner* is the unit of isolation: the user, or for an anonymous session that session itself.
    """

    user: str | None
    session: str = ""

    @property
    def owner_digest(self) -> bytes:
        return digest(f"s{self.session}" if self.user is None else f"u{self.user}")

    @property
    def owner(self) -> "Address":
        return self if self.user is None else Address(self.user)


class Mute(IntEnum):
    """Which of a session's coming messages are stored as unsearchable, because they may repeat a forgotten fact."""

    NONE = 0
    THIS_TURN = 1  # Those before the next user message.
    NEXT_TURN = 2  # The turn under way has yet to be stored, so its user message too.


class OtherSpaceError(InputError):
    """A handle names a space, and its session is stored in another or in none."""


class OwnerState(NamedTuple):
    """The state of an owner and of one of its sessions: enough to tell whether a cache is current."""

    address: Address
    owner_pk: int = 0  # The primary key of the owner's row. Zero until the first write, as is `session_pk`.
    epoch: int = 0  # Changes whenever stored entries do, other than by appending.
    revision: int = 0  # Changes with facts and summaries.
    newest: int = 0  # The owner's highest entry id.
    unindexed: int = 0  # About how many entries are in no term block.
    session_pk: int = 0
    messages: int = 0
    tokens: int = 0
    has_other_sessions: bool = False
    muted: int = Mute.NONE
    space: str | None = None  # The session's.
    has_spaces: bool = False  # Some session of the owner's is in one.
    has_branches: bool = False  # Some entry of the session has `follows`.
    is_resent: bool = False  # A client sends the session's history again with each request.
    is_paused: bool = False

    def in_space(self, space: str | None) -> "OwnerState":
        """The state for a handle that names `space`. A new session takes it, and a stored one must be in it."""
        if not self.session_pk:
            return self._replace(space=space)
        if space not in (None, self.space):
            raise OtherSpaceError(
                f"The session {short_repr(self.address.session)} is not in the space {short_repr(space)}. "
                "A session's space is set by its first write, so use another session id."
            )
        return self


@dataclass(slots=True)
class Row:
    """A log entry. `offset` and `position` count the session's tokens and messages before it.

    `message` is in Chat form. If it was given in Anthropic's, `given` has that, and that is what is stored.
    A row whose stored bytes cannot be read has an empty `message`.

    Attributes:
        follows: The id of the entry that it goes on from, or 0 if it starts afresh. None is the live entry before it.
        copy_of: The id of the entry whose place it took, when a client rewrote its history.
        quotes: The ids of the entries and facts whose text it holds, as a memory tool's result does.
        dismissed: The spans of its text that are kept out of recall.
        restored: The spans that its user has put back into recall, whatever they asked to have forgotten.
        record: For a reply, what its prompt held, as ids and numbers.
    """

    message: Message
    at: int
    metadata: dict[str, Any] | None = None
    key: str | None = None
    searchable: bool = True
    superseded: bool = False
    format: str | None = None  # With `original`: a framework's own item, of which `message` is the Chat form.
    original: Any = None
    utc_offset: int | None = None  # Seconds east of UTC, if `at` was given with a zone.
    pinned: bool = False
    follows: int | None = None
    copy_of: int | None = None
    quotes: tuple[int, ...] = ()
    dismissed: tuple[tuple[int, int], ...] = ()
    restored: tuple[tuple[int, int], ...] = ()
    record: dict[str, Any] | None = None
    id: int = 0
    session_pk: int = 0
    tokens: int = 0
    offset: int = 0
    position: int = 0
    size: int = field(default=0, compare=False)  # In bytes, once read from a store.
    memo: dict[Any, Any] = field(default_factory=dict, compare=False, repr=False)  # Values derived from it.
    given: Message | None = None

    def __post_init__(self) -> None:
        if self.message and self.given is None:
            self.set_message(self.message)

    def set_message(self, message: Message) -> None:
        """Set `message`, and `given` too if it is in Anthropic's form. It must be valid."""
        self.message = message
        if self.format == blocks.FORMAT or blocks.is_anthropic(message):
            self.given, self.message = message, blocks.as_one(blocks.chat_messages(message))

    def redact(self) -> None:
        """Mask its secrets for good."""
        if self.message and not self.memo.get("is_redacted"):
            if (message := redacted(self.stored)) != self.stored:
                self.given, self.tokens, self.memo = None, 0, {}
                self.set_message(message)
            self.original, self.metadata = redacted(self.original), redacted(self.metadata)
            self.memo["is_redacted"] = True

    @property
    def stored(self) -> Message:
        """The message as it was given."""
        return self.given or self.message

    @property
    def chat_messages(self) -> list[Message]:
        """What a prompt has for it: `message`, unless that stands for several."""
        return [self.message] if self.given is None else blocks.chat_messages(self.given)


class Branch(NamedTuple):
    """One branch of a session: its entries from the id `first` on, except those between the ids of any gap."""

    first: int = 0
    gaps: tuple[tuple[int, int], ...] = ()


class Anchor(NamedTuple):
    """Binds a prompt to one request, whatever other requests have added to the session since.

    Attributes:
        last: The id of the entry that the prompt ends with.
        gaps: The entries between the ids of any of these pairs stay out of the window.
        shown: The client's versions of entries, such as tool results that it has blanked, by id.
    """

    last: int
    gaps: tuple[tuple[int, int], ...] = ()
    shown: Mapping[int, Row] = MappingProxyType({})


class Summary(NamedTuple):
    """A session's running summary, which has read every live entry up to `through`."""

    through: int
    text: str
