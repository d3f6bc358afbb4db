"""`threadkeep connect`, in a home folder of its own."""

import asyncio
import json
import os
import subprocess
import sys
import tomllib

import pytest
from click.testing import CliRunner

from tests.coding.logs import ClaudeLog, CodexLog, written
from threadkeep import Memory, _cli

HOOKS = {"claude-code": ".claude/settings.json", "codex": ".codex/hooks.json"}
TOOLS = {"claude-code": ".claude.json", "codex": ".codex/config.toml"}
THEIRS = {
    "model": "大模型",
    "hooks": {"Stop": [{"matcher": "", "hooks": [{"type": "command", "command": "notify-threadkeep hook"}]}]},
}
THEIR_TOOLS = {
    "claude-code": '{\n  "mcpServers": {\n    "other": {\n      "command": "x"\n    }\n  },\n  "userID": "7"\n}\n',
    "codex": '# Mine\nmodel = "m"\n\n[mcp_servers.other]\ncommand = "x"  # Keep\n',
}
either = pytest.mark.parametrize("name", HOOKS)


def connect(*arguments):
    return CliRunner().invoke(_cli.cli, ["connect", *arguments], catch_exceptions=False)


def files(home):
    return {path: path.read_bytes() for path in home.rglob("*") if path.is_file() and ".threadkeep" not in path.parts}


def handlers(home, name):
    hooks = json.loads((home / HOOKS[name]).read_bytes())["hooks"]
    return {event: groups[-1]["hooks"] for event, groups in hooks.items()}


def server(home, name):
    text = (home / TOOLS[name]).read_text("utf-8")
    return (tomllib.loads(text)["mcp_servers"] if name == "codex" else json.loads(text)["mcpServers"])["threadkeep"]


def with_settings(home, name):
    (home / HOOKS[name]).parent.mkdir()
    (home / HOOKS[name]).write_text(json.dumps(THEIRS, indent=2, ensure_ascii=False) + "\n", "utf-8")
    (home / TOOLS[name]).write_text(THEIR_TOOLS[name], "utf-8")
    return files(home)


@either
def test_it_says_what_it_changes_can_be_run_twice_and_can_be_undone(home, name):
    before = with_settings(home, name)
    said = connect(name).stdout
    assert all(str(home / each) in said for each in (HOOKS[name], ".threadkeep/memory.db"))
    assert ("/hooks." in said.splitlines()[-1]) == (name == "codex")
    settings, after = json.loads((home / HOOKS[name]).read_bytes()), files(home)
    assert (settings["model"], settings["hooks"]["Stop"][0]) == ("大模型", THEIRS["hooks"]["Stop"][0])
    assert set(settings["hooks"]) == {"SessionStart", "UserPromptSubmit", "Stop"}
    assert ("set up already" in connect(name).stdout, files(home)) == (True, after)
    connect(name, "--user", "li")
    assert (home / HOOKS[name]).read_text("utf-8").count("--user") == 3
    connect(name, "--remove")
    assert files(home) == before
    assert "nothing to take out" in connect(name, "--remove").stdout


def test_on_a_terminal_it_asks_first(home):
    pexpect = pytest.importorskip("pexpect")
    child = pexpect.spawn(sys.executable, ["-m", "threadkeep", "connect", "codex"], timeout=120)
    child.expect("Go on")
    child.sendline("n")
    child.read()
    assert (child.wait(), list(home.iterdir())) == (1, [])


def test_codexs_own_additions_to_our_table_go_with_it_and_its_later_tables_stay(home):
    pytest.importorskip("mcp")
    connect("codex")
    later = '\n# Trusted\n[projects."/srv/shop"]\ntrust_level = "trusted"\n'
    with (home / TOOLS["codex"]).open("a") as file:
        file.write('\n[mcp_servers.threadkeep.tools.remember]\napproval_mode = "approve"\n' + later)
    connect("codex", "--user", "li")
    assert server(home, "codex")["tools"] == {"remember": {"approval_mode": "approve"}}
    connect("codex", "--remove")
    assert (home / TOOLS["codex"]).read_text().strip() == later.strip()


@pytest.mark.parametrize(
    ("name", "file", "text"),
    [("claude-code", HOOKS, "{ // mine"), ("claude-code", HOOKS, '{"hooks": []}'), ("codex", TOOLS, "model = ")],
)
def test_settings_that_cannot_be_read_stop_it_before_any_change(home, name, file, text):
    with_settings(home, name)
    (home / file[name]).write_text(text)
    before, result = files(home), connect(name)
    assert (result.exit_code, str(home / file[name]) in result.stderr, files(home)) == (1, True, before)


@pytest.mark.parametrize("flags", [["--store", ":memory:"], ["--store", "src"], ["--embedder", "no-such:model"]])
def test_a_store_or_a_model_that_hooks_could_not_use_is_refused(home, flags):
    assert (connect("codex", *flags).exit_code, files(home)) == (1, {})


@pytest.mark.parametrize(("name", "variable"), [("claude-code", "CLAUDE_CONFIG_DIR"), ("codex", "CODEX_HOME")])
def test_the_agents_own_variable_moves_its_settings_and_a_link_stays_a_link(
    home, tmp_path, monkeypatch, name, variable
):
    monkeypatch.setenv(variable, str(moved := tmp_path / "moved"))
    moved.mkdir()
    (link := moved / HOOKS[name].partition("/")[2]).symlink_to(dotfile := tmp_path / "dotfile.json")
    connect(name)
    assert (files(home), link.is_symlink(), "UserPromptSubmit" in dotfile.read_text()) == ({}, True, True)


def test_a_projects_env_file_does_not_choose_the_store(home, shop, monkeypatch):
    (shop / ".env").write_text("THREADKEEP_STORE=theirs.db")
    monkeypatch.setattr(sys, "argv", ["threadkeep", "connect", "codex"])
    with pytest.raises(SystemExit, match="0"):
        _cli.main()
    assert "theirs.db" not in (home / HOOKS["codex"]).read_text()


@either
def test_the_extractor_goes_to_no_hook_that_a_turn_waits_for(home, scripted, monkeypatch, name):
    monkeypatch.setenv("OPENAI_BASE_URL", scripted.url)
    connect(name, "--extractor", "small")
    found = handlers(home, name)
    assert "--extractor" not in str([found["UserPromptSubmit"], found["SessionStart"]])
    assert [("--extractor small" in each["command"], "async" in each) for each in found["Stop"]] == [
        (False, False),
        (True, True),
    ]
    assert scripted.requests == []


@pytest.mark.parametrize(
    ("name", "kind", "place"),
    [
        ("claude-code", ClaudeLog, ".claude/projects/x/{}.jsonl"),
        ("codex", CodexLog, ".codex/sessions/2026/03/01/rollout-{}.jsonl"),
    ],
)
def test_it_offers_this_projects_past_logs_and_no_others(home, shop, store, memory, name, kind, place):
    for session, folder in [("ours", shop / "src"), ("theirs", shop.with_name("blog"))]:
        log = kind(folder, session)
        log.turn("修好测试", "好了")
        written(log, home / place.format(session))
    (home / place.format("empty")).touch()
    assert "1 past conversation. --yes imports" in connect(name, "--store", store).stdout
    assert memory.sessions("zhao") == []
    assert "Added 2 messages." in connect(name, "--store", store, "--yes").stdout
    assert [info.id for info in memory.sessions("zhao")] == ["ours"]


def test_the_commands_that_it_wrote_work_in_a_project_that_has_a_module_of_our_name(home, shop, tmp_path):
    mcp = pytest.importorskip("mcp")
    connect("claude-code", "--store", store := str(tmp_path / "it's a 库" / "memory.db"))
    (shop / "src" / "threadkeep.py").write_text("raise SystemExit(2)")
    event = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "cwd": str(shop), "prompt": "我的猫叫年糕"}
    command = handlers(home, "claude-code")["UserPromptSubmit"][0]["command"]
    subprocess.run(command, shell=True, cwd=shop / "src", input=json.dumps(event).encode(), check=True)
    tools = server(home, "claude-code")
    started = mcp.StdioServerParameters(
        command=tools["command"], args=tools["args"], cwd=shop / "src", env=dict(os.environ)
    )

    async def talk():
        async with mcp.Client(started) as client:
            await client.call_tool("remember", {"text": "Push with ghp_" + "a1B2" * 9})
            return (await client.call_tool("search_memory", {"query": "我的猫叫什么"})).content[0].text

    assert "年糕" in asyncio.run(talk())
    with Memory(store) as memory:
        [fact] = memory.facts(user="zhao", space=str(shop))
    assert (fact.text, fact.space) == ("Push with [secret]", str(shop))
