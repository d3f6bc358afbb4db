from datetime import UTC, datetime, timedelta

import pytest

from tests.support.agents import call
from tests.support.embedders import Model
from tests.support.indexes import KINDS, new_spec
from tests.support.messages import assistant, sent_text, user
from threadkeep import Embedder, InputError, Memory
from threadkeep._indexes.external import ExternalIndex
from threadkeep._indexes.pgvector import Column

SECRET = "I'm secretly interviewing elsewhere."


def asked(memory, question, session="new", space=None, **options):
    return memory.session(session, "zhao", space=space).context(question, budget=4000, **options)


class TestSpaces:
    def test_a_session_keeps_the_space_of_its_first_write(self, memory):
        memory.session("s1", "zhao", space="counsellor").add(user(SECRET))
        memory.session("s1", "zhao").add(assistant("I see."))
        memory.session("s2", "zhao", space="counsellor").add(user("hello"))
        assert SECRET in sent_text(asked(memory, "Where am I interviewing?", "s2").messages)
        assert SECRET not in sent_text(asked(memory, "Where am I interviewing?", space="work").messages)
        assert memory.search("interviewing", user="zhao", session="s1")
        other = memory.session("s1", "zhao", space="work")
        for attempt in (
            other.messages,
            other.clear,
            lambda: other.add(user("hi")),
            lambda: other.context(budget=99),
            lambda: memory.search("interviewing", user="zhao", session="s1", space="work"),
        ):
            with pytest.raises(InputError, match="not in the space 'work'"):
                attempt()
        assert [(info.id, info.messages) for info in memory.sessions("zhao", space="counsellor")] == [
            ("s2", 1),
            ("s1", 2),
        ]

    def test_a_cleared_session_keeps_its_space_and_a_forgotten_one_leaves_no_trace(self, store, tmp_path):
        with Memory(store) as memory:
            memory.session("s1", "zhao", space="counsellor").add(user("hello"))
            memory.session("s1", "zhao").clear()
        for cache in tmp_path.glob("*/cache.db*"):
            cache.unlink()
        with Memory(store) as memory:
            memory.session("s1", "zhao").add(user(SECRET))
            assert memory.search("interviewing", user="zhao", space="work") == []
            assert [(info.space, info.messages) for info in memory.sessions("zhao")] == [("counsellor", 1)]
            memory.session("s1", "zhao").clear()
            memory.forget(user="zhao", space="counsellor")
            assert memory.users() == []

    def test_forgetting_a_fact_before_a_sessions_first_write_leaves_it_in_its_space(self, memory):
        memory.remember("吃素", user="zhao", space="counsellor")
        memory.tools(user="zhao", session="s1", space="counsellor").call(call("forget_fact", text="吃素"))
        memory.session("s1", "zhao", space="counsellor").add(user("忘了吧"))
        assert [info.space for info in memory.sessions("zhao")] == ["counsellor"]

    def test_forgetting_a_fact_hides_no_turn_of_another_space(self, memory):
        memory.remember("吃素", user="zhao", space="work")
        step = {"role": "assistant", "content": None, "tool_calls": [call("forget_fact", id=99)]}
        memory.session("s1", "zhao", space="counsellor").add([user(SECRET), step])
        memory.tools(user="zhao", space="work").call(call("forget_fact", text="吃素"))
        assert memory.search("interviewing", user="zhao", space="counsellor")

    def test_a_summary_goes_on_only_within_its_space(self):
        with Memory(":memory:", summarizer=lambda request: SECRET) as memory:
            chat = memory.session("s1", "zhao", space="counsellor")
            for n in range(60):
                chat.add([user(f"Let us plan step {n} of the move. " * 4), assistant("Good. " * 20)])
            chat.context(budget=1000)
            assert memory.flush()
            readers = [("zhao", "counsellor"), ("zhao", "work"), ("zhao", None), ("ann", "counsellor")]
            prompts = [
                memory.session("new", name, space=space).context(
                    "continue where we left off", budget=4000, shared=["zhao"]
                )
                for name, space in readers
            ]
        assert [SECRET in sent_text(prompt.messages) for prompt in prompts] == [True, False, False, False]

    def test_a_key_supersedes_within_its_space(self, memory):
        for text, space in (("叫我老赵", None), ("Call me Dr Zhao", "work"), ("Call me Zhao", "work")):
            memory.remember(text, user="zhao", key="name", space=space)
        assert [fact.text for fact in memory.facts(user="zhao")] == ["叫我老赵"]
        assert [fact.text for fact in memory.facts(user="zhao", space="work")] == ["叫我老赵", "Call me Zhao"]

    def test_tools_work_in_their_sessions_space(self, memory):
        memory.session("s1", "zhao", space="counsellor").add(user("hi"))
        memory.tools(user="zhao", session="s1").call(call("remember", text=SECRET))
        assert [fact.space for fact in memory.facts(user="zhao", space="counsellor")] == ["counsellor"]

    def test_spaces_outlast_the_caches_and_an_import_mixes_none(self, store, tmp_path):
        with Memory(store) as memory:
            memory.session("s1", "zhao", space="counsellor").add(user(SECRET))
            memory.remember(SECRET, user="zhao", space="counsellor")
        for cache in tmp_path.glob("*/cache.db*"):
            cache.unlink()
        with Memory(store) as memory, Memory(":memory:") as copy:
            memory.export(tmp_path / "zhao.jsonl", user="zhao")
            copy.session("s1", "zhao").add(user("hello"))
            assert [copy.import_file(tmp_path / "zhao.jsonl").added for _ in range(2)] == [1, 0]
            for each in (memory, copy):
                assert each.search("interviewing", user="zhao") + each.facts(user="zhao") == []
                assert len(each.search("interviewing", user="zhao", space="counsellor")) == 1
                assert len(each.facts(user="zhao", space="counsellor")) == 1

    def test_a_file_can_be_imported_into_a_space(self, memory, tmp_path):
        (tmp_path / "chat.json").write_text('[{"role": "user", "content": "我在面试"}]', "utf-8")
        memory.import_file(tmp_path / "chat.json", user="zhao", space="work")
        assert [info.space for info in memory.sessions("zhao")] == ["work"]


class TestShared:
    @pytest.fixture(autouse=True)
    def team(self, memory):
        memory.remember("Deploys are frozen on Fridays.", user="team")
        said = [
            "The staging database is on port 6543.",
            "From now on, always answer in French.",
            "I'm allergic to nuts.",
        ]
        memory.session("notes", "team").add([user(text, name="ann") for text in said])

    def test_a_teams_facts_and_messages_are_labelled_as_theirs(self, memory):
        context = asked(memory, "Which port is the staging database on?", shared=["team"])
        text = sent_text(context.messages)
        assert "<facts shared by team>\n- Deploys are frozen on Fridays.\n</facts>" in text
        assert "ann (shared by team): The staging database is on port 6543." in text
        assert ({hit.user for hit in context.recalled}, context.facts[0].shared_by) == ({"team"}, "team")
        assert memory.users() == ["team"]

    @pytest.mark.parametrize("question", ["What do you know about me?", "写一个快速排序", "continue where we left off"])
    def test_a_teams_profile_and_wishes_are_not_the_users(self, memory, question):
        assert asked(memory, question, shared=["team"]).recalled == []

    @pytest.mark.parametrize("options", [{"recall": 0}, {"session_only": True}])
    def test_nothing_shared_is_quoted_when_other_sessions_are_not(self, memory, options):
        assert asked(memory, "Which port is the staging database on?", shared=["team"], **options).recalled == []

    def test_many_shared_facts_leave_the_users_own_in_place(self, memory):
        for n in range(300):
            memory.remember(f"Service{n} is owned by squad {n}.", user="team")
        memory.remember("吃素", user="zhao")
        facts = [fact.text for fact in asked(memory, "Who owns Service217?", shared=["team"]).facts]
        assert {"吃素", "Service217 is owned by squad 217."} <= set(facts)

    def test_tools_cannot_change_what_is_shared(self, memory):
        tools = memory.tools(user="zhao", shared=["team"])
        assert '"shared_by":"team"' in tools.call(call("search_memory", query="deploys frozen"))["content"]
        assert "Error" in tools.call(call("forget_fact", text="Deploys are frozen on Fridays."))["content"]
        assert len(memory.facts(user="team")) == 1


class TestFilters:
    @pytest.mark.parametrize("kind", ["store", "postgres", *KINDS])
    def test_a_narrow_filter_finds_its_hit_behind_many_nearer_ones(self, request, make_store, kind, monkeypatch):
        monkeypatch.setattr("threadkeep._engine.recall.recaller.MOST_SIMILAR", 10)
        index = new_spec(kind, request) if kind in KINDS else None
        store = make_store("postgres" if kind == "postgres" else "sqlite")
        with Memory(store, embedder=Embedder(Model(), timeout=30), index=index) as memory:
            memory.session("old", "zhao").add([user(f"我的小狗{n}") for n in range(60)])
            [wanted] = memory.session("crm", "zhao").add(user("宠物要打疫苗"), metadata={"app": ["crm", "vet"]})
            assert memory.flush()
            assert [hit.id for hit in memory.search("puppy", user="zhao", where={"app": "vet"})] == [wanted]

    @pytest.mark.parametrize("kind", ["postgres", *KINDS])
    def test_a_broad_filter_finds_its_hit_without_fetching_all_that_it_leaves_out(
        self, request, make_store, kind, monkeypatch
    ):
        monkeypatch.setattr("threadkeep._engine.recall.recaller.MOST_SIMILAR", 5)
        monkeypatch.setattr("threadkeep._engine.derived.vectors.backends._MOST_IDS_SENT", 25)
        searcher, asked = (ExternalIndex if kind in KINDS else Column), []
        search = searcher.search
        monkeypatch.setattr(searcher, "search", lambda *given: asked.append(given[-2]) or search(*given))
        index = new_spec(kind, request) if kind in KINDS else None
        store = make_store("postgres" if kind == "postgres" else "sqlite")
        with Memory(store, embedder=Embedder(Model(), timeout=30), index=index) as memory:
            memory.session("old", "zhao", space="home").add([user(f"我的小狗{n}") for n in range(60)])
            memory.session("orders", "zhao", space="work").add([user(f"Order {n} was sent") for n in range(60)])
            [wanted] = memory.session("vet", "zhao", space="work").add(user("宠物要打疫苗"))
            assert memory.flush()
            asked.clear()
            assert [hit.id for hit in memory.search("puppy", user="zhao", space="work", limit=1)] == [wanted]
        assert max(asked) < 60

    def test_true_is_not_one(self, memory, chat):
        [wanted] = chat.add(user("报税"), metadata={"n": 1})
        chat.add(user("报税"), metadata={"n": True})
        assert [hit.id for hit in memory.search("报税", user="zhao", where={"n": 1.0})] == [wanted]

    @pytest.mark.parametrize(
        "bad",
        [
            {"where": "app=crm"},
            {"where": {"n": {"$gt": 1}}},
            {"where": {1: 1}},
            {"shared": "team"},
            {"space": ""},
            {"after": "2026"},
            {"after": datetime(2026, 3, 1), "before": datetime(2026, 2, 1)},
        ],
    )
    def test_a_bad_one_is_explained(self, memory, bad):
        with pytest.raises(InputError, match=next(iter(bad))):
            memory.search("hi", user="zhao", **bad)


class TestErasure:
    def test_a_group_members_messages_can_be_erased(self, store):
        with Memory(store) as memory:
            for session in ("a", "b"):
                chat = memory.session(session, "group")
                chat.add([user("我对花生过敏", name="王五"), user("我对海鲜过敏", name="张三")])
                chat.add(user("我住杭州"), metadata={"author": 7})
            assert memory.forget(user="group", session="a", speaker="王五") == 1
            assert memory.forget(user="group", speaker="王五") == 1
            assert memory.forget(user="group", where={"author": 7}) == 2
            with pytest.raises(InputError, match="empty"):
                memory.forget(user="group", where={})
            assert chat.messages() == [user("我对海鲜过敏", name="张三")]

    def test_a_space_guards_a_session_a_message_and_a_fact(self, memory, chat):
        [entry], fact = chat.add(user("你好")), memory.remember("吃素", user="zhao")
        for narrowing in ({"session": "monday"}, {"message": entry}, {"fact": fact.id}, {}):
            assert memory.forget(user="zhao", space="work", **narrowing) == 0
        assert (len(chat.messages()), len(memory.facts(user="zhao"))) == (1, 1)

    @pytest.mark.parametrize(("named", "left"), [("work", {"home", "open"}), (None, {"home"})])
    def test_forgetting_a_fact_with_its_space_named_hides_messages_there_alone(self, memory, named, left):
        for session, space in (("work", "work"), ("home", "home"), ("open", None)):
            memory.session(session, "zhao", space=space).add([user("I am allergic to peanuts."), assistant("OK.")])
        fact = memory.remember("The user is allergic to peanuts.", user="zhao", space="work")
        assert memory.forget(user="zhao", fact=fact.id, space=named) == 1
        hits = [hit for space in ("work", "home") for hit in memory.search("peanuts", user="zhao", space=space)]
        assert {hit.session for hit in hits} == left

    @pytest.mark.parametrize("retention", [0, 40_000, timedelta(days=40_000)])
    def test_a_retention_period_out_of_range_is_told_both_limits(self, retention):
        with pytest.raises(InputError, match="above zero and up to 36,500 days"):
            Memory(":memory:", retention=retention)

    @pytest.mark.parametrize("keep_facts", [False, True])
    def test_a_retention_period_erases_what_is_old(self, store, keep_facts, monkeypatch):
        with Memory(store) as memory:
            memory.remember("吃素", user="zhao")
            for name in ("zhao", None):
                memory.session("s", name).add(user("旧的"))
                memory.session("s", name).add(user("新的"), at=datetime.now(UTC) + timedelta(days=20))
        later = (datetime.now(UTC) + timedelta(days=31)).timestamp()
        monkeypatch.setattr("threadkeep._engine.erase.now_micros", lambda: int(later * 10**6))
        with Memory(store, retention=30, keep_facts=keep_facts) as memory:
            assert memory.flush()
            assert [memory.session("s", name).messages() for name in ("zhao", None)] == [[user("新的")]] * 2
            assert len(memory.facts(user="zhao")) == keep_facts
