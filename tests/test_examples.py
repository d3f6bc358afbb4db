"""Every program in examples/ runs, here against a scripted server unless another test names it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.scripted import Say
from tests.support.services import require

ROOT = Path(__file__).parents[1]
TESTS = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/**/*.py"))
UNTESTED = sorted(path.name for path in ROOT.glob("examples/*.py") if f'{path.name}"' not in TESTS)


def output_of(name, server, folder):
    for package in re.findall(r"^(?:from|import) (\w+)", (ROOT / "examples" / name).read_text("utf-8"), re.M):
        require(package)
    settings = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "none", "MODEL_NAME": "m", "PYTHONUTF8": "1"}
    command = [sys.executable, ROOT / "examples" / name, "openai:m"]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | settings, capture_output=True, encoding="utf-8", timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", UNTESTED)
def test_an_example_prints_the_models_reply(name, scripted, tmp_path):
    scripted.default = "它叫年糕。"
    assert "它叫年糕。" in output_of(name, scripted, tmp_path)


def test_the_agents_sdk_example_recalls_another_conversation(responses, tmp_path):
    responses.script("好名字。", "它叫年糕。")
    assert "它叫年糕。" in output_of("agents_sdk.py", responses, tmp_path)
    [question] = responses.requests[1]["input"]
    assert "我的猫叫年糕。" in question["content"]


def test_the_companion_learns_an_allergy_and_keeps_nothing_of_a_temporary_chat(scripted, tmp_path):
    fact = {
        "id": "f1",
        "message": "m1",
        "quote": "I'm allergic to sesame",
        "text": "Allergic to sesame",
        "kind": "danger",
    }
    scripted.script("Oh no.", "See a doctor.", json.dumps({"facts": [fact]}), "Mind the tahini.")
    printed = output_of("companion.py", scripted, tmp_path)

    _, temporary, learning, friday = scripted.requests
    assert "sesame" not in temporary.text
    assert "mole" not in learning.text + friday.text
    assert not any(b"mole" in path.read_bytes() for path in tmp_path.glob("companion.db*"))
    assert "Allergic to sesame" in friday.messages[0]["content"]
    assert "Allergic to sesame" in printed


def test_the_support_bot_shares_its_articles_and_keeps_customers_apart(scripted, tmp_path):
    output_of("support_bot.py", scripted, tmp_path)

    first, second, other = (request.text for request in scripted.requests)
    assert "citric acid" in first
    assert "58213" in second
    assert "two years" in second
    assert "58213" not in other
    assert all("from 9 to 17" in text for text in (first, second, other))


def test_the_coding_agent_is_given_an_earlier_rule_and_stores_no_key(scripted, tmp_path):
    key = "ghp_" + "x7Kq2Lm9Zr4T" * 3
    (tmp_path / "app.py").write_text(f'TOKEN = "{key}"\n\n\ndef add(a, b):\n    return a + b\n')
    call = {"id": "c1", "type": "function", "function": {"name": "read_file", "arguments": '{"name": "app.py"}'}}
    scripted.script(Say(None, {"tool_calls": [call]}, "tool_calls"), "It has a token in it.", "Here they are.")
    output_of("coding_agent.py", scripted, tmp_path)

    _, review, next_task = scripted.requests
    assert "def add(a, b)" in review.text
    assert "always write tests with pytest" in next_task.text
    assert not any(key.encode() in path.read_bytes() for path in tmp_path.glob("coding.db*"))
