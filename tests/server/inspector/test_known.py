"""What is known about a user is shown with its sources, and can be corrected or erased."""

import io
import re
from datetime import UTC, datetime

from playwright.sync_api import expect

from tests.support.browser import tab
from tests.support.extractors import Claims, claim, say
from tests.support.inspector import (
    button,
    confirm,
    open_known,
    turns,
)
from tests.support.messages import user
from tests.support.server import serving
from threadkeep import Memory
from threadkeep._server.app import create_app
from threadkeep._server.settings import Settings


def test_facts_are_added_edited_and_erased(page, memory, past):
    memory.remember("住在成都", user="zhao", key="city")
    memory.session("drinks", user="zhao").add({"role": "user", "content": "I like tea"})
    open_known(page)
    expect(page.locator(".fact")).to_have_count(1)
    page.get_by_label("New fact").fill("Likes tea")
    button(page, "Remember").click()
    for old, new in [("Likes tea", "Likes coffee"), ("住在成都", "住在杭州")]:
        button(page.locator(".fact", has_text=old), "Edit").click()
        page.get_by_label("Text of the fact").select_text()
        page.keyboard.type(new)
        button(page, "Save").click()
        expect(button(page.locator(".fact", has_text=new), "Edit")).to_be_focused()
    assert [(f.text, f.key) for f in memory.facts(user="zhao")] == [("Likes coffee", None), ("住在杭州", "city")]
    assert memory.search("tea", user="zhao")[0].text == "I like tea"
    button(page.locator(".fact", has_text="coffee"), "Erase").click()
    confirm(page)
    expect(page.locator(".fact .text")).to_have_text(["住在杭州"])
    page.get_by_text("Earlier wordings (1)").click()
    expect(page.locator(".version .text")).to_have_text("住在成都")
    button(page.locator(".fact"), "Erase").first.click()
    expect(page.get_by_role("dialog")).to_contain_text(
        re.compile("its earlier wordings.*住在杭州\\s住在成都", re.DOTALL)
    )
    confirm(page)
    expect(page.locator(".fact")).to_have_count(0)
    memory.export(file := io.BytesIO(), user="zhao")
    assert "住在" not in file.getvalue().decode()


def test_a_learned_fact_shows_its_quote_and_an_edit_takes_its_place(browser):
    said = "I moved to <b>Leeds</b> $& {day}"
    script = {"Leeds": claim(said, "Moved to Leeds")}
    with (
        Memory(":memory:", extractor=Claims(script)) as memory,
        serving(create_app(memory, Settings())) as url,
        tab(browser, url) as page,
    ):
        say(memory, said)
        [learned] = memory.facts(user="ann")
        open_known(page)
        expect(page.locator("#learned q")).to_have_text(said)
        button(page, "Edit").click()
        expect(page.locator(".fact form")).to_contain_text("replaces the learned fact")
        button(page, "Save").click()
        expect(button(page, "Edit")).to_be_focused()
        assert memory.facts(user="ann") == [learned]
        button(page, "Edit").click()
        page.get_by_label("Text of the fact").fill("Lives near Leeds")
        button(page, "Save").click()
        expect(button(page.locator(".fact", has_text="near Leeds"), "Edit")).to_be_focused()
        assert memory.flush()
        assert [(fact.text, fact.sources) for fact in memory.facts(user="ann")] == [("Lives near Leeds", [])]


def test_an_earlier_wording_leads_to_its_source_and_is_erased_alone(visit):
    script = {
        "in Leeds": claim("I live in Leeds", "Lives in Leeds"),
        "to York": claim("I moved to York", "Moved to York", replaces="Lives in Leeds"),
    }
    with Memory(":memory:", extractor=Claims(script)) as memory:
        say(memory, "Hello. I live in Leeds", session="春天", at=datetime(2026, 3, 5, 12, tzinfo=UTC))
        say(memory, "I moved to York", session="autumn")
        open_known(page := visit(create_app(memory, Settings()), timezone_id="UTC"))
        page.get_by_text("Earlier wordings (1)").click()
        button(page.locator(".version"), "Mar 5, 2026 · 春天").click()
        expect(page.locator("#session-name")).to_have_text("春天")
        expect(page.locator("article mark")).to_have_text("I live in Leeds")
        button(page.locator(".version"), "Erase").click()
        confirm(page)
        expect(page.locator(".fact .text")).to_have_text(["Moved to York"])
        assert [fact.text for fact in memory.facts(user="ann", superseded=True)] == ["Moved to York"]


def test_a_noticed_statement_is_corrected_and_a_wish_erased(page, memory):
    chat = memory.session("工作", "zhao", space="work")
    chat.add([allergy := user("I'm allergic to peanuts."), user("以后请用中文回答我。")])
    open_known(page)
    expect(page.locator("#statements .statement", has_text="peanuts").locator(".mark")).to_have_text(["Limit", "work"])
    button(page.locator(".statement", has_text="peanuts"), "Correct").click()
    page.get_by_label("Text of the fact").fill("Allergic to walnuts")
    page.keyboard.press("Enter")
    expect(page.locator("#remembered .text")).to_have_text("Allergic to walnuts")
    expect(page.locator(".statement", has_text="peanuts")).to_have_count(0)
    button(page.locator("#wishes"), "Erase").click()
    confirm(page)
    expect(page.locator("#wishes")).to_have_count(0)
    assert chat.messages() == [allergy]
    assert [fact.space for fact in memory.facts(user="zhao", space="work")] == ["work"]


def test_a_correction_forgets_only_what_was_learned_from_the_changed_words(visit):
    script = {
        "peanuts": claim("I'm allergic to peanuts", "Allergic to peanuts"),
        "greyhound": claim("I have a greyhound", "Has a greyhound"),
    }
    with Memory(":memory:", extractor=Claims(script)) as memory:
        say(memory, "I'm allergic to peanuts. I have a greyhound.")
        open_known(page := visit(create_app(memory, Settings())))
        expect(page.locator("#learned .fact")).to_have_count(2)
        button(page, "Correct").click()
        page.get_by_label("Text of the fact").fill(wording := "I'm allergic to walnuts. I have a greyhound.")
        page.keyboard.press("Enter")
        expect(page.locator(".fact .text")).to_have_text([wording, "Has a greyhound"])
        prompt = memory.session("dinner", "ann").context("What am I allergic to?", budget=2000)
        assert "peanuts" not in str(prompt.messages)


def test_statements_are_paged(page, chat):
    chat.add([user(f"I have {n} cats.") for n in range(2, 62)])
    open_known(page)
    expect(page.locator(".statement")).to_have_count(50)
    button(page.locator("#statements"), "Show more").click()
    expect(page.locator(".statement .text")).to_have_text([f"I have {n} cats." for n in range(61, 1, -1)])


def test_a_draft_does_not_follow_to_another_user(page, memory, past):
    memory.session("s", "ann").add(turns("Hi"))
    open_known(page, "/#user=zhao")
    page.get_by_label("New fact about zhao").fill("Owes us money")
    page.get_by_role("link", name="ann").click()
    expect(page.get_by_label("New fact about ann")).to_be_empty()
