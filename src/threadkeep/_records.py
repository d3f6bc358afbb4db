"""The values that the public calls return."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from threadkeep._base.messages import Message


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A message in the log. It is `superseded` once a `rewind` has passed over it.

    `original` is its native form as it came, if that is not Chat Completions: an Anthropic message, a list of
    Responses items, or a framework's own record. `record` says what the prompt behind a reply held, if that was kept.
    """

    id: int
    at: datetime
    message: Message
    metadata: dict[str, Any]
    superseded: bool
    pinned: bool = False
    original: Any = field(default=None, repr=False)
    record: dict[str, Any] | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True)
class Hit:
    """A message that search or recall found.

    `score` runs from 0 to 1, and is higher the more likely the message is to be needed. `reasons` splits
    its log-odds among the signals. With `excerpt`, `text` is part of the message, and `spans` says which.
    `user` is whose it is, which with `shared=` may be another's.
    """

    id: int
    text: str
    score: float
    session: str
    at: datetime
    speaker: str
    reasons: dict[str, float]
    excerpt: bool = False
    metadata: dict[str, Any] = field(default_factory=dict)
    user: str | None = None
    spans: tuple[tuple[int, int], ...] = field(default=(), repr=False)


@dataclass(frozen=True, kw_only=True)
class Fact:
    """A standing fact about a user, from `remember` or learned by the extractor.

    Attributes:
        at: When it was remembered, or when the user said it.
        superseded_at: When a newer fact took its `key`, or the user told of a change.
        sources: The ids of the entries behind a learned fact. Empty for one from `remember`.
        quote: The user's exact words, from the first source.
        speaker: Whose fact it is, in a group: the `name` on its sources.
        expires_at: When a temporary fact lapses.
        space: The one in which it holds, or None for all.
        shared_by: In a prompt with `shared=`, the other user whose fact it is.
        kind: What a learned fact is about: `"danger"` (to health), `"wish"`, `"self"`, `"people"`, `"habit"`, `"plan"`
            or `"work"`.
        about: Whom it is about, if not the user.
        private: It is sensitive, so it is sent only when a request bears on it.
        by_assistant: It is a note on the work, and `quote` has the assistant's words.
    """

    id: int
    text: str
    key: str | None
    at: datetime
    superseded_at: datetime | None = None
    sources: list[int] = field(default_factory=list, hash=False)
    quote: str = ""
    speaker: str | None = None
    expires_at: datetime | None = None
    space: str | None = None
    shared_by: str | None = None
    kind: str | None = None
    about: str | None = None
    private: bool = False
    by_assistant: bool = False


@dataclass(frozen=True, kw_only=True)
class SessionInfo:
    """A session in a listing. `messages` and `tokens` (`cl100k_base`) leave out superseded entries."""

    id: str
    user: str | None
    messages: int
    tokens: int
    created_at: datetime
    updated_at: datetime
    metadata: dict[str, Any]
    space: str | None = None


@dataclass(frozen=True, kw_only=True)
class Context:
    """A prompt, and an account of what went into it.

    Attributes:
        messages: Chat Completions dicts, ready to send.
        tokens: The size of `messages` and of the tool schemas.
        budget: The budget that was asked for.
        parts: `tokens`, split into system, tools, facts, summary, window and recall.
        window: Ids of the entries sent as messages.
        recalled: The quoted hits, in time order.
        facts: The standing facts that were sent.
        summary: The summary that was sent.
        summarized_through: Id of the last entry that `summary` covers.
        clipped: Ids of the entries sent in part; `None` stands for the `question` argument.
        left_out: How many of the session's messages are outside `window`.
        history_tokens: The size of the whole session in `cl100k_base` tokens, without media and reasoning.
        degraded: One sentence for each thing that did not work as it should.
        need: What the request was judged to need from the past: `"nothing"`, `"lookup"`, `"advice"`, `"profile"`
            or `"resume"`. None if recall did not run.
        why: That judgement in words, or why recall did not run.
        stubbed: Ids of the old tool steps and early turns that were sent as stubs. They are in `window` too.
        pinned: Ids of the pinned entries that were sent.
        missing_steps: How many tool steps the prompt says that it does not show.
        request: The keyword arguments for the SDK's call, in the `format` that was asked for.
    """

    messages: list[Message]
    tokens: int
    budget: int | None
    parts: dict[str, int] = field(repr=False)
    window: list[int] = field(repr=False)
    recalled: list[Hit] = field(repr=False)
    facts: list[Fact] = field(repr=False)
    summary: str | None = field(repr=False)
    summarized_through: int | None = field(repr=False)
    clipped: list[int | None]
    left_out: int
    history_tokens: int
    degraded: list[str]
    need: str | None = None
    why: str = field(default="", repr=False)
    stubbed: list[int] = field(default_factory=list, repr=False)
    pinned: list[int] = field(default_factory=list, repr=False)
    missing_steps: int = 0
    request: dict[str, Any] = field(default_factory=dict, repr=False)


@dataclass(frozen=True, kw_only=True)
class Spending:
    """Totals over the replies that have a record.

    Attributes:
        prompt_tokens: What their prompts took. `memory_tokens` of that were recall, facts and summaries.
        saved_tokens: How much more it would have taken to send each session whole.
        input_tokens, output_tokens, cached_tokens: As the providers counted, where they said.
    """

    turns: int = 0
    prompt_tokens: int = 0
    memory_tokens: int = 0
    saved_tokens: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
