from dataclasses import replace
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from threadkeep import Memory
from threadkeep._base.types import Row
from threadkeep._engine import session_log
from threadkeep._engine.history_sync import branches
from threadkeep._engine.history_sync import find_session as finding
from threadkeep._engine.history_sync.sync import fingerprint, sync_of


def rows(history):
    """A word is a message: `S…` the system's, any other in capitals the assistant's, the rest the user's."""
    roles = ("system" if word[0] == "S" else "assistant" if word.isupper() else "user" for word in history.split())
    return [Row({"role": role, "content": word}, 1) for role, word in zip(roles, history.split(), strict=True)]


def syncer(memory):
    """A function that syncs a history into one session."""
    history_sync, session_log = sync_of(memory._core), memory.session("monday", "zhao")._log

    def sync(history, **options):
        with history_sync.syncing(session_log, history, **options):
            pass

    return sync


def log(chat):
    return " ".join("~" * entry.superseded + entry.message["content"] for entry in chat.entries(superseded=True))


@pytest.mark.parametrize(
    ("stored", "sent", "expected"),
    [
        pytest.param("你好 A", "你好 A 再见", "你好 A 再见", id="a new tail"),
        pytest.param("a A b", "a A b", "a A b", id="a retry"),
        pytest.param("ok A", "ok A ok", "ok A ok", id="a second ok"),
        pytest.param("ok", "ok ok", "ok ok", id="two oks in a row"),
        pytest.param("a A b B", "a A b", "a A b ~B", id="a regeneration"),
        pytest.param("a A", "a", "a ~A", id="a regeneration of the first reply"),
        pytest.param("a A b B", "a A c", "a A ~b ~B c", id="an edit"),
        pytest.param("S a A", "S b", "S a A b", id="another first message"),
        pytest.param("a A b B", "a X b B", "a ~A ~b ~B X b B", id="an edit in the middle"),
        pytest.param("a A b B ok C", "a A ok", "a A ~b ~B ~ok ~C ok", id="an edit to a later text"),
        pytest.param("a A b B", "b B c", "a A b B c", id="the oldest dropped"),
        pytest.param("a A b B", "B c", "a A b B c", id="all but one dropped"),
        pytest.param("S a A b B", "S b B c", "S a A b B c", id="dropped after the system message"),
        pytest.param("a A b B c C", "a c C d", "a A b B c C d", id="dropped after the first question"),
        pytest.param("ok A b B ok A", "ok A c", "ok A b B ok A c", id="dropped, and like the opening"),
        pytest.param("S a A b B c C", "S b B c", "S a A b B c ~C", id="dropped and regenerated"),
        pytest.param("a A b B", "gist b B c", "a A b B c", id="the client's own summary"),
        pytest.param("a A", "", "a A", id="nothing"),
        pytest.param("a A b B c C", "a A c C d", "a A ~b ~B c C d", id="an exchange deleted"),
        pytest.param("a A b B c C", "a A b c C d", "a A b ~B c C d", id="a reply deleted"),
        pytest.param("a A b B c C", "a b c gist d", "a A b B c C gist d", id="compacted to the questions"),
        pytest.param("a A b B", "gist c", "a A b B gist c", id="compacted to a summary"),
        pytest.param("a A b", "a A c", "a A b c", id="two questions that overlap"),
        pytest.param("a A b B c C d D", "b B d D e", "a A b B ~c ~C d D e", id="dropped and deleted"),
        pytest.param("a A b B c C d D e E", "a A e E f", "a A b B c C d D e E f", id="the middle cut out"),
        pytest.param("a A b B", "a A x b B c", "a A ~b ~B x b B c", id="a message inserted"),
        pytest.param("a A pin7 B c C", "pin* B c C d", "a A ~pin7 ~B ~c ~C pin* B c C d", id="dropped and redacted"),
    ],
)
def test_the_log_follows_the_client(memory, chat, stored, sent, expected):
    sync = syncer(memory)
    sync(rows(stored))
    sync(rows(sent))
    assert log(chat) == expected
    sync(rows(sent))
    assert log(chat) == expected


def test_a_client_that_sends_only_new_messages_rewinds_nothing(memory, chat):
    sync = syncer(memory)
    for sent in ("S ok", "S ok A", "S ok", "S ok B", "S 好", "S 好 C"):
        sync(rows(sent), partial=True)
    assert log(chat) == "S ok A ok B 好 C"


def test_a_turn_reads_only_what_is_new_and_sees_other_writers(memory, chat, monkeypatch):
    sync, history, read = syncer(memory), rows("a A b B c"), []
    fingerprints = [fingerprint(row.message) for row in history]
    sync(history[:4])
    sync(history[:4])
    monkeypatch.setattr(
        branches, "fingerprint", lambda message: read.append(message["content"]) or fingerprint(message)
    )
    for _ in range(2):
        sync(history, fingerprints=fingerprints)
    assert read == ["c"]
    chat.clear()
    sync(history)
    assert log(chat) == "a A b B c"


def test_a_reply_is_the_same_however_the_client_spells_it():
    def reply(arguments, **more):
        return {
            "role": "assistant",
            "tool_calls": [{"id": "c", "function": {"name": "f", "arguments": arguments}}],
        } | more

    sent = fingerprint(reply('{"b":1,"a":"杭"}', content=None, reasoning_content="嗯"))
    assert sent == fingerprint(reply('{"a": "\\u676d", "b": 1}', content=""))
    assert sent != fingerprint(reply('{"a": "杭", "b": 2}', content=""))


@given(st.lists(st.lists(st.sampled_from(["ok", "好", "A", "B"]), min_size=1, max_size=8), max_size=4))
def test_a_turn_always_ends_as_the_client_does(histories):
    with Memory(":memory:") as memory:
        turn = memory.session("monday", "zhao")._log.for_turn()
        for history in histories:
            with sync_of(memory._core).syncing(turn, rows(" ".join(history))) as writer:
                [last] = writer.by_id([turn.turn.anchor.last]).values()
            assert (last.message["content"], last.superseded) == (history[-1], False)


def test_no_tokens_are_counted_inside_a_transaction(memory, monkeypatch):
    with memory._core.store.database.reading() as db:
        raw = db.raw
    in_transaction = []
    monkeypatch.setattr(session_log, "log_tokens", lambda message: in_transaction.append(raw.in_transaction) or 5)
    sync = syncer(memory)
    for history in ("你好", "你好 A 再见", "你好 A 再见 B more", "你好 A edited"):
        sync(rows(history))
    assert log(memory.session("monday", "zhao")) == "你好 A ~再见 ~B ~more edited"
    assert in_transaction
    assert not any(in_transaction)


def test_finding_a_session_reads_only_the_latest(memory, monkeypatch):
    monkeypatch.setattr(finding, "_MOST_SESSIONS", 3)
    for name in [*(f"chat-{n:012x}" for n in range(30)), "chat-1", "chat-2", "chat-3", "notes"]:
        memory.session(name, "zhao").add([row.message for row in rows(f"问{name} A")])
    with memory._core.store.database.reading() as db:
        run, sizes = db.run, []
    monkeypatch.setattr(db, "run", lambda *query: sizes.append(len(found := run(*query))) or found)
    history = [row.message for row in rows(f"问chat-{28:012x} A more")]
    found = finding.find_session(memory.session("notes", "zhao")._log, history, finding.KnownChats(), retried=False)
    assert found.address.session == f"chat-{28:012x}"
    assert max(sizes) == 3


def test_a_deletion_from_the_middle_outlasts_the_caches_and_a_copy(store, tmp_path):
    with Memory(store) as memory, Memory(":memory:") as copy:
        for history in ("a A b B c C", "a A c C d"):
            syncer(memory)(rows(history))
            memory.export(tmp_path / "all.jsonl", user="zhao")
            copy.import_file(tmp_path / "all.jsonl")
        assert log(copy.session("monday", "zhao")) == "a A ~b ~B c C d"
    for cache in tmp_path.glob("*/cache.db*"):
        cache.unlink()
    with Memory(store) as memory, Memory(":memory:") as copy:
        for file in tmp_path.glob("*/users/*.jsonl"):
            copy.import_file(file)
            assert log(copy.session("monday", "zhao")) == "a A ~b ~B c C d"
        assert log(chat := memory.session("monday", "zhao")) == "a A ~b ~B c C d"
        assert [row.position for row in chat._log.read()] == list(range(5))


def later(history, at):
    """Rows of a later request. Those of one request have one time."""
    return [replace(row, at=at) for row in rows(history)]


@pytest.fixture(params=["a framework", "a chat client"])
def send(request, memory):
    """Sends a history to one of zhao's sessions, each time as a new request."""
    history_sync, times = sync_of(memory._core), count(1)

    def send(history, session="monday"):
        session_log, sent = memory.session(session, "zhao")._log, later(history, next(times))
        if request.param == "a chat client":
            history_sync.follow(session_log, sent)
        else:
            with history_sync.syncing(session_log, sent):
                pass

    return send


def test_erased_messages_are_not_stored_again_and_what_follows_them_is_stored_once(memory, chat, send):
    for history in ("a", "a A b", "a A b B c", "a A b B c C"):
        send(history)
    memory.forget(user="zhao")
    for history in ("a A b B c C d", "a A b B c C d D e", "a A b B c C d D e E f"):
        send(history)
    assert log(chat) == "d D e E f"


def test_one_erased_question_is_not_stored_again(memory, chat, send):
    for history in ("a", "a A 秘密", "a A 秘密 B c"):
        send(history)
    memory.forget(user="zhao", message=chat.entries()[2].id)
    send("a A 秘密 B c C d")
    assert log(chat) == "a A B c C d"


def test_erasing_a_chat_does_not_take_the_clients_greeting_from_the_next_one(memory, send):
    for history in ("HELLO a", "HELLO a A b"):
        send(history)
    memory.forget(user="zhao", session="monday")
    send("HELLO x", session="tuesday")
    send("HELLO a A c", session="wednesday")
    assert [log(memory.session(day, "zhao")) for day in ("tuesday", "wednesday")] == ["HELLO x", "c"]


@pytest.mark.parametrize("late", [False, True])
def test_a_framework_does_not_supersede_what_was_added_beside_it(memory, chat, late):
    def sync(history):
        syncer(memory)([replace(row, format="langchain") for row in rows(history)], late=late)

    sync("a A")
    chat.add([row.message for row in rows("我住在约克 NOTED")])
    sync("a A b B")
    sync("a A b B c")
    assert log(chat) == "a A 我住在约克 NOTED b B c"


def test_a_compaction_that_keeps_only_the_questions_and_moves_one_of_them_supersedes_no_reply(memory, chat):
    histories = ["env hello", "env hello A look", "env hello A look B add", "env hello A look B add C"]
    for at, history in enumerate([*histories, "hello look env add summary now"], 1):
        sync_of(memory._core).follow(chat._log, later(history, at))
    assert log(chat) == "env hello A look B add C summary now"
