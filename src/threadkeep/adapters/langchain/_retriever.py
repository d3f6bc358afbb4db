"""`MemoryRetriever`: `Memory.search` as a LangChain retriever."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from langchain_core.callbacks import AsyncCallbackManagerForRetrieverRun, CallbackManagerForRetrieverRun
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever

from threadkeep._addresses import checked_address
from threadkeep._async import AsyncMemory
from threadkeep._base import checks
from threadkeep._base.concurrency import run_in_thread
from threadkeep._base.filters import checked_period, checked_shared, checked_where
from threadkeep._base.secrets import with_masks
from threadkeep._base.types import Address
from threadkeep._engine.session_log import SessionLog
from threadkeep._internal import internal
from threadkeep._memory import Memory
from threadkeep._recall.excerpt import excerpt
from threadkeep._recall.language.terms import terms
from threadkeep._records import Fact, Hit
from threadkeep.adapters._settings import blocking
from threadkeep.errors import InputError


class MemoryRetriever(BaseRetriever):
    """Finds a user's messages, or one session's, best first. Without `user`, `session` is anonymous.

    A document's `id` is its entry's, and its metadata has `session`, `speaker`, `at` and `score`.
    `space`, `shared`, `where`, `after` and `before` are as for `Memory.search`, and a shared user's document has
    `shared_by`. One call can set the last three, and the number of documents: `invoke(query, limit=10)`.

    With `facts`, up to `limit` of the user's matching facts come before the messages. Such a document's `id` is the
    fact's, and its metadata has `fact` (True), `speaker`, `at`, `quote` and `sources`. Filters do not apply to facts.

    Documents are for a model, so secrets and dismissed words are masked, and there are none while the user has paused.
    """

    user: str | None = None
    session: str | None = None
    limit: int = 5
    facts: bool = False
    space: str | None = None
    shared: tuple[str, ...] = ()
    where: Mapping[str, Any] | None = None
    after: datetime | None = None
    before: datetime | None = None
    _memory: Memory

    def __init__(
        self,
        memory: Memory | AsyncMemory,
        *,
        user: str | None = None,
        session: str | None = None,
        limit: int = 5,
        facts: bool = False,
        space: str | None = None,
        shared: Sequence[str] | None = None,
        where: Mapping[str, Any] | None = None,
        after: datetime | None = None,
        before: datetime | None = None,
        **fields: Any,
    ) -> None:
        checked_address(user, session, "A retriever")
        if facts and user is None:
            raise InputError("Facts belong to a user, so an anonymous session has none. Pass user, or leave facts out.")
        fields.update(facts=bool(facts), user=user, session=session, limit=checks.number(limit, "limit"))
        checked_where(where)
        checked_period(after, before, None)
        fields.update(space=checks.optional_identifier(space, "space"), shared=checked_shared(shared, user))
        fields.update(where=where, after=after, before=before)
        super().__init__(**fields)
        self._memory = blocking(memory)

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        return self._search(query, **options)

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        return await run_in_thread(lambda: self._search(query, **options))

    def _search(
        self,
        query: str,
        limit: int | None = None,
        where: Mapping[str, Any] | None = None,
        after: datetime | None = None,
        before: datetime | None = None,
    ) -> list[Document]:
        most, log = self.limit if limit is None else limit, self._log(self.user, self.session or "")
        with log.reading() as reader:
            if reader.state.is_paused:
                return []
        hits = self._memory.search(
            query,
            user=self.user,
            session=self.session,
            limit=most,
            space=self.space,
            shared=self.shared,
            where=self.where if where is None else where,
            after=after or self.after,
            before=before or self.before,
        )
        facts = self._facts(query, self.user, most) if self.facts and self.user else []
        documents = [_fact_document(fact, log) for fact in facts]
        documents += [_document(hit, self._text(hit, query), self.user) for hit in hits]
        return [each for each in documents if each.page_content.strip(" …")]

    def _log(self, user: str | None, session: str) -> SessionLog:
        return internal(self._memory).log(Address(user, session))

    def _text(self, hit: Hit, query: str) -> str:
        log = self._log(hit.user, hit.session)
        with log.reading() as reader:
            rows = list(reader.by_id([hit.id]).values())
        text = log.texts_for_tools(rows, query).get(hit.id, "")
        return with_masks(excerpt(text, dict.fromkeys(terms(query), 1.0), len(hit.text)) if hit.excerpt else text)

    def _facts(self, query: str, user: str, limit: int) -> list[Fact]:
        """The user's own come first."""
        info = self._memory.session(self.session, user, space=self.space).info() if self.session else None
        facts = self._memory.facts(user=user, query=query, limit=limit, space=info.space if info else self.space)
        return (facts + internal(self._memory).shared_facts(self.shared, query, limit))[:limit]


def _fact_document(fact: Fact, log: SessionLog) -> Document:
    origin = {"speaker": fact.speaker, "at": fact.at.isoformat(), "quote": fact.quote, "sources": fact.sources}
    text = with_masks(log.blanked(fact.text))
    return Document(text, id=str(fact.id), metadata={"fact": True, **origin, **_source(fact.shared_by)})


def _document(hit: Hit, text: str, user: str | None) -> Document:
    metadata = {"session": hit.session, "speaker": hit.speaker, "at": hit.at.isoformat(), "score": hit.score}
    return Document(text, id=str(hit.id), metadata=metadata | _source(None if hit.user == user else hit.user))


def _source(shared_by: str | None) -> dict[str, str]:
    return {} if shared_by is None else {"shared_by": shared_by}
