"""The Python examples in the docs run, and print what the docs say that they print."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])
EXAMPLE = re.compile(r"^(<!-- not run: .*?-->\n)?```python\n(.*?)^```$(?:\n\n```text\n(.*?)^```$)?", re.S | re.M)


def examples(page):
    return [(code, output) for skipped, code, output in EXAMPLE.findall(page.read_text("utf-8")) if not skipped]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for code, output in examples(page):
        exec(compile(code, str(page), "exec"), namespace)
        printed = capsys.readouterr().out
        if output:
            assert re.fullmatch(re.escape(output).replace("…", ".*"), printed, re.S), printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", ["README.md", "README.zh-CN.md"])
def test_the_first_example_has_at_most_ten_lines(name):
    assert len(examples(ROOT / name)[0][0].splitlines()) <= 10
