"""Importing the logs of Claude Code and Codex."""

import pytest

from tests.coding.logs import ClaudeLog, CodexLog, written
from tests.support.transfers import exported, reasons
from threadkeep import InputError
from threadkeep._base.messages import text_of

TOKEN = "ghp_" + "a1B2" * 9
either = pytest.mark.parametrize("kind", [ClaudeLog, CodexLog])


@pytest.fixture
def load(memory, tmp_path):
    return lambda log: memory.import_file(written(log, tmp_path / "log.jsonl"))


def said(memory, session="s1"):
    """What the user and the assistant wrote, without the tool steps."""
    messages = memory.session(session, "zhao").messages()
    return [
        text
        for each in messages
        if each["role"] != "tool" and (text := text_of(each)) and "tool_result" not in str(each)
    ]


@either
def test_a_log_is_a_session_in_its_project_and_a_longer_one_adds_its_tail(memory, load, shop, kind):
    log = kind(shop / "src")
    log.turn("修好购物车的测试", "修好了。")
    assert load(log).format == ("codex" if kind is CodexLog else "claude-code")
    log.turn(f"Push with {TOKEN}", "Pushed.")
    assert [load(log).added for _ in range(2)] == [2, 0]
    assert said(memory) == ["修好购物车的测试", "修好了。", "Push with [secret]", "Pushed."]
    [info] = memory.sessions("zhao")
    assert (info.space, info.created_at.date().isoformat()) == (str(shop), "2026-03-01")
    assert TOKEN.encode() not in exported(memory, everyone=True)


@either
def test_a_log_that_hooks_recorded_in_part_adds_only_the_rest(agent, memory, load, shop, kind):
    log = kind(shop.with_name("a worktree that has gone"))
    log.turn("Before the hooks", "Yes.")
    for prompt, reply in [("go on", "One."), (f"Use {TOKEN}", "Two."), ("go on", "Three.")]:
        log.turn(prompt, reply)
    agent.turn("s1", "go on", "One.")
    agent.turn("s1", f"Use {TOKEN}\n", "Two.")
    agent.send("UserPromptSubmit", "s1", prompt="go on")
    assert [load(log).added for _ in range(2)] == [3, 0]
    assert said(memory)[5:] == ["Before the hooks", "Yes.", "Three."]
    assert len(memory.sessions("zhao")) == 1


def test_a_turn_with_tools_commands_or_images_is_the_one_that_a_hook_recorded(agent, load, shop):
    log = ClaudeLog(shop)
    log.user(
        "<command-message>review</command-message>\n<command-name>/review</command-name>\n<command-args>12</command-args>"
    )
    log.user("Review the pull request that is named.", isMeta=True)
    log.call("c1")
    log.result("c1", "a diff")
    log.reply("It is fine.", id="m")
    log.reply("Merge it.", id="m")
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    log.turn([{"type": "text", "text": "[Image #1] Like this"}, image], "I see.")
    agent.turn("s1", "/review 12", "It is fine.\nMerge it.")
    agent.turn("s1", "[Image #1] Like this", "I see.")
    assert load(log).added == 0


@either
def test_a_line_that_is_cut_short_or_damaged_costs_only_itself(memory, shop, tmp_path, kind):
    log = kind(shop)
    log.turn("One", "Two")
    log.turn("Three", "Four")
    lines = (path := written(log, tmp_path / "log.jsonl")).read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([*lines[:3], b"\0\xff\n", *lines[3:-1], lines[-1][:40]]))
    assert "cut short" in reasons(memory.import_file(path))
    assert said(memory) == ["One", "Two", "Three"]


def test_claude_codes_blocks_are_joined_and_parallel_results_are_all_kept(memory, load, shop):
    log = ClaudeLog(shop)
    log.user("Look at both")
    log.reply("Looking.", id="m")
    first, second = log.call("c1", id="m"), log.call("c2", id="m")
    log.result("c1", "alpha", parentUuid=first)
    log.result("c2", "beta", parentUuid=second)
    log.reply("Both are fine.")
    log.user("And now?")
    log.reply("Still fine.", id="m")  # Some servers give every reply one id.
    load(log)
    sent = memory.session("s1", "zhao").context("Thanks", budget=8000).messages
    assert [(each["role"], text_of(each), len(each.get("tool_calls", ()))) for each in sent[1:-1]] == [
        ("assistant", "Looking.", 2),
        ("tool", "alpha", 0),
        ("tool", "beta", 0),
        ("assistant", "Both are fine.", 0),
        ("user", "And now?", 0),
        ("assistant", "Still fine.", 0),
    ]


@pytest.mark.parametrize("names_a_later_parent", [False, True])
def test_a_rewound_branch_is_left_out_and_what_precedes_a_compaction_is_kept(memory, load, shop, names_a_later_parent):
    log = ClaudeLog(shop)
    fork = log.turn("Start", "Ready")
    log.turn("A wrong turn", "Wrong")
    last = log.user("The right turn", parentUuid=fork)
    parent = f"r{len(log.records) + 2}" if names_a_later_parent else last
    log.add("system", subtype="compact_boundary", parentUuid=None, logicalParentUuid=parent)
    log.user("This session is being continued. Summary: …", isCompactSummary=True)
    log.reply("Right")
    report = load(log)
    assert said(memory) == ["Start", "Ready", "The right turn", "Right"]
    assert sorted(each.count for each in report.skipped) == [1, 2]


def test_what_claude_code_added_is_left_out_and_what_was_typed_meanwhile_is_kept(memory, load, shop):
    log = ClaudeLog(shop)
    log.user("<command-name>/model</command-name>\n<command-args>opus</command-args>")
    log.user("<local-command-stdout>Set model to opus</local-command-stdout>")
    log.user("Fix the cart")
    log.add("attachment", attachment={"type": "hook_additional_context", "content": ["<recalled>old</recalled>"]})
    log.call("c1", name="mcp__threadkeep__search_memory")
    log.result("c1", "old words from memory")
    log.add("attachment", attachment={"type": "queued_command", "prompt": "And never touch the schema"})
    log.user("A subagent's task", isSidechain=True, parentUuid=None)
    log.records.append({"type": "api-request-blob", "message": {"role": "user", "content": "old copy"}})
    log.user([{"type": "text", "text": "[Request interrupted by user]"}], parentUuid="r7")
    load(log)
    assert said(memory) == ["Fix the cart", "And never touch the schema"]
    assert b"old" not in exported(memory, everyone=True)


def test_a_subagents_log_is_its_own_session_and_its_task_is_not_the_users_words(memory, load, shop):
    claude = ClaudeLog(shop, isSidechain=True, agentId="a1")
    codex = CodexLog(shop, "child", source={"subagent": {"thread_spawn": {}}}, subagent_history_start_ordinal=3)
    codex.add("session_meta", {"id": "parent", "cwd": str(shop)})
    codex.say("user", "The parent's own prompt", "user.text")
    for log, session in ((claude, "s1/a1"), (codex, "child")):
        log.turn("Survey the walrus module", "The pelican class is unused.")
        assert load(log).sessions == [session]
        assert said(memory, session) == ["Survey the walrus module", "The pelican class is unused."]
    hits = memory.search("walrus module pelican class", user="zhao", space=str(shop))
    assert {hit.text for hit in hits} == {"The pelican class is unused."}


def test_codexs_own_text_its_summary_and_a_turn_that_was_rolled_back_are_left_out(memory, load, shop):
    log = CodexLog(shop)
    log.say("developer", "<recalled>old</recalled>")
    log.say("user", "Plugins that are old", "plugins.recommendations")
    log.say("user", "<environment_context>old</environment_context>")
    log.turn("Start", "Ready")
    log.turn("An old wrong turn", "Wrong")
    log.add("event_msg", {"type": "thread_rolled_back", "num_turns": 1})
    log.say("assistant", "The old summary")
    log.add("compacted", {"message": "Another model wrote this:\nThe old summary", "replacement_history": []})
    log.say("user", "Go on", "user.text")
    log.call("c1", "old words from memory", name="search_memory", namespace="mcp__threadkeep")
    log.call("c2", "3 passed")
    log.add("response_item", {"type": "message", "role": "narrator", "content": 7})
    log.say("assistant", "Done")
    log.add("compacted", {"message": "", "replacement_history": []})
    assert load(log).failed == 0
    assert said(memory) == ["Start", "Ready", "Go on", "Done"]
    assert (b"old" in (text := exported(memory, everyone=True)), b"3 passed" in text) == (False, True)


def test_a_folder_of_another_system_is_not_taken_for_the_current_project(memory, load):
    log = CodexLog("Q:work\\shop")
    log.turn("One", "Two")
    load(log)
    assert memory.sessions("zhao")[0].space == "Q:work\\shop"


def test_a_compressed_log_is_read_and_a_damaged_or_swollen_one_is_refused(memory, shop, tmp_path):
    zstandard = pytest.importorskip("zstandard")
    log, path = CodexLog(shop), tmp_path / "rollout.jsonl.zst"
    log.turn("一", "二")
    packed = zstandard.compress(written(log, path).read_bytes())
    for data, fault in [(packed[:4] + b"\xff" * 40, "Cannot read"), (zstandard.compress(bytes(2**27)), "200 times")]:
        path.write_bytes(data)
        with pytest.raises(InputError, match=fault):
            memory.import_file(path)
    path.write_bytes(packed)
    memory.import_file(path)
    assert said(memory) == ["一", "二"]
