"""Recognising the memory tools' own calls and results when they come to be stored."""

import re
from collections.abc import Collection, Iterable, Sequence

from threadkeep._base.messages import RESULTS, Message, call_parts, text_of
from threadkeep._base.types import Row
from threadkeep._stores.notes import MEMORY_TOOLS, called_tool, quoted_ids
from threadkeep._stores.sql.reader import Reader

_OUR_OPENING = re.compile(r'\{"(?:messages|facts|remembered|forgotten)":|Error: ')
_MOST_RESULTS = 32  # How far before a result its call is looked for.


def only_calls(message: Message, names: Collection[str]) -> bool:
    """Whether the message says nothing, and calls no tools but those named."""
    called = [call_parts(call)[0] for call in message.get("tool_calls") or ()]
    return bool(called) and not text_of(message).strip() and all(name in names for name in called)


class MemoryToolSteps:
    """Keeps the memory tools' steps out of search, and notes which entries and facts their results quote."""

    def __init__(self) -> None:
        self._names: frozenset[str] = frozenset()

    def expect_calls(self, names: Iterable[str]) -> None:
        self._names = self._names.union(names)

    def mark(self, reader: Reader, rows: Sequence[Row]) -> bool:
        """Mark rows that are about to be stored. Returns whether one of them says that a fact was forgotten."""
        has_forgotten = False
        for place, row in enumerate(rows):
            if self._names and only_calls(row.message, self._names):
                row.searchable = False
            if row.message["role"] != "tool" and RESULTS not in row.message:
                continue
            for result in row.chat_messages:
                if result["role"] == "tool" and self._is_ours(reader, result, rows[:place]):
                    row.quotes = tuple({*row.quotes, *quoted_ids(text_of(result))})
                    row.searchable &= len(row.chat_messages) > 1
                    has_forgotten |= text_of(result).startswith('{"forgotten":')
        return has_forgotten

    def _is_ours(self, reader: Reader, result: Message, earlier: Sequence[Row]) -> bool:
        """A result is known by its call. An MCP client puts its name for the server before the tool's."""
        if not _OUR_OPENING.match(text := text_of(result)):
            return False
        name = called_tool(result, earlier) or called_tool(result, reader.rows(limit=_MOST_RESULTS, newest=True))
        is_plain_error = text.startswith("Error") and not quoted_ids(text)
        return name in self._names if is_plain_error else name.endswith(MEMORY_TOOLS)
