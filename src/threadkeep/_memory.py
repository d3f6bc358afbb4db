"""`Memory`: a store of conversations."""

import os
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Self

from threadkeep import _checks
from threadkeep._engine.recall import Asking
from threadkeep._log import Address
from threadkeep._models.summarizing import no_usage
from threadkeep._open import open_core
from threadkeep._records import Fact, Hit, SessionInfo
from threadkeep._session import Session
from threadkeep.errors import InputError

_LONGEST_FACT = 10_000


class Memory:
    """Keeps every message and builds prompts from them. Safe to share between threads.

    Args:
        store: A path, `file:PATH` or `:memory:`. Several processes may open the same one.
        tokenizer: `"cl100k_base"` (the default), `"o200k_base"`, `"hf:REPO_OR_FILE"`, a tokenizer
            object, or a function from text to a number of tokens.
        summarizer: Folds what leaves the window into a running summary: a model string such as
            `"deepseek:MODEL"`, a function from chat messages to text, or a `Summarizer`.
        embedder: Adds recall by meaning: `"openai:MODEL"`, `"dashscope:MODEL"`, `"ollama:MODEL"`,
            `"local:HF_REPO"`, a model object, a function from texts to vectors, or an `Embedder`.
        index: Where the vectors live, if not in the store: `"milvus:FILE_OR_URI"` or `"chroma:FOLDER_OR_URL"`.
    """

    def __init__(
        self,
        store: str | os.PathLike[str],
        *,
        tokenizer: Any = None,
        summarizer: Any = None,
        embedder: Any = None,
        index: str | None = None,
    ) -> None:
        self._core = open_core(store, tokenizer=tokenizer, summarizer=summarizer, embedder=embedder, index=index)

    def session(self, id: str, user: str | None = None) -> Session:
        """The conversation (`user`, `id`). Recall spans a user's sessions; an anonymous one stands alone."""
        address = Address(_checks.optional_identifier(user, "user"), _checks.identifier(id, "The session id"))
        return Session(self._core, address)

    def search(
        self,
        query: str,
        *,
        user: str | None = None,
        session: str | None = None,
        limit: int = 5,
        now: datetime | None = None,
    ) -> list[Hit]:
        """The best matches among a user's messages, or one session's. Without `user`, `session` is anonymous."""
        if user is None and session is None:
            raise InputError("A search needs a scope. Pass user=, session= or both.")
        address = Address(
            _checks.optional_identifier(user, "user"), _checks.optional_identifier(session, "session") or ""
        )
        query = _checks.text(query, "query")
        moment = datetime.now().astimezone() if now is None else _checks.moment(now, "now")
        asking = Asking(moment, session is not None, _checks.number(limit, "limit"))
        with self._core.store.reading(address) as reader:
            head = reader.head
        return self._core.recaller.search(head, query, asking) if head.newest else []

    def remember(self, text: str, *, user: str, key: str | None = None) -> Fact:
        """Keep a standing fact, for every prompt of this user. It supersedes any fact with the same `key`.

        Remembering a current fact again changes nothing.
        """
        address, key = Address(_checks.identifier(user, "user")), _checks.optional_identifier(key, "key")
        if not _checks.text(text, "text").strip() or len(text) > _LONGEST_FACT:
            raise InputError(f"The fact is {_checks.shown(text)}. Pass a text of 1 to {_LONGEST_FACT:,} characters.")
        with self._core.writing(address) as writer:
            return writer.current_fact(text, key) or writer.put_fact(
                Fact(id=0, text=text, key=key, at=datetime.now(UTC))
            )

    def facts(self, *, user: str, superseded: bool = False) -> list[Fact]:
        """The user's current facts, oldest first; with `superseded=True`, their history too."""
        with self._core.store.reading(Address(_checks.identifier(user, "user"))) as reader:
            return reader.facts(superseded=superseded)

    def forget(self, *, user: str, fact: int) -> int:
        """Erase one fact. Returns how many were erased."""
        with self._core.erasing(Address(_checks.identifier(user, "user"))) as (_, eraser):
            return eraser.fact(_checks.number(fact, "fact"))

    def usage(self) -> dict[str, int]:
        """What this `Memory` has spent on summaries since it was opened: calls, failures, and tokens in and out."""
        return dict(self._core.summaries.model.usage) if self._core.summaries else no_usage()

    def users(self) -> list[str]:
        """Everyone who has something stored, in order of name."""
        return self._core.store.users()

    def sessions(self, user: str | None = None) -> list[SessionInfo]:
        """A user's sessions, or with no user the anonymous ones; the most recent first."""
        with self._core.store.reading(Address(_checks.optional_identifier(user, "user"))) as reader:
            return reader.sessions()

    def reindex(self, *, progress: Callable[[int, int], object] | None = None) -> None:
        """Make the word index, and with an embedder the vectors, again from the log, as after a change of model.

        `progress` is called with the steps done and their total, possibly from another thread.
        """
        if progress is not None and not callable(progress):
            raise InputError(f"progress is {_checks.shown(progress)}. Pass a function of (done, total).")
        self._core.reindex(progress or (lambda done, total: None))

    def flush(self) -> bool:
        """Finish the work that runs behind the calls. Returns False if some of it failed and is still due."""
        return self._core.flush()

    def close(self) -> None:
        """Release the store. Closing twice does no harm."""
        self._core.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
