"""The Python examples in the docs run, and print what the docs say that they print."""

import io
import re
from pathlib import Path

import pytest

from threadkeep import Memory

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
EXAMPLE = re.compile(r"^(<!-- not run: .*?-->\n)?```python\n(.*?)^```$(?:\n\n```text\n(.*?)^```$)?", re.S | re.M)


def examples(page):
    return [(code, output) for skipped, code, output in EXAMPLE.findall(page.read_text("utf-8")) if not skipped]


@pytest.fixture(autouse=True)
def reader_setup(scripted, tmp_path, monkeypatch):
    """An empty folder, and the variables that the quickstart sets, with the scripted server as the model."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", scripted.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.setenv("MODEL_NAME", "scripted")


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_order(page, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("My cat is called Mochi\n\n"))
    namespace = {"__name__": "__main__"}
    for code, output in examples(page):
        exec(compile(code, str(page), "exec"), namespace)
        printed = capsys.readouterr().out
        if output:
            assert re.fullmatch(re.escape(output).replace("…", ".*"), printed, re.S), printed


@pytest.mark.parametrize("name", ["README.md", "README.zh-CN.md", "docs/quickstart.md"])
def test_the_first_example_stores_both_sides_and_remembers_them(name, scripted, monkeypatch, capsys):
    code, _ = examples(ROOT / name)[0]
    turns = {"我的猫叫团子。": "团子是个好名字。", "我的猫叫什么？": "它叫团子。"}
    for question, reply in turns.items():
        scripted.script(reply)
        monkeypatch.setattr("sys.stdin", io.StringIO(f"{question}\n\n"))
        exec(compile(code, name, "exec"), {"__name__": "__main__"})
        assert reply in capsys.readouterr().out

    assert "我的猫叫团子。" in scripted.requests[1].text
    with Memory("memory.db") as memory:
        sessions = [memory.session(info.id, "zhao") for info in reversed(memory.sessions("zhao"))]
        stored = [message["content"] for session in sessions for message in session.messages()]
    assert stored == [text for turn in turns.items() for text in turn]


def anchors(page):
    """Those that GitHub gives the page's headings."""
    prose = re.sub(r"^```.*?^```$", "", page.read_text("utf-8"), flags=re.S | re.M)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor, or "", of each link within the repository."""
    found = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8"))
    return [((page.parent / name).resolve() if name else page, anchor) for name, anchor in found]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert [target.name for target, _ in links(page) if not target.exists()] == []
    assert [
        f"{target.name}#{anchor}" for target, anchor in links(page) if anchor and anchor not in anchors(target)
    ] == []


@pytest.mark.parametrize("name", ["README.md", "README.zh-CN.md"])
def test_the_readme_lists_every_page(name):
    assert set(ROOT.resolve().glob("docs/*.md")) - {target for target, _ in links(ROOT / name)} == set()


def test_every_picture_is_shown():
    shown = {target for page in PAGES for target, _ in links(page)}
    assert set(ROOT.resolve().glob("docs/*.png")) - shown == set()


def test_the_pages_that_the_source_names_exist():
    named = {
        name for path in ROOT.glob("src/**/*.py") for name in re.findall(r"docs/[\w-]+\.md", path.read_text("utf-8"))
    }
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_two_readmes_give_the_same_figures():
    english, chinese = (
        re.findall(r"(?<=\| )[\d.,]+%?(?= \|)", (ROOT / name).read_text("utf-8"))
        for name in ("README.md", "README.zh-CN.md")
    )
    assert english == chinese


@pytest.mark.parametrize("name", ["README.md", "README.zh-CN.md"])
def test_the_first_example_has_at_most_ten_lines(name):
    assert len(examples(ROOT / name)[0][0].splitlines()) <= 10
