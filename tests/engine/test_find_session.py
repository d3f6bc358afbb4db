"""Finding a session does the same work however many the user has. Work is counted, not timed."""

from tests.support.messages import assistant, user
from threadkeep._engine.history_sync.find_session import KnownChats, find_session
from threadkeep._stores.sqlite.database import _Connection


def talk(number):
    return [user(f"第{number}个问题"), assistant(f"第{number}个回答")]


def test_the_rows_read_do_not_grow_with_the_users_sessions(memory, monkeypatch):
    rows, run = [], _Connection.run

    def counted(*arguments):
        rows.extend(found := run(*arguments))
        return found

    monkeypatch.setattr(_Connection, "run", counted)

    def rows_read(name, sessions):
        for number in range(sessions):
            memory.session(f"chat-{number:012x}", name).add(talk(number))
        rows.clear()
        found = find_session(
            memory.session("any", name)._log, [*talk(sessions - 1), user("然后呢？")], KnownChats(), retried=False
        )
        assert found.address.session == f"chat-{sessions - 1:012x}"
        return len(rows)

    assert 0 < rows_read("many", 600) == rows_read("fewer", 250)
