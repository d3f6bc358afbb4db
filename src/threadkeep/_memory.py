"""`Memory`: a store of conversations."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta, tzinfo
from typing import IO, TYPE_CHECKING, Any, Literal, Self

from threadkeep._addresses import address_to_forget, checked_address
from threadkeep._base import checks
from threadkeep._base.filters import checked_shared, checked_where, is_selected
from threadkeep._base.types import Address, to_micros
from threadkeep._engine.controls import set_dismissed, set_paused
from threadkeep._engine.erase import Erasure, forget
from threadkeep._engine.facts.profile import Profile, profile
from threadkeep._engine.turn_records import spending
from threadkeep._internal import Internal
from threadkeep._open import open_core
from threadkeep._records import Fact, Hit, SessionInfo, Spending
from threadkeep._session import Session
from threadkeep._transfer.reports import ExportReport, ImportReport
from threadkeep.errors import InputError

if TYPE_CHECKING:  # The tools, import and export load when first used, since a hook starts afresh for every prompt.
    from threadkeep._tools.memory import MemoryTools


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
        embedder: `"local"` reads messages with a pretrained model, which understands more than the built-in one.
            Any other adds its vectors: `"openai:MODEL"`, `"dashscope:MODEL"`, `"ollama:MODEL"`,
            `"local:HF_REPO"`, a model object, a function from texts to vectors, or an `Embedder`.
        index: Where the vectors live, if not in the store: `"milvus:FILE_OR_URI"` or `"chroma:FOLDER_OR_URL"`.
        save: When writes are forced to disk: `"always"`, on `"flush"`, or after a number of seconds. A power
            cut can lose what is not yet saved; a crash of the program alone cannot.
        timezone: An IANA name or a `tzinfo`: the zone of dates in prompts when neither `now=` nor the question's own
            `at=` gives one, and the zone of naive datetimes.
        retention: Erase what is older than this `timedelta` or number of days, every hour and at each `flush`.
        keep_facts: The retention period spares the facts from `remember`.
        telemetry: Report spans and metrics, with no ids and no text, to the application's OpenTelemetry providers.
        secrets: Keys, card numbers and passwords are masked wherever text leaves its own window. `"redact"` masks them
            before they are stored, and `"send"` leaves them as they are.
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
        secrets: Literal["mask", "redact", "send"] = "mask",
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
            secrets=secrets,
        )
        self._internal = Internal(self._core)

    def session(
        self, id: str, user: str | None = None, *, space: str | None = None, temporary: bool = False
    ) -> Session:
        """The conversation (`user`, `id`). Recall spans a user's sessions; an anonymous one stands alone.

        A `space` is one character, app or project of the user's. A session sees its own space and what is in none.
        Its first write sets its space for good.

        A `temporary` one reads no memory and leaves none. Its messages live in the handle alone.
        """
        return self._internal.session(id, user, space, temporary)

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
        hits = self._internal.search(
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

    def remember(self, text: str, *, user: str, key: str | None = None, space: str | None = None) -> Fact:
        """Keep a standing fact, for every prompt of this user. It supersedes any fact with the same `key`.

        With a `space`, it holds and supersedes there alone. Remembering a current fact again changes nothing.
        """
        return self._internal.remember(text, user=user, key=key, space=space)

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
        return self._internal.facts(user=user, superseded=superseded, query=query, limit=limit, space=space)

    def profile(self, *, user: str, space: str | None = None, offset: int = 0, limit: int = 100) -> Profile:
        """What is known about a user, to show to them: facts with their evidence, wishes and a page of statements."""
        page = checks.number(offset, "offset"), checks.number(limit, "limit")
        return profile(self._core, checks.identifier(user, "user"), checks.optional_identifier(space, "space"), *page)

    def dismiss(
        self,
        *,
        user: str,
        message: int | None = None,
        text: str | None = None,
        fact: int | None = None,
        space: str | None = None,
        undo: bool = False,
    ) -> None:
        """Keep a statement, a wish or a learned fact out of other prompts. Its message stays as it is.

        Args:
            message: An entry's id.
            text: The words in it to dismiss; by default all.
            fact: A learned fact's id, in place of those two.
            space: Refuse what is not in this space.
            undo: Put it back, even if the user asked in a chat to have it forgotten.
        """
        if (message is None) == (fact is None) or (fact is not None and text is not None):
            raise InputError("Name one thing to dismiss: message, with or without text, or else fact.")
        named = (
            checks.optional_number(message, "message"),
            text and checks.text(text, "text"),
            checks.optional_number(fact, "fact"),
        )
        address = Address(checks.identifier(user, "user"))
        set_dismissed(self._core, address, *named, checks.optional_identifier(space, "space"), undo=bool(undo))

    def pause(self, *, user: str) -> None:
        """Until `resume`, each of the user's sessions sees only itself, and nothing said is ever recalled."""
        set_paused(self._core, Address(checks.identifier(user, "user")), True)

    def resume(self, *, user: str) -> None:
        set_paused(self._core, Address(checks.identifier(user, "user")), False)

    def spending(self, *, user: str | None = None) -> Spending:
        """The tokens spent and saved on the replies that have a record: a user's, or the whole store's."""
        store = self._core.store
        return spending(store, store.owners() if user is None else [Address(checks.identifier(user, "user"))])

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
    ) -> "MemoryTools":
        """Tools with which a model can search and read this user's memory, and keep and forget their facts.

        `session` is the conversation under way. Without `user` it is anonymous, all that the tools reach, and
        there are no facts. They work in `space`, which by default is the session's, and read `shared` users too.
        """
        from threadkeep._tools.memory import MemoryTools

        address, space = checked_address(user, session, "A set of tools"), checks.optional_identifier(space, "space")
        return MemoryTools(self._internal, address, space=space, shared=checked_shared(shared, user))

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
            return [info for info in reader.sessions() if is_selected(info.space, only=space)]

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
        from threadkeep._transfer import importer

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
        from threadkeep._transfer import exporter
        from threadkeep._transfer.writers.selection import Filter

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
