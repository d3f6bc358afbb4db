"""Sending the shared SQL to PostgreSQL."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

import psycopg
from psycopg.types.numeric import Int8BinaryDumper

from threadkeep._stores.sql.database import Connection, Counter

Statement = tuple[str, Sequence[Any]]

_PARAMETER = re.compile(r"'[^']*'|\bin \(\?(?:, ?\?)*\)|\?")
_BY_IDS = re.compile(r"(select (?:\w+, )*\w+ from \w+ where owner = \$1 .*and (?:id|session)) = any\((\$\d+)\)")
_CHANGE = re.compile(r"\s*(insert|update|delete)\b(?!.*\breturning\b)", re.DOTALL)


class _Translated(NamedTuple):
    """A statement in PostgreSQL's syntax, with numbered parameters."""

    sql: str
    sources: list[int | slice]  # Where each of its parameters is among the original's.
    returns_no_rows: bool


@lru_cache(maxsize=512)
def _translate(sql: str) -> _Translated:
    """A list of values becomes one array, so that one prepared statement serves lists of every length."""
    sources: list[int | slice] = []
    numbers, used = count(1), 0

    def replace(found: re.Match[str]) -> str:
        nonlocal used
        if found[0].startswith("'"):
            return found[0]
        first, used = used, used + found[0].count("?")
        sources.append(first if found[0] == "?" else slice(first, used))
        return f"${next(numbers)}" if found[0] == "?" else f"= any(${next(numbers)})"

    numbered = _PARAMETER.sub(replace, sql)
    if found := _BY_IDS.fullmatch(numbered):
        # One look-up for each id. Before version 17, the planner may read all of an owner's rows and filter them.
        numbered = f"""select found.* from (select distinct unnest({found[2]}::bigint[])) ids (wanted),
            lateral ({found[1]} = wanted offset 0) found"""
    return _Translated(numbered, sources, bool(_CHANGE.match(sql)))


def can_defer(sql: str) -> bool:
    """Whether the statement changes rows and returns none, so that no caller waits for its result."""
    return _translate(sql).returns_no_rows


class PgConnection(psycopg.Connection[Any]):
    """One connection to the server."""

    uptime = 0
    """The token from `prepare`, which changes when the server crashes."""

    def adapt(self) -> None:
        # By default an integer's type follows its size, and each mix of types is prepared apart.
        self.adapters.register_dumper(int, Int8BinaryDumper)
        self._cursor = psycopg.RawCursor(self)

    def send(self, statements: Sequence[Statement]) -> list[Any]:
        """Run the statements in one round trip, and return the rows of the last."""
        cursor = self._cursor
        if len(statements) == 1:
            self._execute(*statements[0])
        else:
            with self.pipeline():
                for statement in statements:
                    self._execute(*statement)
        return cursor.fetchall() if cursor.rownumber is not None else []

    def _execute(self, sql: str, parameters: Sequence[Any]) -> None:
        translated = _translate(sql)
        values = [list(parameters[at]) if isinstance(at, slice) else parameters[at] for at in translated.sources]
        self._cursor.execute(translated.sql, values, binary=True)


class ServerConnection(Connection):
    """Takes ids from the server's sequences, and the time from its clock."""

    is_server = True

    def next_ids(self, counter: Counter, amount: int) -> Sequence[int]:
        found = self.run(f"select nextval('tk_{counter}_ids') from generate_series(1, ?)", (amount,))
        return sorted(number for (number,) in found)

    def now(self) -> int:
        return int(self.run("select (extract(epoch from clock_timestamp()) * 1000000)::bigint")[0][0])


class Direct(ServerConnection):
    """Sends each statement as it comes."""

    def __init__(self, connection: PgConnection) -> None:
        self._connection = connection

    def run(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        return self._connection.send([(sql, parameters)])
