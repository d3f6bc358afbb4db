"""The preview is the prompt that the API gives, with the reasons for it."""

import io
import json
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from tests.support import loops
from tests.support.embedders import Model
from tests.support.inspector import ask, button, expect_request, message, small_talk, turns, write
from tests.support.messages import assistant, calls, result, user
from threadkeep import Memory
from threadkeep._server.app import create_app
from threadkeep._server.settings import Settings


def test_a_preview_explains_each_message_and_changes_nothing(page, memory, chat):
    def stored():
        memory.flush()
        memory.export(file := io.BytesIO(), user="zhao")
        return file.getvalue(), memory.usage()

    chat.add([*turns("我的猫叫年糕", "好名字"), *small_talk(100)])
    before = stored()
    page.goto("/")
    ask(page, "我的猫叫什么？")
    expect(page.locator(".said").last).to_contain_text(re.compile("我的猫叫年糕.*我的猫叫什么", re.DOTALL))
    context = chat.context("我的猫叫什么？", budget=600, preview=True)
    sizes = [context.parts[part] for part in ["system", "facts", "summary", "window", "recall"]]
    expect(page.locator(".legend b")).to_have_text([str(size) for size in [*sizes, 600 - context.tokens]])
    expect(page.locator("#account")).to_contain_text(context.why)
    expect(message(page, "Remark 99 ").locator(".mark")).to_have_text("Sent")
    page.locator(".hit", has_text="年糕").click()
    button(message(page, "年糕"), "All reasons").click()
    expect(message(page, "年糕")).to_contain_text(re.compile(r"Recalled \d\.\d\d.*shared words\+\d"))
    expect(message(page, "Remark 20 ").locator(".mark")).to_have_text("Left out")
    expect_request(page, context.request)
    write(page.get_by_label("Budget"), "2")
    expect(page.locator(".warning")).to_contain_text("The budget is too small")
    assert stored() == before


def test_summarised_clipped_and_superseded_messages_are_marked(page, memory, chat):
    chat.add(small_talk(150))
    chat.context(budget=600)
    memory.flush()
    chat.rewind(chat.add(turns("A first draft"))[0] - 1)
    chat.add(turns("很长的文章。" * 2000))
    page.goto("/")
    expect(message(page, "很长的文章").locator(".mark")).to_have_text("Clipped")
    expect(message(page, "A first draft").locator(".mark")).to_have_text("Superseded")
    ask(page, "ok")
    button(page, "Oldest").click()
    expect(message(page, "Remark 0 ").locator(".mark")).to_have_text("Summarised")
    button(message(page, "Remark 0 "), "Why?").click()
    expect(page.locator(".verdict")).to_contain_text("The summary stands in for it.")
    expect(page.locator("#account")).to_contain_text("They talked about the weather.")


def test_the_moment_is_the_servers_until_the_address_names_another(visit, memory, chat):
    start = datetime.now(UTC) - timedelta(days=3)
    for hour in range(0, 72, 3):
        memory.session("diary", "zhao").add(user(f"Entry {hour} of my diary"), at=start + timedelta(hours=hour))
    chat.add(turns("Good morning", "Hello"), at=datetime.now(UTC))
    question, page = "What did I tell you yesterday?", visit(timezone_id="Asia/Shanghai")
    page.goto("/")
    ask(page, question)
    expect_request(page, (plain := chat.context(question, budget=600)).request)
    page.get_by_text("Options").click()
    expect(page.locator("#zone")).to_have_text("Dates in Asia/Shanghai")
    now = (start + timedelta(days=2)).astimezone(ZoneInfo("Asia/Shanghai"))
    write(page.get_by_label("Moment"), now.isoformat())
    expect_request(page, (then := chat.context(question, budget=600, now=now)).request)
    assert plain.recalled != then.recalled
    page.get_by_role("link", name="diary").click()
    expect(page.locator("#session-name")).to_have_text("diary")
    page.reload()
    expect(page.locator(".scope")).to_have_text(f"A preview for “diary” · at {now.isoformat()}")
    page.get_by_text("Options").click()
    button(page, "Use my clock").click()
    expect(page.locator(".scope")).to_have_text(re.compile(r"\+08:00 · Dates in Asia/Shanghai$"))


def test_the_exact_request_is_copied_in_each_format(visit, chat):
    photo = {"type": "image_url", "image_url": {"url": "https://example.com/cat.png"}}
    chat.add([user([photo], name="赵"), calls("call_1", arguments='{"order": 9007199254740993}'), result("call_1")])
    (page := visit(permissions=["clipboard-read", "clipboard-write"])).goto("/")
    write(page.get_by_label("Budget"), "8000")
    page.locator("#as-json").click()
    for n, format in enumerate(["chat", "anthropic", "responses"]):
        page.get_by_label("Format").select_option(index=n)
        if format == "responses":  # As on a page that is not served over HTTPS.
            page.evaluate("window.kept = navigator.clipboard; delete Navigator.prototype.clipboard")
        button(page.locator("#request"), "Copy").click()  # At once: the old format's button must not take the click.
        copied = json.loads(page.evaluate("(navigator.clipboard ?? kept).readText()"))
        assert copied == chat.context(budget=8000, format=format).request


def test_it_says_why_recall_spoke_and_why_a_message_was_left_out(page, memory, past):
    memory.session("lockers", "zhao").add([user(f"Locker {n} has the code {n * 37}") for n in range(5)])
    page.goto("/#user=zhao&session=lockers&prompt=monday")
    page.get_by_text("Options").click()
    write(page.get_by_label("Other fields"), '{"max_hits": 1}')
    ask(page, "What were my locker codes?")
    expect(page.locator("article[data-fate=recalled]")).to_have_count(1)
    button(page.locator("article"), "Why?").first.click()
    expect(page.locator(".verdict")).to_have_text(re.compile(r"It ranked \d of \d"))
    button(page, "中文").click()
    expect(page.locator("#why")).to_have_text(re.compile("^[^a-z]*这个请求[^a-z]*$"))
    expect(page.locator(".verdict")).to_contain_text("个候选")


def test_stubs_and_pins_are_marked_and_listed(page, chat):
    [pin] = chat.add(user(loops.RULE), pinned=True)
    chat.add([user(loops.REQUEST), *(each for n in range(12) for each in loops.step(n))])
    stubbed = chat.context(budget=4000).stubbed
    page.goto("/")
    write(page.get_by_label("Budget"), "4000")
    expect(page.locator("#stubs-entries button")).to_have_text([f"#{entry}" for entry in stubbed])
    expect(page.locator(f"#entry-{pin} .mark")).to_have_text(["Pinned", "Sent"])
    expect(page.locator("#pinned-entries")).to_have_text(f"#{pin}")
    page.locator("#stubs-entries button").first.click()
    expect(page.locator(f"#entry-{stubbed[0]} .mark")).to_have_text("Stub")
    expect(page.locator(f"#entry-{stubbed[0]} .verdict")).to_be_in_viewport()


def test_a_bad_option_takes_the_old_prompt_down_in_the_pages_language(visit, past):
    (page := visit(locale="zh-CN")).goto("/")
    page.get_by_text("选项").click()
    for field, value, problem in [
        ("#budget", "0", "预算必须是"),
        ("#budget", "2.5", "预算必须是"),
        ("#budget", "2", "预算太小"),
        ("#recall", "-1", "召回上限必须是"),
        ("#now", "昨天", "时刻的格式"),
        ("#more", "[", "JSON 对象"),
    ]:
        expect(message(page, "Hello").locator(".mark")).to_have_text("已发送")
        write(page.locator(field), value)
        expect(page.locator("#usage")).to_have_text(re.compile(f"^[^A-Za-z]*{problem}"))
        expect(page.locator("article .mark, #account > *, #request > *")).to_have_count(0)
        write(page.locator(field), "")


def test_a_shared_users_hit_leads_to_that_user(page, memory, past):
    memory.session("wiki", "team").add(user("The locker code is 4417."))
    page.goto('/#user=zhao&more={"shared": ["team"]}')
    ask(page, "What is the locker code?")
    page.locator(".hit", has_text="team · wiki").click()
    expect(page.locator("#whose")).to_have_text("team")
    expect(message(page, "4417")).to_be_focused()


def test_an_embedders_failure_is_shown(visit):
    with Memory(":memory:", embedder=(model := Model())) as memory:
        memory.session("old", "zhao").add([user("We got a puppy"), *small_talk(200)])
        assert memory.flush()
        model.down = True
        (page := visit(create_app(memory, Settings(budget=600)))).goto("/#question=What did I say about Rome?")
        expect(page.locator(".warning").first).to_contain_text("The embedder raised")


def test_a_past_reply_shows_its_record_and_not_a_rebuild(page, memory, chat, past):
    memory.remember("Likes tea", user="zhao")
    chat.add(user("我的猫叫什么？"))
    context = chat.context(budget=600, max_messages=1)
    chat.add(assistant("叫年糕"), context=context, usage={"prompt_tokens": 321, "completion_tokens": 7})
    memory.remember("Learned later", user="zhao")
    page.goto("/")
    button(page, "What it saw").click()
    page.reload()
    expect(page.locator(".total strong, #usage dd")).to_have_text([str(context.tokens), "321", "7"])
    expect(page.locator("#account p.card")).to_have_text(["Likes tea"])
    expect(page.locator("#account .hit")).to_have_count(len(context.recalled))
    expect(page.locator("article[data-fate=sent] .text")).to_have_text(["我的猫叫什么？"])
    button(page, "No record").click()
    expect(page.locator("#usage")).to_contain_text("This reply has no record")
    page.get_by_role("tab", name="Spending").click()
    expect(page.locator("#spending dd")).to_contain_text(["1", str(context.tokens), "321", "7"])
