"""Finding and working the parts of the inspector page."""

import json

import pytest
from playwright.sync_api import expect

expect.set_options(timeout=20_000)


def turns(*texts):
    return [{"role": "assistant" if n % 2 else "user", "content": text} for n, text in enumerate(texts)]


def small_talk(count):
    return turns(*(f"Remark {n} on the weather" for n in range(count)))


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def message(page, text):
    return page.locator("article", has_text=text)


def confirm(page):
    button(page.get_by_role("dialog"), "Erase for good").click()


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(40):
        page.keyboard.press("Tab")
        if target.evaluate("node => node === document.activeElement"):
            return
    pytest.fail(f"Tab never reaches {target}")


def write(field, text):
    for key in ["ControlOrMeta+a", "Backspace"]:
        field.press(key)
    field.press_sequentially(text)


def ask(page, question):
    write(page.get_by_label("If the user asked"), question)


def search(page, query):
    page.get_by_role("tab", name="Search").click()
    write(page.locator("#query"), f"{query}\n")


def open_known(page, address="/"):
    page.goto(address)
    page.get_by_role("tab", name="About the user").click()


def expect_request(page, request):
    page.locator("#as-json").click()
    expect(page.locator("#request pre").first).to_have_text(json.dumps(request, indent=2, ensure_ascii=False))
