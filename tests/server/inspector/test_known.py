"""What is known about a user is shown with its sources, and can be corrected, dismissed or erased."""

import io
import re
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from tests.support.extractors import Claims, claim, say, texts
from tests.support.inspector import button, confirm, open_known, turns, write
from tests.support.messages import user
from threadkeep import Memory

SCRIPT = {
    "in Leeds": claim("I live in Leeds", "Lives in Leeds", kind="self"),
    "to York": claim("I moved to <b>York</b> $& {day}", "Moved to York", kind="self", replaces="Lives in Leeds"),
    "peanuts": claim("I'm allergic to peanuts", "Allergic to peanuts", kind="danger", private=True),
    "greyhound": claim("I have a greyhound", "Has a greyhound", kind="people"),
}


@pytest.fixture
def memory():
    with Memory(":memory:", extractor=Claims(SCRIPT)) as opened:
        yield opened


def reword(card, text, how="Edit"):
    button(card, how).click()
    write(card.page.get_by_label("Text of the fact"), f"{text}\n")


def test_facts_are_added_edited_and_erased(page, memory, past):
    for city in ["住在北京", "住在成都"]:
        memory.remember(city, user="zhao", key="city")
    open_known(page)
    write(page.get_by_label("New fact"), "Likes tea\n")
    for old, new in [("Likes tea", "Likes coffee"), ("住在成都", "住在杭州")]:
        reword(page.locator(".fact", has_text=old), new)
        expect(button(page.locator(".fact", has_text=new), "Edit")).to_be_focused()
    assert [(f.text, f.key) for f in memory.facts(user="zhao")] == [("Likes coffee", None), ("住在杭州", "city")]
    button(page.locator(".fact", has_text="杭州"), "Erase").click()
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("earlier wordings.*住在杭州\\s住在北京", re.DOTALL))
    confirm(page)
    expect(page.locator(".fact .text")).to_have_text(["Likes coffee"])
    memory.export(file := io.BytesIO(), user="zhao")
    assert "住在" not in file.getvalue().decode()


def test_a_stale_edit_saves_nothing_and_keeps_its_draft(page, memory):
    memory.remember("Likes tea", user="zhao", key="drink")
    open_known(page)
    expect(page.locator(".fact")).to_have_count(1)
    memory.forget(user="zhao")
    reword(page.locator(".fact"), "Likes coffee")
    expect(page.get_by_role("alert")).to_contain_text("Someone else has changed or erased this")
    expect(page.get_by_label("Text of the fact")).to_have_value("Likes coffee")
    assert memory.users() == []


def test_an_earlier_wording_leads_to_its_source_and_is_erased_alone(visit, memory):
    say(memory, "Hello. I live in Leeds", session="春天", at=datetime(2026, 3, 5, 12, tzinfo=UTC))
    say(memory, (said := "I moved to <b>York</b> $& {day}") + ", to York", session="autumn")
    open_known(page := visit(timezone_id="UTC"))
    expect(page.locator("#facts_self q")).to_contain_text(said)
    page.get_by_text("Earlier wordings (1)").click()
    button(page.locator(".version"), "Mar 5, 2026 · 春天").click()
    expect(page.locator("article mark")).to_have_text("I live in Leeds")
    button(page.locator(".version"), "Erase").click()
    confirm(page)
    expect(page.locator(".fact .text")).to_have_text(["Moved to York"])
    assert texts(memory, superseded=True) == ["Moved to York"]


@pytest.mark.parametrize(("card", "how"), [(".fact", "Edit"), (".statement", "Correct")])
def test_dismissing_or_rewording_spares_the_rest_of_the_message(page, memory, card, how):
    say(memory, "I'm allergic to peanuts. I have a greyhound.")
    open_known(page)
    expect(page.locator("#facts_danger .mark")).to_have_text("Private")
    button(allergy := page.locator(card, has_text="peanuts"), "Dismiss").click()
    expect(button(allergy, "Undo")).to_be_focused()
    assert texts(memory) == ["Has a greyhound"]
    page.keyboard.press("Enter")
    reword(allergy, "Allergic to walnuts", how)
    expect(page.locator("#facts_remembered .text")).to_have_text("Allergic to walnuts")
    prompt = str(memory.session("dinner", "ann").context("What am I allergic to?", budget=2000).messages)
    assert ("peanuts" in prompt, "greyhound" in prompt) == (False, True)


def test_a_wish_is_dismissed_and_restored_and_its_whole_message_is_shown_before_erasing(page, chat):
    chat.add(user(said := "From now on, always answer in Chinese.\n" + "12345\n" * 400 + "最后一行"))
    open_known(page)
    button(page.locator("#wishes"), "Dismiss").click()
    expect(page.locator("#wishes")).to_contain_text("Dismissed")
    button(page.locator("#done"), "Undo").click()
    expect(button(page.locator("#wishes"), "Dismiss")).to_be_focused()
    button(page.locator("#wishes"), "Erase").click()
    expect(page.locator("dialog blockquote")).to_have_text(said)
    confirm(page)
    expect(page.locator("#wishes, article")).to_have_count(0)


def test_memory_is_paused_and_resumed(page, memory, past):
    open_known(page)
    for name, paused in [("Pause", True), ("Resume", False)]:
        button(page, name).click()
        expect(page.locator("#paused")).to_be_visible(visible=paused)
        assert memory.profile(user="zhao").paused == paused


def test_statements_are_paged(page, memory, chat):
    chat.add([user(f"I'm allergic to peanuts and to food number {n}.") for n in range(20, 80)])
    open_known(page)
    expect(page.locator(".statement")).to_have_count(50)
    button(page.locator("#statements"), "Show more").click()
    expect(page.locator(".statement")).to_have_count(memory.profile(user="zhao").total)


def test_nothing_typed_follows_to_another_user(page, memory, past):
    memory.session("s", "ann").add(turns("Hi"))
    open_known(page, '/#user=zhao&more={"shared":["team"]}&query=cat')
    write(page.get_by_label("New fact about zhao"), "Owes us money")
    page.get_by_role("link", name="ann").click()
    for field in [page.get_by_label("New fact about ann"), page.locator("#more"), page.locator("#query")]:
        expect(field).to_have_value("")
