"""`threadkeep hook`: what it stores, what it adds, and that it never breaks the agent."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.support.extractors import Claims, claim
from tests.support.scripted import Say
from threadkeep._base.project import project_of
from threadkeep._coding import hook

RULE = "In this project we always use pnpm, never npm."
PORT = "The staging database heron listens on port 6543."
WHICH_PORT = "Which port does the staging database heron listen on?"
TOKEN = "ghp_" + "a1B2" * 9


def said(memory, session):
    return [(each["role"], each["content"]) for each in memory.session(session, "zhao").messages()]


def started(*flags):
    command = [sys.executable, "-m", "threadkeep", "hook", *flags]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def test_each_turn_is_stored_in_the_projects_space_for_the_login_name(agent, memory, shop):
    assert agent.start("one") == ""
    agent.turn("one", "修好购物车的测试", "修好了。", cwd=shop / "src")
    agent.turn("one", "Now look at the other repository", cwd=shop.parent)
    assert said(memory, "one")[:3] == [
        ("user", "修好购物车的测试"),
        ("assistant", "修好了。"),
        ("user", "Now look at the other repository"),
    ]
    assert [(info.id, info.space) for info in memory.sessions("zhao")] == [("one", str(shop))]


@pytest.mark.parametrize("rule", [RULE, "这个项目里一律用 pnpm，不要用 npm。"])
def test_a_rule_is_given_at_the_next_start_however_long_ago_and_not_in_another_project(agent, memory, shop, rule):
    agent.turn("one", rule)
    for n in range(4):
        agent.turn(f"later {n}", f"Move the banner on page {n} of the checkout a little to the left of the logo")
    given = agent.start("two", cwd=shop / "src")
    assert rule in given
    assert "banner on page 3" in given
    (blog := shop.with_name("blog") / ".git").mkdir(parents=True)
    assert agent.start("three", cwd=blog.parent) + agent.turn("three", "Do we use pnpm or npm?", cwd=blog.parent) == ""


def test_a_prompt_gets_only_what_bears_on_it_and_nothing_twice(agent, memory):
    agent.turn("one", PORT)
    agent.turn("one", "Paint the checkout button green", "The button is green.")
    assert agent.turn("two", "Write a quicksort in Python") == ""
    given = agent.turn("three", WHICH_PORT)
    assert ("6543" in given, "green" in given) == (True, False)
    assert "6543" not in agent.turn("three", "Tell me again which port the staging database heron listens on")
    assert "<recalled" not in str(said(memory, "three"))


def test_what_the_agent_still_sees_is_not_added_until_it_compacts(agent):
    agent.turn("one", RULE)
    assert RULE in agent.start("two")
    agent.turn("two", PORT)
    assert "6543" not in agent.turn("two", WHICH_PORT) + agent.start("two", "resume")
    given = agent.start("two", "compact")
    assert RULE in given
    assert "6543" in given + agent.turn("two", WHICH_PORT)


def test_remembered_facts_are_given_once(agent, memory, shop):
    memory.remember("Deploys go out on Tuesdays.", user="zhao", space=str(shop))
    memory.remember("The blog is in Hugo.", user="zhao", space="blog")
    given = agent.start("one")
    assert ("Tuesdays" in given, "Hugo" in given) == (True, False)
    assert agent.turn("one", "When do deploys go out?") == ""


def test_a_secret_never_reaches_the_disk(agent, memory, store):
    agent.turn("one", f"Push it with {TOKEN} please", f"I used {TOKEN}.", prompt_id="p1")
    assert said(memory, "one") == [("user", "Push it with [secret] please"), ("assistant", "I used [secret].")]
    memory.close()
    assert not any(TOKEN.encode() in file.read_bytes() for file in Path(store).parent.glob("memory.db*"))


@pytest.mark.parametrize("field", ["prompt_id", "turn_id"])
def test_a_hook_that_runs_late_stores_nothing_twice_and_a_repeated_prompt_is_kept(agent, memory, field):
    agent.turn("one", "go on", **{field: "1"})
    agent.turn("one", "go on", **{field: "2"})
    agent.send("UserPromptSubmit", "one", prompt="go on", **{field: "3"})
    agent.send("Stop", "one", last_assistant_message="Done.", **{field: "2"})
    assert [text for _, text in said(memory, "one")] == ["go on", "Done.", "go on", "Done.", "go on"]


def test_a_subagents_prompt_is_not_the_users(agent, memory):
    agent.turn("one", RULE, agent_id="a1")
    assert memory.sessions("zhao") == []


def test_while_paused_nothing_is_given_or_recalled_later(agent, memory):
    agent.turn("one", RULE)
    memory.pause(user="zhao")
    assert agent.start("two") + agent.turn("two", PORT) == ""
    memory.resume(user="zhao")
    assert "6543" not in agent.start("three") + agent.turn("three", WHICH_PORT)


def test_what_is_added_fits_the_agents_limit_and_a_huge_prompt_is_stored_whole(agent, memory, shop):
    for n in range(60):
        memory.remember(f"Service number {n} of the shop is deployed by its own pipeline.", user="zhao")
        chat = memory.session("one", "zhao", space=str(shop))
        chat.add({"role": "user", "content": f"Always run the checker number {n} before you commit. " + PORT * 20})
    assert 1000 < len(agent.start("two")) < 10_000
    paste = "Traceback line of no interest\n" * 20_000 + WHICH_PORT
    assert len(agent.turn("three", paste)) < 10_000
    assert (agent.errors, said(memory, "three")[0][1]) == ("", paste)


def test_a_prompt_is_stored_though_recall_hangs(agent, memory, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(hook, "_RECALL_WAIT", 0.01)
    monkeypatch.setattr(hook, "_add_context", lambda *_: released.wait())
    agent.turn("one", RULE)
    released.set()
    assert said(memory, "one") == [("user", RULE), ("assistant", "Done.")]


def test_facts_are_learned_at_the_end_and_given_at_the_next_start(agent, memory, scripted, monkeypatch):
    claims = Claims({"colour-blind": claim("I am colour-blind", "The user is colour-blind.", kind="self")})
    scripted.default = lambda sent: Say(claims(sent.messages))
    monkeypatch.setenv("OPENAI_BASE_URL", scripted.url)
    agent.flags += ["--extractor", "small"]
    agent.start("one")
    agent.turn("one", "I am colour-blind")
    assert scripted.requests == []
    agent.send("SessionEnd", "one", reason="other")
    assert "The user is colour-blind." in agent.start("two")
    assert len(scripted.requests) == 1


def test_a_model_that_cannot_be_used_loses_no_turn(agent, memory):
    agent.flags += ["--embedder", "no-such:model"]
    agent.turn("one", RULE)
    assert "no-such" in agent.errors
    assert said(memory, "one") == [("user", RULE), ("assistant", "Done.")]


def test_the_built_in_model_gives_the_rules_if_the_local_one_cannot_load(agent, monkeypatch, tmp_path):
    pytest.importorskip("tokenizers")
    agent.turn("one", RULE)
    monkeypatch.setenv("THREADKEEP_LOCAL_MODEL", str(tmp_path / "no such folder"))
    agent.flags += ["--embedder", "local"]
    assert RULE in agent.start("two")


@pytest.mark.parametrize("fields", [{"prompt": None}, {"prompt": ["a"]}, {"prompt": "\ud83d \0"}, {"cwd": "a\0b"}])
def test_an_odd_event_adds_nothing(agent, fields):
    assert agent.send("UserPromptSubmit", "one", **fields) == ""


@pytest.mark.parametrize(
    ("flags", "event"),
    [
        (["--no-such-flag"], b"{}"),
        (["--store", "memory.db"], b"\xff not JSON"),
        (["--store", "src"], b'{"hook_event_name": "UserPromptSubmit", "session_id": "one", "prompt": "Hi"}'),
    ],
)
def test_whatever_goes_wrong_the_status_is_0_and_only_standard_error_says_so(flags, event):
    printed, errors = (process := started(*flags)).communicate(event)
    assert (process.returncode, printed) == (0, b"")
    assert b"threadkeep hook" in errors


def test_it_ends_by_itself_if_the_agent_never_closes_its_input(store):
    with started("--store", store) as process:
        assert process.wait() == 0


def test_several_agents_start_one_store_at_once(store, request):
    event = {"hook_event_name": "UserPromptSubmit", "cwd": os.curdir}
    processes = [started("--store", store) for _ in range(3)]
    for n, process in enumerate(processes):
        process.stdin.write(json.dumps(event | {"session_id": f"s{n}", "prompt": f"任务 {n}"}).encode())
        process.stdin.close()
    for process in processes:
        with process:
            assert (process.stderr.read(), process.wait()) == (b"", 0)
    memory = request.getfixturevalue("memory")
    assert [said(memory, f"s{n}") for n in range(3)] == [[("user", f"任务 {n}")] for n in range(3)]


def test_a_worktree_and_a_subfolder_are_the_same_project_and_a_nested_repository_is_not(shop, tmp_path):
    (own := shop / ".git" / "worktrees" / "fix").mkdir(parents=True)
    (own / "commondir").write_text("../..\n")
    (tree := tmp_path / "fix" / "src").mkdir(parents=True)
    (tree.parent / ".git").write_text(f"gitdir: {own}\n")
    (nested := shop / "vendor" / "lib" / ".git").mkdir(parents=True)
    assert {project_of(str(each)) for each in (shop, shop / "src", tree, shop / "gone")} == {str(shop)}
    assert project_of(str(nested.parent)) == str(nested.parent)


def test_without_git_a_project_is_marked_by_its_files_and_the_home_folder_joins_none(home):
    for folder in (".git", ".claude", "app/src", "notes"):
        (home / folder).mkdir(parents=True)
    (home / "app" / "package.json").touch()
    assert [project_of(str(home / each)) for each in ("app/src", "notes")] == [
        str((home / each).resolve()) for each in ("app", "notes")
    ]
