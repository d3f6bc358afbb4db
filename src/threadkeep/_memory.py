"""`Memory`: a store of conversations."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta, tzinfo
from typing import IO, Any, Literal, Self

from threadkeep._addresses import address_to_forget, checked_address
from threadkeep._base import checks
from threadkeep._base.facts import LONGEST_FACT
from threadkeep._base.filters import checked_period, checked_shared, checked_where
from threadkeep._base.types import Address, to_micros
from threadkeep._base.zones import present, shown
from threadkeep._engine.erase import Erasure, forget
from threadkeep._engine.remember import correct_message, remember, reword_fact
from threadkeep._open import open_core
from threadkeep._recall.options import RecallOptions
from threadkeep._records import Fact, Hit, SessionInfo
from threadkeep._session import Session
from threadkeep._tools.memory import MemoryTools
from threadkeep._transfer import exporter, importer
from threadkeep._transfer.reports import ExportReport, ImportReport
from threadkeep._transfer.writers.selection import Filter
from threadkeep.errors import InputError


class Memory:
    """Keeps every message and builds prompts from them. Safe to share between threads.

    Args:
        store: A path, `file:PATH`, `:memory:`, `jsonl:FOLDER` or `postgresql://…`. Processes may share one.
        tokenizer: `"cl100k_base"` (the default), `"o200k_base"`, `"hf:REPO_OR_FILE"`, a tokenizer
            object, or a function from text to a number of tokens.
        summarizer: Folds what leaves the window into a running summary: a model string such as
            `"deepseek:MODEL"`, a function from chat messages to text, or a `Summarizer`.
        extractor: Learns facts from the users' messages, in the background. It takes what `summarizer` takes, or
            an `Extractor`.
        embedder: Adds recall by meaning: `"openai:MODEL"`, `"dashscope:MODEL"`, `"ollama:MODEL"`,
            `"local:HF_REPO"`, a model object, a function from texts to vectors, or an `Embedder`.
        index: Where the vectors live, if not in the store: `"milvus:FILE_OR_URI"` or `"chroma:FOLDER_OR_URL"`.
        save: When writes are forced to disk: `"always"`, on `"flush"`, or after a number of seconds. A power
            cut can lose what is not yet saved; a crash of the program alone cannot.
        timezone: An IANA name or a `tzinfo`: the zone of dates in prompts when neither `now=` nor the question's own
            `at=` gives one, and the zone of naive datetimes.
        retention: Erase what is older than this `timedelta` or number of days, every hour and at each `flush`.
        keep_facts: The retention period spares the facts from `remember`.
        telemetry: Report spans and metrics, with no ids and no text, to the application's OpenTelemetry providers.
    """

    def __init__(
        self,
        store: str | os.PathLike[str],
        *,
        tokenizer: Any = None,
        summarizer: Any = None,
        extractor: Any = None,
        embedder: Any = None,
        index: str | None = None,
        save: Literal["always", "flush"] | float = "always",
        timezone: str | tzinfo | None = None,
        retention: timedelta | float | None = None,
        keep_facts: bool = False,
        telemetry: bool = False,
    ) -> None:
        self._core = open_core(
            store,
            tokenizer=tokenizer,
            summarizer=summarizer,
            extractor=extractor,
            embedder=embedder,
            index=index,
            save=save,
            timezone=timezone,
            retention=retention,
            keep_facts=bool(keep_facts),
            telemetry=telemetry,
        )

    def session(self, id: str, user: str | None = None, *, space: str | None = None) -> Session:
        """The conversation (`user`, `id`). Recall spans a user's sessions; an anonymous one stands alone.

        A `space` is one character, app or project of the user's. A session sees its own space and what is in none.
        Its first write sets its space for good.
        """
        address = Address(checks.optional_identifier(user, "user"), checks.identifier(id, "The session id"))
        return Session(self._core, address, space=checks.optional_identifier(space, "space"))

    def search(
        self,
        query: str,
        *,
        user: str | None = None,
        session: str | None = None,
        limit: int = 5,
        now: datetime | None = None,
        space: str | None = None,
        after: datetime | None = None,
        before: datetime | None = None,
        where: Mapping[str, Any] | None = None,
        shared: Sequence[str] | None = None,
    ) -> list[Hit]:
        """The best matches among a user's messages, or one session's. Without `user`, `session` is anonymous.

        Args:
            space: Search this space, beside what is in none. By default it is that of `session`.
            after: Only from this time on.
            before: Only what is older than this.
            where: Only messages whose metadata has these values. A list means any of them.
            shared: Other users, such as a team, whose messages in no space are searched too.
        """
        hits = self._search(
            query,
            user=user,
            session=session,
            limit=limit,
            now=now,
            space=space,
            after=after,
            before=before,
            where=where,
            shared=shared,
        )
        return in_utc(hits)

    def _search(
        self,
        query: str,
        *,
        user: str | None,
        session: str | None,
        limit: int = 5,
        now: datetime | None = None,
        timezone: tzinfo | None = None,
        space: str | None = None,
        after: datetime | None = None,
        before: datetime | None = None,
        where: Mapping[str, Any] | None = None,
        shared: Sequence[str] | None = None,
    ) -> list[Hit]:
        """`search`, with each hit's time in the zone to show it in, not in UTC. `timezone` overrides the memory's."""
        address, zone = checked_address(user, session, "A search"), timezone or self._core.timezone
        now = None if now is None else checks.moment_as_given(now, "now")
        with self._core.telemetry.operation("search_memory") as operation:
            with self._core.store.reading(address) as reader:
                state = reader.state.in_space(checks.optional_identifier(space, "space"))
                moment = present(now, None, zone or reader.assumed_zone())
            options = RecallOptions(
                text=checks.text(query, "query"),
                now=moment,
                session_pk=None if session is None else state.session_pk,
                max_hits=checks.number(limit, "limit"),
                space=state.space,
                where=checked_where(where),
                period=checked_period(after, before, zone),
                shared=checked_shared(shared, user),
            )
            hits = self._core.recaller.search(state, options)
            operation.counted(len(hits))
        return [replace(hit, at=shown(hit.at, moment.tzinfo)) for hit in hits]

    def _zone(self, user: str | None, session: str | None = None) -> tzinfo:
        """The zone in which a user's dates are shown, or an anonymous session's."""
        with self._core.store.reading(Address(user, session or "")) as reader:
            return self._core.timezone or reader.assumed_zone()

    def remember(self, text: str, *, user: str, key: str | None = None, space: str | None = None) -> Fact:
        """Keep a standing fact, for every prompt of this user. It supersedes any fact with the same `key`.

        With a `space`, it holds and supersedes there alone. Remembering a current fact again changes nothing.
        """
        return self._remember(text, user=user, key=key, space=space)

    def _remember(
        self,
        text: str,
        *,
        user: str,
        key: str | None,
        space: str | None = None,
        replaces: int | None = None,
        corrects: int | None = None,
    ) -> Fact:
        """`remember`, which for an edit also erases the fact with the id `replaces`, or hides the entry `corrects`."""
        address, key = Address(checks.identifier(user, "user")), checks.optional_identifier(key, "key")
        if not checks.text(text, "text").strip() or len(text) > LONGEST_FACT:
            raise InputError(f"The fact is {checks.short_repr(text)}. Pass a text of 1 to {LONGEST_FACT:,} characters.")
        fact = Fact(id=0, text=text, key=key, at=datetime.now(UTC), space=checks.optional_identifier(space, "space"))
        if corrects is not None:
            return correct_message(self._core, address, checks.number(corrects, "corrects"), fact)
        if replaces is not None:
            return reword_fact(self._core, address, checks.number(replaces, "replaces"), fact)
        return remember(self._core, address, fact)

    def facts(
        self,
        *,
        user: str,
        superseded: bool = False,
        query: str | None = None,
        limit: int | None = None,
        space: str | None = None,
    ) -> list[Fact]:
        """The user's current facts, oldest first.

        Args:
            superseded: Their history too: facts that were replaced, or that have lapsed.
            query: Only those that match it in their text or in the situations where they matter, the best first.
            limit: At most this many.
            space: Those in this space too, beside those in none.
        """
        limit, now = checks.optional_number(limit, "limit"), datetime.now(UTC)
        space = checks.optional_identifier(space, "space")
        address = Address(checks.identifier(user, "user"))
        if query is None:
            with self._core.store.reading(address) as reader:
                facts = [fact for fact in reader.facts(superseded=superseded) if fact.space in (None, space)]
            return [fact for fact in facts if superseded or fact.expires_at is None or fact.expires_at > now][:limit]
        with self._core.store.reading(address) as reader:
            state = reader.state
        index = self._core.facts.of(state, space)
        found = index.relevant(checks.text(query, "query"), now.astimezone(self._zone(user)), past=superseded)
        return [replace(fact, sources=list(fact.sources)) for fact in found[:limit]]  # Copies: the index is cached.

    def _shared_facts(self, shared: Sequence[str], query: str | None, limit: int | None = None) -> list[Fact]:
        """The `facts` of each shared user in turn, marked with whose they are."""
        found = [
            replace(fact, shared_by=user) for user in shared for fact in self.facts(user=user, query=query, limit=limit)
        ]
        return found[:limit]

    def forget(
        self,
        *,
        user: str | None = None,
        session: str | None = None,
        message: int | None = None,
        fact: int | None = None,
        before: datetime | None = None,
        everyone: bool = False,
        defer: bool = False,
        space: str | None = None,
        speaker: str | None = None,
        where: Mapping[str, Any] | None = None,
        keep_facts: bool = False,
    ) -> int:
        """Erase for good, with all that derives from it. Returns how many messages and facts were erased.

        Args:
            user: All of this user, unless another argument narrows it.
            session: One session: the user's, or without a user the anonymous one.
            message: One entry of that user or session, by its id.
            fact: One of the user's facts, by its id. Messages that state it stay in the log, but become unsearchable.
            before: Only what is older than this.
            everyone: With `before` alone: every user and every anonymous session.
            defer: Leave the vacuum of a SQLite file, for which other calls wait, to `flush`, `close` or a lull.
            space: Only what is in this space.
            speaker: Only the messages with this `name`, such as those of a member of a group.
            where: Only the messages whose metadata has these values.
            keep_facts: Spare the facts from `remember`. A learned fact always goes with its sources.
        """
        what = Erasure(
            entry=checks.optional_number(message, "message"),
            fact=checks.optional_number(fact, "fact"),
            before=None if before is None else to_micros(checks.moment(before, "before", self._core.timezone)),
            space=checks.optional_identifier(space, "space"),
            speaker=checks.optional_identifier(speaker, "speaker"),
            where=checked_where(where),
            keep_facts=bool(keep_facts),
        )
        if where is not None and not what.where:
            raise InputError("where is empty, which would erase everything. Give it a key, or leave it out.")
        address = address_to_forget(user, session, message, fact, before, everyone, speaker, where)
        return forget(self._core, address, what, defer=bool(defer))

    def tools(
        self,
        *,
        user: str | None = None,
        session: str | None = None,
        space: str | None = None,
        shared: Sequence[str] | None = None,
    ) -> MemoryTools:
        """Tools with which a model can search and read this user's memory, and keep and forget their facts.

        `session` is the conversation under way. Without `user` it is anonymous, all that the tools reach, and
        there are no facts. They work in `space`, which by default is the session's, and read `shared` users too.
        """
        address, space = checked_address(user, session, "A set of tools"), checks.optional_identifier(space, "space")
        return MemoryTools(self, address, space=space, shared=checked_shared(shared, user))

    def usage(self) -> dict[str, int]:
        """What this `Memory` has spent on summaries and any extractor: calls, failures, and tokens in and out."""
        return self._core.usage()

    def users(self) -> list[str]:
        """Everyone who has something stored, in order of name."""
        return self._core.store.users()

    def sessions(self, user: str | None = None, *, space: str | None = None) -> list[SessionInfo]:
        """A user's sessions, or with no user the anonymous ones; the most recent first. `space` lists one alone."""
        space = checks.optional_identifier(space, "space")
        with self._core.store.reading(Address(checks.optional_identifier(user, "user"))) as reader:
            return [info for info in reader.sessions() if space in (None, info.space)]

    def import_file(
        self,
        path: str | os.PathLike[str],
        *,
        user: str | None = None,
        session: str | None = None,
        progress: Callable[[int, int], object] | None = None,
        space: str | None = None,
    ) -> ImportReport:
        """Add the conversations in a file or a zip archive, of any format that its content shows, and none twice.

        mem0's memories become facts.

        Args:
            user: Whose they become, whoever the file names. With no user in either, they are anonymous.
            session: The session for a file that holds one conversation.
            progress: Called with the steps done and their total.
            space: Where to put what the file has in no space.

        Raises:
            InputError: The file is broken, or has nothing usable. A conversation with a fault is only reported.
        """
        space = checks.optional_identifier(space, "space")
        return importer.import_file(self._core, path, user, session, progress, space)

    def export(
        self,
        target: str | os.PathLike[str] | IO[bytes],
        *,
        format: Literal["jsonl", "finetune", "markdown"] = "jsonl",
        user: str | None = None,
        session: str | None = None,
        after: datetime | None = None,
        before: datetime | None = None,
        everyone: bool = False,
        progress: Callable[[int, int], object] | None = None,
        space: str | None = None,
    ) -> ExportReport:
        """Write a user's data, or the anonymous sessions, or with `everyone` the whole store. It is never empty.

        Args:
            target: A path, which is replaced whole or not at all, or a file open in binary mode.
            format: `"jsonl"` loses nothing, and `import_file` reads it into any store.
            after: Only from this time on.
            before: Only what is older than this.
            progress: Called with the steps done and their total.
            space: Only what is in this space. By default, all of them.
        """
        wanted = Filter.checked(session, after, before, self._core.timezone, space)
        return exporter.export(self._core.store, target, format, user, everyone, wanted, progress)

    def reindex(self, *, progress: Callable[[int, int], object] | None = None) -> None:
        """Make the word index, and with an embedder the vectors, again from the log, as after a change of model.

        `progress` is called with the steps done and their total, possibly from another thread.
        """
        self._core.reindex(checks.progress(progress))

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


def in_utc(hits: list[Hit]) -> list[Hit]:
    return [replace(hit, at=hit.at.astimezone(UTC)) for hit in hits]
