"""The page behind tokens, a path prefix and a failing server, and in both languages."""

import re
from pathlib import Path
from typing import get_args

import pytest
from playwright.sync_api import expect
from starlette.responses import PlainTextResponse

from tests.support.inspector import ask, button, message, open_known, search, turns, write
from tests.support.server import serving
from threadkeep._base.facts import KINDS
from threadkeep._context import report
from threadkeep._engine.explain import Cut, Verdict
from threadkeep._recall.model.labels import STATEMENT_KINDS
from threadkeep._recall.rank import REASONS
from threadkeep._server.app import create_app
from threadkeep._server.grants import Grant, issue
from threadkeep._server.settings import Settings

SECRET = "a-long-enough-token"
SIGN_IN, CANCEL = {"response": "ProvideCredentials", "username": "", "password": SECRET}, {"response": "CancelAuth"}


class Gateway:
    """A reverse proxy that serves `app` under `prefix`, and fails the paths in `down`."""

    def __init__(self, app, prefix=""):
        self.app, self.prefix, self.down = app, prefix, set()

    async def __call__(self, scope, receive, send):
        path = scope.get("path", self.prefix)
        if not path.startswith(self.prefix) or path in self.down:
            return await PlainTextResponse("Bad gateway", 502)(scope, receive, send)
        return await self.app(scope | {"path": path.removeprefix(self.prefix)}, receive, send)


def answer_password_dialogs(page, answers):
    """With the last of `answers`. Gives a list of the dialogs so far."""
    browser, asked = page.context.new_cdp_session(page), []

    def answer(got):
        asked.append(got)
        browser.send("Fetch.continueWithAuth", {"requestId": got["requestId"], "authChallengeResponse": answers[-1]})

    browser.on("Fetch.requestPaused", lambda to: browser.send("Fetch.continueRequest", {"requestId": to["requestId"]}))
    browser.on("Fetch.authRequired", answer)
    browser.send("Fetch.enable", {"handleAuthRequests": True})
    return asked


def test_signing_out_makes_the_browser_forget_the_token(browser, memory, past):
    # Not in a `tab`, which takes the server's address with a password in it for another origin.
    with serving(create_app(memory, Settings(token=SECRET))) as url, browser.new_page(locale="en-US") as page:
        asked = answer_password_dialogs(page, answers := [SIGN_IN])
        page.goto(url)
        answers.append(CANCEL)
        button(page, "Sign out").click()
        expect(page.locator("body")).to_have_text(re.compile("^Signed out"))
        assert (len(asked), page.evaluate("fetch('api/users').then(answer => answer.status)")) == (1, 401)


def test_an_open_page_asks_for_the_token_and_keeps_its_draft(visit, memory, past):
    open_known(page := visit(gateway := Gateway(create_app(memory, Settings()))))
    write(page.get_by_label("New fact about zhao"), "Likes tea")
    gateway.app = create_app(memory, Settings(token=SECRET))
    answer_password_dialogs(page, answers := [CANCEL])
    button(page, "Remember").click()
    expect(page.get_by_role("alert")).to_contain_text("The server needs its token")
    answers.append(SIGN_IN)
    with page.expect_response(lambda response: "/api/profile" in response.url and response.ok):
        button(page, "Refresh").click()
    button(page, "Remember").click()
    expect(page.locator(".fact .text")).to_have_text(["Likes tea"])
    expect(page.get_by_role("alert")).to_be_hidden()


@pytest.mark.parametrize(("read_only", "erasable"), [(True, 0), (False, 1)])
def test_a_scoped_token_is_offered_only_what_it_may_do(visit, memory, past, read_only, erasable):
    memory.session("周报", "zhao", space="work").add(turns("Done"))
    memory.session("s", "ann").add(turns("Ann's own"))
    for space in (None, "work"):
        memory.remember(f"A fact in {space}", user="zhao", space=space)
    token, _ = issue(SECRET, Grant("zhao", "work", read_only=read_only), 600)
    page = visit(create_app(memory, Settings(token=SECRET)), http_credentials={"username": "", "password": token})
    open_known(page, "/#anonymous")
    expect(page.locator("#whose bdi")).to_have_text(["zhao", "work"])
    expect(page.locator("#users a")).to_have_text(["zhao"])
    expect(page.locator(".fact")).to_have_count(2)
    expect(button(page.locator(".fact"), "Erase")).to_have_count(erasable)
    expect(button(page, "Erase session")).to_have_count(erasable)
    expect(button(page, "Erase user")).to_be_hidden()
    search(page, "年糕")
    page.locator("#hits .hit").first.click()
    expect(page.locator("#done")).to_contain_text("This token cannot open")
    page.goto("/#user=ann")
    expect(page.get_by_role("alert")).to_contain_text("does not reach another user")
    expect(page.locator("article, .fact")).to_have_count(0)
    page.go_back()
    expect(message(page, "Done")).to_contain_text("Sent")


def test_the_page_works_under_a_path_prefix(visit, memory, past):
    (page := visit(Gateway(create_app(memory, Settings()), "/tools/memory"))).goto("/tools/memory/")
    ask(page, "我的猫叫什么？")
    page.locator(".hit", has_text="年糕").click()
    expect(message(page, "年糕")).to_contain_text("Recalled")
    expect(page).to_have_url(re.compile("/tools/memory/#user=zhao"))
    with page.expect_download() as download:
        button(page, "Export user").click()
    assert "年糕" in download.value.path().read_text(encoding="utf-8")


def test_the_banner_lasts_as_long_as_the_failure(visit, memory, past):
    (page := visit(gateway := Gateway(create_app(memory, Settings())))).goto("/")
    gateway.down = {"/api/search", "/api/export"}
    button(page, "Export").click()
    button(page.get_by_role("alert"), "Close").click()
    search(page, "年糕")
    expect(page.get_by_role("alert")).to_contain_text("HTTP 502")
    gateway.down = set()
    search(page, "年糕")
    expect(page.locator("#hits .hit")).to_have_count(1)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_language_and_theme_follow_the_browser_until_they_are_chosen(visit, past):
    (page := visit(locale="zh-CN", color_scheme="dark")).goto("/")
    expect(message(page, "Hello")).to_contain_text("已发送")
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 16, 22)")
    button(page, "切换浅色与深色").click()
    button(page, "English").click()
    expect(message(page, "Hello")).to_contain_text("Sent")
    page.reload()
    expect(message(page, "Hello")).to_contain_text("Sent")
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


def test_all_that_the_server_can_say_has_words_in_both_languages(page):
    page.goto("/")
    words = page.evaluate("import('./static/words.js').then(all => all.WORDS)")
    tables = page.evaluate("import('./static/explanations.js').then(all => [all.SIGNALS, all.VERDICTS, all.WHY])")
    signals, verdicts, why = tables
    assert all(len(pair) == 2 and all(pair) for table in (words, signals, verdicts) for pair in table.values())
    assert set(REASONS) - {"base"} == set(signals)
    assert {*get_args(Verdict), *get_args(Cut)} == set(verdicts)
    named = {"kind": STATEMENT_KINDS, "facts": KINDS, "need": report._JUDGEMENTS}
    assert {f"{prefix}_{name}" for prefix, names in named.items() for name in names} <= set(words)
    sentences = re.findall(r'(?<!")"(?:\{why\})? ?([A-Z][^"{}\n]+\.)"(?!")', Path(report.__file__).read_text("utf-8"))
    assert set(sentences) == set(why)
