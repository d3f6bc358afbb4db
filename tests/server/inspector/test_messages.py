"""Messages are readable in the transcript and in search, whatever they hold."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.inspector import ask, button, message, search, small_talk, turns
from tests.support.messages import assistant, calls, result, user


def test_stored_text_stays_text_and_media_is_not_loaded(page, memory):
    markup = '"><img src=/marker onerror="document.title=1"><script>document.title=1</script>'
    parts = [{"type": "text", "text": markup}, {"type": "image_url", "image_url": {"url": "/marker"}}]
    call = {"id": "1", "function": {"name": markup, "arguments": markup}}
    memory.session(markup, markup).add(
        [{"role": "user", "name": markup, "content": parts}, {"role": "assistant", "tool_calls": [call]}]
    )
    memory.remember(markup, user=markup, key=markup)
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    assert "default-src 'none'" in page.goto("/").headers["content-security-policy"]
    expect(page.locator("article .text")).to_have_text([markup, "/marker", f"{markup}({markup})"])
    page.keyboard.press("/")
    page.keyboard.type("onerror\n")
    for place in ["#users bdi", "#sessions bdi", "#session-name", ".fact .text", "#hits .text"]:
        expect(page.locator(place).first).to_contain_text(markup)
    assert (page.title(), page.locator("img, script").count()) == ("threadkeep", 2)  # The page's own two.
    assert not [url for url in requested if url.endswith("/marker")]


def test_a_long_session_is_shown_a_stretch_at_a_time(page, memory, chat):
    chat.add([*small_talk(3000), *turns("备用钥匙在花盆下面", "记住了"), *small_talk(3000)])
    assert memory.flush()
    page.goto("/")
    expect(message(page, "Remark 2999 ")).to_be_in_viewport()
    ask(page, "备用钥匙在哪里？")
    page.locator(".hit", has_text="花盆").click()
    expect(message(page, "花盆")).to_be_in_viewport()
    for _ in range(5):
        top = page.locator("article").first.get_attribute("id")
        page.locator("#transcript").evaluate("node => node.scrollTop = 0")
        expect(page.locator("article").first).not_to_have_id(top)
        expect(page.locator(f"#{top}")).to_be_in_viewport()
    ids = page.locator("article").evaluate_all("all => all.map(each => +each.id.slice(6))")
    assert ids == list(range(ids[0], ids[0] + 240))
    button(page, "Oldest").click()
    expect(page.locator("#entry-1")).to_be_in_viewport()


def test_calls_results_media_and_metadata_are_readable(page, chat):
    asking = calls("a", "b")
    for call, city in zip(asking["tool_calls"], ["Oslo", "成都"], strict=True):
        call["function"]["arguments"] = city
    parts = [
        {"type": "image_url", "image_url": {"url": "https://example.com/cat.png"}},
        {"type": "file", "file": {"filename": "合同.pdf", "file_data": "data:application/pdf;base64,AAAA"}},
        {"type": "input_audio", "input_audio": {"data": "AAAAAAAA", "format": "wav"}},
    ]
    chat.add(user(parts), metadata={"app": "客服"})
    chat.add([asking, result("b", "Cloudy"), result("a", "Snow")])
    chat.add(assistant([{"type": "refusal", "refusal": "I cannot sign it."}]))
    chat.add(assistant(None, audio={"id": "audio_1", "transcript": "It is snowing."}))
    page.goto("/")
    expect(page.locator("article .part")).to_have_text(
        [
            "Imagehttps://example.com/cat.png",
            "File合同.pdf · application/pdf · 4 characters of data",
            "Audio8 characters of data · wav",
            'Metadata{"app":"客服"}',
            "Callalook_up(Oslo)",
            "Callblook_up(成都)",
            "Result ofblook_up(成都)",
            "Result ofalook_up(Oslo)",
            "RefusalI cannot sign it.",
            "AudioIt is snowing.",
        ]
    )
    (last := page.locator("article").last).hover()
    button(last, "JSON").click()
    assert json.loads(last.locator("pre").inner_text())["message"] == chat.messages()[-1]


def test_inline_reasoning_is_shown_apart_and_escapes_are_spelled_out(page, chat):
    asking = calls("a", "b")
    for call in asking["tool_calls"]:
        call["function"]["arguments"] = json.dumps({"city": "北京"})
    sky = json.dumps({"sky": "晴"})
    reply = assistant("<think>Only a guess.</think>Sunny.")
    chat.add([user("Weather?"), asking, result("a", sky), result("b", [{"type": "text", "text": sky}]), reply])
    page.goto("/")
    expect(page.locator("article span.text")).to_have_text(['look_up({"city": "北京"})'] * 4)
    expect(page.locator("article > p.text")).to_have_text(["Weather?", '{"sky": "晴"}', '{"sky": "晴"}', "Sunny."])
    expect((last := page.locator("article").last).locator("details")).to_have_text("ReasoningOnly a guess.")
    last.hover()
    button(last, "JSON").click()
    assert json.loads(last.locator("pre").inner_text())["message"] == reply


def test_a_long_text_is_folded_with_its_emoji_whole(page, chat):
    chat.add(turns(text := "好" * 1496 + "👨‍👩‍👧" * 5, "ok\n" * 300))
    page.goto("/")
    expect(page.locator("article .text")).to_have_text([re.compile("^好{1496}… Show all"), re.compile("… Show all")])
    page.get_by_role("button", name="Show all").first.click()
    expect(page.locator("article .text").first).to_have_text(text)


def test_search_marks_a_phrase_deep_in_a_message_and_owns_up_to_an_absent_one(page, chat):
    chat.add(turns("A line of the minutes.\n" * 400 + "The spare key is under the blue pot.\n" + "More.\n" * 400))
    chat.add(turns(*(f"The blue door {n} has a key" for n in range(40))))
    page.goto("/")
    search(page, "under the blue pot")
    expect(page.locator("#hits .hit mark")).to_have_text(["under the blue pot"])
    page.locator("#hits .hit").click()
    expect(page.locator(".verdict")).to_be_attached()  # It comes later, and pushes the text down.
    expect(page.locator("article mark")).to_be_in_viewport()
    search(page, "blue key door")
    expect(page.locator("#hits .note")).to_have_text("No exact match among the best hits.")
    expect(page.locator("#hits .hit")).to_have_count(0)
    page.get_by_text("Related by words or meaning (30)").click()
    expect(page.locator("#hits .hit").first.locator("mark")).to_have_text(["blue", "door", "key"])
    button(page.locator("#hits"), "Show more").click()
    expect(page.locator("#hits .hit").nth(39)).to_be_attached()


@pytest.mark.parametrize("width", [320, 390, 1024])
def test_long_ids_fit_and_a_jump_is_followed(visit, memory, width):
    memory.session("s" * 90, "u" * 64, space="p" * 50).add(turns("年糕"))
    (page := visit(viewport={"width": width, "height": 600}, has_touch=True)).goto("/")
    page.get_by_text("Options").tap()
    search(page, "年糕")
    page.locator("#hits time").tap()
    expect(page.locator("article mark")).to_be_in_viewport()
    for name in ["Search", "About the user", "Spending", "Prompt"]:
        page.get_by_role("tab", name=name).tap()
        assert page.locator("html, aside section").evaluate_all("s => s.every(e => e.scrollWidth <= e.clientWidth)")


def test_markdown_is_rendered_and_only_an_inline_raster_image_is_shown(page, chat):
    dot = "data:image/gif;base64,R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw=="
    links = f"[a](javascript:f()) [b](/b) ![c](/c.png) ![d]({dot}) ![e](data:image/svg+xml;base64,AAAA) <i>f</i>"
    forged, deep = user("Hi", markdown=["p", {}, "Forged"]), user("![" + "*" * 5000 + "a" + "*" * 5000 + "](b)")
    chat.add([forged, assistant(f"**粗体**\n\n| x |\n|---|\n| y |\n\n{links}"), deep])
    page.goto("/")
    expect(page.locator(".markdown :is(strong, td, .address)")).to_have_text(["粗体", "y", "/b", "/c.png"])
    expect(page.locator("article img")).to_have_js_property("naturalWidth", 1)
    expect(page.locator("article :is(a, i)").or_(page.get_by_text("Forged"))).to_have_count(0)


def test_a_run_of_steps_is_folded_until_it_is_opened(page, chat):
    chat.add([user("Go"), *(each for n in range(150) for each in [calls(f"c{n}"), result(f"c{n}")]), assistant("Done")])
    page.goto("/")
    expect(page.locator(".steps")).to_contain_text("Tool calls: 150look_up ×150")
    expect(page.locator("article:visible .text")).to_have_text(["Go", "Done"])
    page.locator(".steps").press("Enter")
    expect(page.locator("article:visible")).to_have_count(302)
