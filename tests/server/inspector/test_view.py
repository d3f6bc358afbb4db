"""The address says whose data the page shows, and every pane follows it."""

import json
import re
import shlex
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.support.browser import tab
from tests.support.inspector import ask, button, confirm, message, search, tab_to, turns, write
from tests.support.server import command
from tests.support.services import program


def test_browsing_follows_opaque_ids_and_the_back_button(page, memory, past):
    memory.session("../a b&c#", user="李/四").add(turns("Another user's"))
    memory.session("guest").add(turns("Nobody's"))
    page.goto("/")
    expect(page.locator("article .text")).to_have_text(["Good morning", "Hello"])
    page.get_by_role("link", name="李/四").click()
    expect(page.locator("article .text")).to_have_text(["Another user's"])
    page.get_by_role("link", name="Anonymous sessions").click()
    expect(page.locator("article .text")).to_have_text(["Nobody's"])
    page.go_back()
    page.reload()
    expect(page.locator("#session-name")).to_have_text("../a b&c#")


def test_erasing_asks_first_and_takes_only_what_it_names(page, memory, chat, past):
    memory.session("monday", user="zz").add(turns("Kept"))
    page.goto("/")
    message(page, "Hello").hover()
    button(message(page, "Hello"), "Erase").click()
    confirm(page)
    expect(page.locator("article .text")).to_have_text(["Good morning"])
    button(page, "Erase user").click()
    page.keyboard.press("Escape")
    button(page, "Erase session").click()
    page.keyboard.press("Enter")  # Cancel has the focus.
    button(page, "Erase session").click()
    assert chat.messages() == turns("Good morning")
    confirm(page)
    expect(page.locator("#sessions a bdi")).to_have_text(["领养"])
    expect(page.locator("#session-name")).to_have_text("领养")
    button(page, "Erase user").click()
    confirm(page)
    expect(page.locator("#notice")).to_contain_text("The user was erased")
    assert memory.users() == ["zz"]


def test_the_keyboard_alone_browses_searches_previews_and_erases(page, memory, past):
    page.goto("/")
    tab_to(page, page.get_by_role("link", name="monday"))
    page.keyboard.press("/")
    page.keyboard.type("年糕\n")
    tab_to(page, page.locator("#hits .hit").first)
    page.keyboard.press("Enter")
    expect(message(page, "年糕")).to_be_focused()
    expect(page.locator("#elsewhere")).to_contain_text("monday")
    page.keyboard.press("?")
    page.keyboard.type("我的猫叫什么？\n")
    expect(message(page, "年糕")).to_contain_text("Recalled")
    tab_to(page, page.get_by_role("link", name="领养"))
    for key in ["ArrowUp", "ArrowDown", "Enter"]:
        page.keyboard.press(key)
    expect(message(page, "年糕")).to_contain_text("Sent")
    tab_to(page, message(page, "好名字"))
    for key in ["ArrowUp", "Tab", "Enter"]:
        page.keyboard.press(key)
    tab_to(page, button(page, "Erase for good"))
    page.keyboard.press("Enter")
    expect(page.locator("article .text")).to_have_text(["好名字"])


def test_many_users_are_paged_and_filtered(page, memory):
    for n in range(250):
        memory.remember("A fact", user=f"用户{n:03}")
    page.goto("/")
    expect(page.locator("#users bdi")).to_have_count(100)
    button(page, "Show more").click()
    expect(page.locator("#users bdi")).to_have_count(200)
    write(page.get_by_label("Filter users"), "249")
    expect(page.locator("#users bdi")).to_have_text(["用户249"])
    page.goto("/#user=用户240")
    page.reload()
    expect(page.locator("#users [aria-current]")).to_have_text("用户240")


def test_after_a_user_is_erased_nobody_is_shown(page, memory, past):
    memory.session("s", "ann").add(turns("Ann's own"))
    page.goto("/")
    write(page.get_by_label("Filter users"), "zh")
    expect(page.locator("#users bdi")).to_have_text(["zhao"])
    page.get_by_role("link", name="zhao").click()
    expect(page.locator("#whose")).to_have_text("zhao")
    link = page.url
    button(page, "Erase user").click()
    expect(page.get_by_role("dialog")).to_contain_text("User: zhao")
    confirm(page)
    for _ in range(2):
        expect(page.locator("#notice")).to_contain_text("The user was erased")
        expect(page.locator("#users bdi")).to_have_text(["ann"])
        expect(page.locator("article, #users [aria-current], #sessions a")).to_have_count(0)
        expect(page.get_by_role("button", name="Export")).to_have_count(0)
        page.reload()
    page.goto(link)
    expect(page.locator("#notice")).to_have_text("Not found: nothing is stored for the user “zhao”.")
    expect(page.locator("aside")).to_be_hidden()
    page.goto("/#user=ann&session=gone")
    expect(page.locator("#notice")).to_have_text("Not found: there is no session “gone” here.")
    page.goto("/#user=ann&session=s&message=999")
    expect(page.locator("#done")).to_have_text("That message is not in this session.")


def test_a_jump_moves_the_address_the_list_and_the_search(page, chat, past):
    chat.add(turns("年糕今天很乖"))
    page.goto("/")
    ask(page, "你好")
    write(page.get_by_label("Budget"), "900")
    search(page, "年糕")
    page.locator("#hits .hit", has_text="领养").click()
    expect(page.locator("#sessions [aria-current] bdi")).to_have_text("领养")
    page.get_by_label("Where to search").select_option("session")
    page.reload()
    expect(page.locator("#hits .text:visible")).to_have_text(["我的猫叫年糕"])
    expect(message(page, "我的猫叫年糕")).to_be_focused()
    expect(page.locator("#elsewhere")).to_contain_text("monday")
    button(page, "Use this session").click()
    expect(message(page, "我的猫叫年糕").locator(".mark")).to_have_text("Sent")
    page.go_back()
    page.go_back()
    expect(page.locator("#session-name")).to_have_text("monday")
    for field, value in {"#question": "你好", "#budget": "900", "#query": "年糕", "#within": ""}.items():
        expect(page.locator(field)).to_have_value(value)


def test_newest_brings_every_pane_up_to_date(page, memory, chat, past):
    page.goto("/")
    expect(message(page, "Hello").locator(".mark")).to_have_text("Sent")
    chat.add(turns("One more thing"))
    memory.remember("Likes tea", user="zhao")
    memory.remember("Likes rain", user="ann")
    button(page, "Newest").click()
    expect(message(page, "One more thing").locator(".mark")).to_have_text("Sent")
    expect(page.locator("#sessions [aria-current]")).to_contain_text("3 messages")
    expect(page.locator("#session-size")).to_contain_text("3 messages")
    expect(page.locator("#users bdi")).to_have_text(["ann", "zhao"])
    expect(page.locator(".fact .text")).to_have_text(["Likes tea"])


def test_a_space_decides_what_the_prompt_the_search_and_the_facts_see(page, memory, past):
    memory.session("周报", "zhao", space="work").add(turns("The locker code is 4417"))
    memory.remember("Uses Rust", user="zhao", space="work")
    page.goto("/")
    expect(page.locator("#whose bdi")).to_have_text(["zhao", "work"])
    expect(page.locator(".fact .text")).to_have_text(["Uses Rust"])
    page.get_by_role("tab", name="About the user").click()
    write(page.get_by_label("New fact"), "Likes tea\n")
    expect(page.locator(".fact")).to_have_count(2)
    page.get_by_label("Space", exact=True).select_option(label="No space")
    expect(page.locator("#session-name")).to_have_text("monday")
    expect(page.locator(".fact .text")).to_have_text(["Likes tea"])
    search(page, "locker")
    expect(page.locator("#hits .hit")).to_have_count(1)
    page.get_by_label("Where to search").select_option("space")
    expect(page.locator("#hits")).to_have_text("Nothing matches.")
    page.goto("/#user=zhao&session=周报&prompt=monday")
    button(message(page, "4417"), "Why?").click()
    expect(page.locator(".verdict")).to_contain_text("in a space that this prompt's session cannot see")
    write(page.get_by_label("Filter sessions"), "work")
    expect(page.locator("#sessions .name")).to_have_text(["周报"])
    page.locator("#sessions a").click()
    button(page, "Erase space").click()
    confirm(page)
    expect(page.locator("#session-name")).to_have_text("monday")
    assert {info.id for info in memory.sessions("zhao")} == {"monday", "领养"}


def test_each_export_is_named_for_what_it_holds(page, past):
    page.goto("/#user=zhao&session=领养")
    for label, name in [("Export user", "zhao"), ("Export", "zhao-领养")]:
        with page.expect_download() as download:
            page.get_by_role("button", name=label, exact=True).click()
        assert re.fullmatch(rf"threadkeep-{name}-\d{{8}}-\d{{6}}\.jsonl", download.value.suggested_filename)


@pytest.mark.parametrize("step", [0, 1], ids=["curl", "import"])
def test_the_advice_for_an_empty_store_fills_that_store(browser, tmp_path, step):
    (served := tmp_path / "the server's").mkdir()
    (tmp_path / "FILE").write_text(json.dumps(turns("My cat is called Mochi.")))
    programs = {"curl": [program("curl"), "--noproxy", "*"], "threadkeep": [sys.executable, "-m", "threadkeep"]}
    with command("--store", "my.db", cwd=served) as (url, _), tab(browser, url) as page:
        page.goto("/")
        expect(page.locator("#notice")).to_contain_text("start the server with --upstream")
        name, *arguments = shlex.split(page.locator("#notice pre").nth(step).inner_text())
        subprocess.run([*programs[name], *arguments], cwd=tmp_path, check=True)
        button(page, "Check again").click()
        expect(page.locator("article .text").first).to_have_text("My cat is called Mochi.")
