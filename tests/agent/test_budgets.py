from tests.support.agents import ZHAO
from tests.support.scripted import Fail
from threadkeep._agent import turns

QIAN = {"session": "monday", "user": "qian"}


def fill(memory, who):
    messages = [{"role": ("user", "assistant")[n % 2], "content": f"第{n}只猫喜欢吃鱼"} for n in range(60)]
    memory.session(who["session"], who["user"]).add(messages)


def sends_everything(agent, scripted, who):
    scripted.script("好")
    agent.run("继续", **who)
    return len(scripted.requests[-1].messages) > 60


def test_a_refusal_without_a_reason_shortens_only_that_prompt(make, scripted, memory):
    agent = make()
    fill(memory, ZHAO)
    fill(memory, QIAN)
    scripted.script(Fail(400, body=b""), "好")
    assert agent.run("你好", **ZHAO) == "好"
    assert len(scripted.requests[-1].messages) < 60
    assert sends_everything(agent, scripted, QIAN)
    assert sends_everything(agent, scripted, ZHAO)


def test_an_overflow_lowers_one_sessions_budget_for_a_while(make, scripted, memory, monkeypatch):
    agent = make()
    fill(memory, ZHAO)
    fill(memory, QIAN)
    scripted.script(Fail(400, "prompt is too long"), "好")
    agent.run("你好", **ZHAO)
    assert sends_everything(agent, scripted, QIAN)
    assert not sends_everything(agent, scripted, ZHAO)
    later = turns.monotonic() + turns.LOWERED_SECONDS
    monkeypatch.setattr(turns, "monotonic", lambda: later)
    assert sends_everything(agent, scripted, ZHAO)
